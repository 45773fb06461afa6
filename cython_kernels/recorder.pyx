"""Sums of measurements, by bin of sweeps, level and sample."""
from libc.stdint cimport int64_t

from arithmetic cimport exp

from .core cimport Observable, Recorder, Sums, Temperatures, Walkers


cdef enum:
    # With x the energy less its level's origin: x, x^2, x^3, and the weights that carry this
    # level half way to the next colder and hotter ones. The observables' columns follow.
    ENERGY_SUMS = 5


cdef class BinRecorder(Recorder):
    """Adds a measurement every `every` sweeps to the arrays of a `Records` and a `Trace`."""
    cdef Observable observable
    cdef int64_t start, width, trace_stride
    cdef const double[::1] betas
    cdef double[:, :, :, ::1] sums  # [bin, level, column, sample]
    cdef int64_t[:, ::1] counts  # [bin, level]
    cdef double[:, ::1] origins  # [level, sample]: the first energy seen, NaN before that
    cdef int64_t[:, :, ::1] histogram  # [level, sample, bin]
    cdef double[:, ::1] trace  # [point, (energy, temperature)] of the first slot and sample
    cdef Py_ssize_t bin

    def __init__(self, observable, every, start, width, betas, sums, counts, origins, histogram,
                 trace, trace_stride):
        self.observable, self.every, self.start, self.width = observable, every, start, width
        self.betas, self.sums, self.counts, self.origins = betas, sums, counts, origins
        self.histogram, self.trace, self.trace_stride = histogram, trace, trace_stride

    cdef int record(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        cdef Py_ssize_t replica, rung
        cdef Sums sums
        self.bin = (sweep - self.start - 1) // self.width % self.sums.shape[0]
        for rung in range(walkers.rungs):
            for replica in range(walkers.replicas):
                self.add_energies(slots.level[replica, rung], &walkers.energy[replica, rung, 0],
                                  walkers.samples)
        sums.values = &self.sums[self.bin, 0, 0, 0] + ENERGY_SUMS * walkers.samples
        sums.levels, sums.level_stride = self.sums.shape[1], self.sums.strides[1] // 8
        sums.histogram_bins = self.histogram.shape[2]
        sums.histogram = &self.histogram[0, 0, 0] if sums.histogram_bins else NULL
        self.observable.measure(slots, sums)
        if sweep % self.trace_stride == 0:
            self.trace[sweep // self.trace_stride - 1, 0] = walkers.energy[0, 0, 0]
            self.trace[sweep // self.trace_stride - 1, 1] = 1 / slots.beta[0, 0]
        return 0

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
