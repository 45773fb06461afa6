# Sums of measurements, by bin of sweeps, level and sample.
import numpy as np

from libc.stdint cimport int64_t

from arithmetic cimport exp


cdef enum:
    # With x the energy less its level's origin: x, x^2, x^3, and the weights that carry this
    # level half way to the next colder and hotter ones. The model's observables follow.
    ENERGY_SUMS = 5


cdef class Recorder:
    """Adds a measurement every `every` sweeps to the arrays of a `Records`."""
    cdef readonly int64_t every
    cdef int64_t start, width, trace_stride
    cdef const double[::1] betas
    cdef double[:, :, :, ::1] sums  # [bin, level, observable, sample]
    cdef int64_t[:, ::1] counts  # [bin, level]
    cdef double[:, ::1] origins  # [level, sample]: the first energy seen, NaN before that
    cdef int64_t[:, :, ::1] histogram  # [level, sample, bin]: the model's to fill
    cdef double[:, ::1] trace  # [point, (energy, temperature)] of the first slot and sample
    cdef Py_ssize_t bin

    def __init__(self, every, start, width, betas, sums, counts, origins, histogram,
                 trace, trace_stride):
        self.every, self.start, self.width, self.betas = every, start, width, betas
        self.sums, self.counts, self.origins, self.histogram = sums, counts, origins, histogram
        self.trace, self.trace_stride = trace, trace_stride

    cdef inline double *observables(self, Py_ssize_t level) noexcept nogil:
        """Where the model adds its [observable, sample] values at `level`."""
        return &self.sums[self.bin, level, ENERGY_SUMS, 0]

    cdef void record(self, Walkers walkers, int64_t sweep) noexcept nogil:
        cdef Py_ssize_t chain, rung
        self.bin = (sweep - self.start - 1) // self.width % self.sums.shape[0]
        for rung in range(walkers.rungs):
            for chain in range(walkers.chains):
                self.add_energies(walkers.level[chain, rung], &walkers.energy[chain, rung, 0],
                                  walkers.samples)
        walkers.observe(self)
        if sweep % self.trace_stride == 0:
            self.trace[sweep // self.trace_stride - 1, 0] = walkers.energy[0, 0, 0]
            self.trace[sweep // self.trace_stride - 1, 1] = 1 / walkers.beta[0, 0]

    cdef void add_energies(self, Py_ssize_t level, const double *energy,
                           Py_ssize_t n) noexcept nogil:
        cdef double *origin = &self.origins[level, 0]
        cdef double *sums = &self.sums[self.bin, level, 0, 0]
        cdef double x, step
        cdef Py_ssize_t s, side, neighbour
        self.counts[self.bin, level] += 1
        if origin[0] != origin[0]:
            for s in range(n):
                origin[s] = energy[s]
        for s in range(n):
            x = energy[s] - origin[s]
            sums[s] += x
            sums[n + s] += x * x
            sums[2 * n + s] += x * x * x
        for side in range(2):
            neighbour = level - 1 + 2 * side
            if 0 <= neighbour < self.betas.shape[0]:
                step = 0.5 * (self.betas[level] - self.betas[neighbour])
                for s in range(n):
                    sums[(3 + side) * n + s] += exp(min(step * (energy[s] - origin[s]), 600))
