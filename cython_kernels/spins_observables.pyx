"""The magnetization and the overlaps of any engine's spins, from the counts that it supplies."""
import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from .core cimport Observable, Sums, Temperatures, sums_at
from .spins cimport DOWN, UNLIKE, UNLIKE_LINKS, WAVE_BITS, WAVES, ReplicaPairs, SpinWalkers


cdef enum:
    OVERLAP_BINS = 41


cdef class Magnetization(Observable):
    """|m| and m, per spin."""
    cdef SpinWalkers walkers

    def __init__(self, SpinWalkers walkers not None):
        super().__init__(("magnetization", "signed_magnetization"))
        self.walkers = walkers

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        cdef Py_ssize_t replica, rung, s, n = self.walkers.samples
        cdef const int64_t *down
        cdef double *values
        cdef double m, sites = self.walkers.sites, per_site = 1 / sites
        self.walkers.count_down()
        for rung in range(self.walkers.rungs):
            for replica in range(self.walkers.replicas):
                values = sums_at(sums, slots.level[replica, rung])
                down = &self.walkers.counts[replica, rung, DOWN, 0]
                for s in range(n):
                    m = (sites - 2 * down[s]) * per_site
                    values[s] += fabs(m)
                    values[n + s] += m
        return 0


cdef class Overlaps(Observable):
    """Of each pair of replicas: q^2, q^4, the link overlap, any |q(k)|^2, and the histogram of q.

    Sums are divided by the number of walkers measured, so a pair's values are scaled up to match.
    """
    cdef SpinWalkers walkers
    cdef ReplicaPairs pairs
    cdef double[::1] power  # [sample]

    def __init__(self, SpinWalkers walkers not None, ReplicaPairs pairs not None):
        if walkers.replicas < 2:
            raise ValueError("overlaps need at least 2 replicas")
        names = ["q2", "q4", "link_overlap"] + ["q2_wave"] * (pairs.waves.shape[0] > 0)
        super().__init__(names, int(min(walkers.sites + 1, OVERLAP_BINS)))
        self.walkers, self.pairs, self.power = walkers, pairs, np.zeros(walkers.samples)

    cdef int measure(self, Temperatures slots, Sums sums) except -1 nogil:
        cdef Py_ssize_t batch, pair, rung, level, pairs = self.pairs.counts.shape[0]
        memset(&self.pairs.counts[0, 0, 0, 0], 0, pairs * self.pairs.counts.strides[0])
        self.pairs.prepare()
        for batch in range(self.pairs.batches):
            if self.pairs.compare(batch):
                self.pairs.count_difference()
        self.pairs.finish_counts()
        for rung in range(self.walkers.rungs):
            for pair in range(pairs):
                level = slots.level[2 * pair + 1, rung]
                self.add_pair(&self.pairs.counts[pair, rung, 0, 0], sums_at(sums, level),
                              sums.histogram + level * self.walkers.samples * self.histogram_bins)
        return 0

    cdef void add_pair(self, const int64_t *counts, double *sums,
                       int64_t *histogram) noexcept nogil:
        cdef Py_ssize_t s, k, n = self.walkers.samples, waves = 2 * self.pairs.waves.shape[0]
        cdef Py_ssize_t bins = self.histogram_bins
        cdef double *power = &self.power[0]
        cdef double q, sites = self.walkers.sites
        cdef double per_site = 1 / sites, per_link = 2 / self.pairs.links
        cdef double share = <double>self.walkers.replicas / (self.walkers.replicas // 2)
        cdef double per_wave = 2 * per_site / (1 << WAVE_BITS), per_value = bins / (sites + 1)
        for s in range(n):
            q = (sites - 2 * counts[UNLIKE * n + s]) * per_site
            sums[s] += share * (q * q)
            sums[n + s] += share * (q * q) * (q * q)
        for s in range(n):
            sums[2 * n + s] += share * (1 - per_link * counts[UNLIKE_LINKS * n + s])
            power[s] = 0
        for k in range(WAVES, WAVES + waves):
            for s in range(n):
                q = per_wave * counts[k * n + s]
                power[s] += q * q
        for s in range(n if waves else 0):
            sums[3 * n + s] += 2 * share / waves * power[s]
        for s in range(n):
            k = <Py_ssize_t>((sites + 0.5 - counts[UNLIKE * n + s]) * per_value)
            histogram[s * bins + k] += 1
