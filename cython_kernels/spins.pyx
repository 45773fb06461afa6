"""What every engine of Ising spins supplies to the moves and observables that they all share."""
import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from flips cimport LIMB_BITS
from streams cimport Key

from .core cimport Walkers

limb_bits = LIMB_BITS
wave_bits = WAVE_BITS


cdef int refuse(object part, str what) except -1:
    raise ValueError(f"{type(part).__name__} cannot {what}")


cdef class SpinWalkers(Walkers):
    """Walkers of `sites` spins, each in `terms` terms of the energy. A set bit is a spin of -1.

    A coefficient is `unit` (high limb + `fine` low limb). With no limbs, every bond is +-`unit`,
    and an odd, spare term is counted as a low limb: a uniform field, or padding if `fine` is 0.
    """

    def __init__(self, seed, replicas, rungs, samples, first_sample, *, sites, terms, limbs, unit,
                 fine):
        super().__init__(seed, replicas, rungs, samples, first_sample)
        self.sites, self.terms = sites, terms
        self.limbs, self.unit, self.fine = limbs, unit, fine
        self.padding = 0 if fine else 0xFFFFFFFF
        self.counts = np.zeros((replicas, rungs, DOWN + 1, samples), np.int64)
        self.total_weight = np.zeros((2, samples), np.int64)
        self.best_energy = np.full(samples, INFINITY)

    cdef bint has_low_limb(self) noexcept nogil:
        return self.limbs == 2 or (self.limbs == 0 and self.terms & 1)

    cdef void set_energies(self) noexcept nogil:
        """From the BROKEN counts."""
        cdef Py_ssize_t replica, rung, s, n = self.samples
        cdef const int64_t *weight = &self.total_weight[0, 0]
        cdef const int64_t *broken
        cdef double *energy
        cdef double unit = self.unit, fine = self.unit * self.fine
        for replica in range(self.replicas):
            for rung in range(self.rungs):
                broken = &self.counts[replica, rung, BROKEN, 0]
                energy = &self.energy[replica, rung, 0]
                for s in range(n):
                    energy[s] = unit * (2 * broken[s] - weight[s])
                if self.has_low_limb():
                    for s in range(n):
                        energy[s] += fine * (2 * broken[n + s] - weight[n + s])

    cdef int count_down(self) except -1 nogil:
        """Bring the DOWN counts up to date, given that the energies are."""
        with gil:
            return refuse(self, "count its spins")


cdef class ReplicaPairs:
    """Replicas 2k and 2k + 1 of some walkers, compared in `batches` of as many as suit the engine.

    After `prepare`, `compare` selects a batch, and the methods below it act on that batch.
    """

    def __init__(self, SpinWalkers walkers not None, batches, links, waves):
        self.batches, self.links, self.waves = batches, links, waves
        shape = walkers.replicas // 2, walkers.rungs, WAVES + 2 * len(waves), walkers.samples
        self.counts = np.zeros(shape, np.int64)

    cdef int prepare(self) except -1 nogil:
        """Fetch any partners that other ranks hold."""
        return 0

    cdef int compare(self, Py_ssize_t batch) except -1 nogil:
        """Mark the sites where partners differ. Return 0 if this rank holds neither, else 1."""
        with gil:
            return refuse(self, "compare replicas")

    cdef int count_difference(self) except -1 nogil:
        """Set the batch's `counts`, which start at 0."""
        with gil:
            return refuse(self, "measure overlaps")

    cdef int finish_counts(self) except -1 nogil:
        """After the last batch, add the counts of any other ranks that share these walkers."""
        return 0

    cdef int seed_cluster(self, Key key) except -1 nogil:
        """Choose a random site for each pair. It starts a cluster if the partners differ there."""
        with gil:
            return refuse(self, "make cluster moves")

    cdef int grow_cluster(self) except -1 nogil:
        """Add differing sites that touch the cluster, in one pass. Return whether it grew."""
        with gil:
            return refuse(self, "make cluster moves")

    cdef int flip_cluster(self) except -1 nogil:
        """Flip the cluster in both partners."""
        with gil:
            return refuse(self, "make cluster moves")
