from libc.stdint cimport int32_t, int64_t, uint32_t

from streams cimport Key

from .core cimport Walkers


cdef enum:
    # What is counted of a walker. Counts are integers, so sums over ranks do not depend on order.
    BROKEN = 0  # the total size of the terms that raise the energy, for each of two limbs
    DOWN = 2  # spins of -1


cdef enum:
    # What is counted of a pair of replicas.
    UNLIKE = 0  # sites where they differ
    UNLIKE_LINKS = 1  # bonds with just one such end
    WAVES = 2  # the cosine and the sine of each plane wave, summed over such sites


cdef enum:
    WAVE_BITS = 20  # a plane wave's amplitude is the integer 2^WAVE_BITS


cdef class SpinWalkers(Walkers):
    cdef int terms, limbs
    cdef double unit, fine, sites
    cdef uint32_t padding  # all ones if a spare term is only padding, and so ignores the spin
    cdef readonly int64_t[:, :, :, ::1] counts  # [replica, rung, count, sample]
    cdef readonly int64_t[:, ::1] total_weight  # [limb, sample]: the total size of all terms
    cdef readonly double[::1] best_energy  # [sample]

    cdef bint has_low_limb(self) noexcept nogil
    cdef void set_energies(self) noexcept nogil
    cdef int count_down(self) except -1 nogil


cdef class ReplicaPairs:
    cdef Py_ssize_t batches
    cdef double links
    cdef const int32_t[:, :, ::1] waves  # [wave vector, (cosine, sine), plane]
    cdef readonly int64_t[:, :, :, ::1] counts  # [pair, rung, count, sample]

    cdef int prepare(self) except -1 nogil
    cdef int compare(self, Py_ssize_t batch) except -1 nogil
    cdef int count_difference(self) except -1 nogil
    cdef int finish_counts(self) except -1 nogil
    cdef int seed_cluster(self, Key key) except -1 nogil
    cdef int grow_cluster(self) except -1 nogil
    cdef int flip_cluster(self) except -1 nogil
