# What all walkers of Ising spins share: integer tallies, and the observables made of them.
import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

from flips cimport LIMB_BITS
from streams cimport EXCURSION, FLIP, QUENCH

limb_bits = LIMB_BITS
wave_bits = WAVE_BITS


cdef enum:
    WAVE_BITS = 20  # plane waves are integers of this many bits


cdef enum:
    # Tallies of a slot. They are integers so that their sums over ranks have no order.
    BROKEN = 0  # the size of the broken terms, for each of two limbs
    DOWN = 2  # spins of -1
    # Those that follow compare an even chain with the next.
    UNLIKE = 3  # sites where they differ
    UNLIKE_LINKS = 4  # bonds with one such end
    WAVES = 5  # the cosine and sine wave along each axis, summed over such sites


cdef class SpinWalkers(Walkers):
    """Walkers of `sites` spins. A set bit is a spin of -1, or a negative coefficient."""
    # Without limbs all bonds are +-1 unit, and any last, odd term is tallied as a low limb.
    cdef int axes, terms, limbs
    cdef double unit, fine, sites, links  # fine: the worth of a low limb, in units
    cdef const double[::1] class_costs  # without limbs: of a flip, as `classify` sorts them
    cdef uint32_t inert  # all ones if the last term is broken or not whatever the spin
    cdef readonly bint paired  # whether to measure overlaps
    cdef const int64_t[::1] wave_axes  # those that the correlation length is measured along
    cdef const int32_t[:, :, ::1] waves  # [one of those, (cosine, sine), plane]
    cdef readonly int64_t[:, :, :, ::1] tallies  # [chain, rung, tally, sample]
    cdef public int64_t[:, ::1] weight  # [limb, sample]: the size of all terms
    cdef readonly double[::1] best_energy  # [sample]
    cdef double[::1] work
    cdef uint32_t purpose
    cdef bint descending  # flip only what lowers the energy

    def __init__(self, *slots, axes, terms, limbs, unit, sites, links, paired, wave_axes, waves,
                 fine=1.0 / (1 << LIMB_BITS), class_costs=None):
        super().__init__(*slots)
        self.axes, self.terms, self.limbs, self.unit = axes, terms, limbs, unit
        self.sites, self.links, self.paired = sites, links, paired
        self.wave_axes, self.waves = wave_axes, waves
        tallies = WAVES + 2 * len(wave_axes) if paired else UNLIKE
        self.tallies = np.zeros((self.chains, self.rungs, tallies, self.samples), np.int64)
        self.best_energy = np.full(self.samples, INFINITY)
        self.work = np.zeros(self.samples)
        self.purpose, self.fine, self.class_costs = FLIP, fine, class_costs
        self.inert = 0 if fine else 0xFFFFFFFF

    cdef inline bint has_low_limb(self) noexcept nogil:
        return self.limbs == 2 or (self.limbs == 0 and self.terms & 1)

    cdef void set_energies(self) noexcept nogil:
        cdef Py_ssize_t chain, rung, s, n = self.samples
        cdef const int64_t *weight = &self.weight[0, 0]
        cdef const int64_t *broken
        cdef double *energy
        cdef double unit = self.unit, fine = self.unit * self.fine
        for chain in range(self.chains):
            for rung in range(self.rungs):
                broken = &self.tallies[chain, rung, BROKEN, 0]
                energy = &self.energy[chain, rung, 0]
                for s in range(n):
                    energy[s] = unit * (2 * broken[s] - weight[s])
                if self.has_low_limb():
                    for s in range(n):
                        energy[s] += fine * (2 * broken[n + s] - weight[n + s])

    cdef void observe(self, Recorder recorder) noexcept nogil:
        cdef Py_ssize_t chain, rung, s, n = self.samples
        cdef const int64_t *down
        cdef double *sums
        cdef double m, sites = self.sites, per_site = 1 / self.sites
        for rung in range(self.rungs):
            for chain in range(self.chains):
                sums = recorder.observables(self.level[chain, rung])
                down = &self.tallies[chain, rung, DOWN, 0]
                for s in range(n):
                    m = (sites - 2 * down[s]) * per_site
                    sums[s] += fabs(m)
                    sums[n + s] += m
                if self.paired and chain & 1:
                    self.observe_pair(&self.tallies[chain - 1, rung, 0, 0], sums + 2 * n,
                                      recorder, self.level[chain, rung])

    cdef void observe_pair(self, const int64_t *tallies, double *sums, Recorder recorder,
                           Py_ssize_t level) noexcept nogil:
        """Add q^2, q^4, the link overlap and any |q(k)|^2, scaled to count once for every chain."""
        cdef Py_ssize_t s, k, n = self.samples, waves = 2 * self.wave_axes.shape[0]
        cdef Py_ssize_t bins = recorder.histogram.shape[2]
        cdef int64_t *histogram = &recorder.histogram[level, 0, 0]
        cdef double *power = &self.work[0]
        cdef double q, sites = self.sites, per_site = 1 / self.sites, per_link = 2 / self.links
        cdef double share = <double>self.chains / (self.chains // 2)
        cdef double per_wave = 2 * per_site / (1 << WAVE_BITS), per_value = bins / (sites + 1)
        for s in range(n):
            q = (sites - 2 * tallies[UNLIKE * n + s]) * per_site
            sums[s] += share * (q * q)
            sums[n + s] += share * (q * q) * (q * q)
        for s in range(n):
            sums[2 * n + s] += share * (1 - per_link * tallies[UNLIKE_LINKS * n + s])
            power[s] = 0
        for k in range(WAVES, WAVES + waves):
            for s in range(n):
                q = per_wave * tallies[k * n + s]
                power[s] += q * q
        for s in range(n if waves else 0):
            sums[3 * n + s] += 2 * share / waves * power[s]
        for s in range(n):
            k = <Py_ssize_t>((sites + 0.5 - tallies[UNLIKE * n + s]) * per_value)
            histogram[s * bins + k] += 1

    cdef int excursion(self, int64_t number) except -1 nogil:
        self.purpose = EXCURSION
        self.sweep(number, number + 1)
        self.purpose = FLIP
        return 0

    def descend(self, int64_t sweep, int wander, int most=1 << 30):
        """Take the walkers to T = 0: `wander` sweeps, up to 16, then at `most` so many downhill."""
        np.asarray(self.beta).fill(INFINITY)
        self.purpose = QUENCH
        with nogil:
            self.sweep(16 * sweep, 16 * sweep + wander)
        self.descending = True
        before, after = None, b""
        while before != after and most:
            most -= 1
            with nogil:
                self.sweep(0, 1)
                self.tally(False)
            before, after = after, np.asarray(self.tallies)[:, :, :DOWN].tobytes()
        self.purpose, self.descending = FLIP, False
