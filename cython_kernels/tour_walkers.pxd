cimport cython
from libc.stdint cimport int32_t

from tour_rings cimport Distances, Ring

from .core cimport Walkers


cdef double tour_length(const Distances *cities, Ring ring) noexcept nogil
cdef void reverse_path(Ring *ring, int low, int high) noexcept nogil


@cython.final
cdef class Cities:
    cdef const double[:, ::1] data
    cdef Distances view  # of `data`, and valid only while this object lives
    cdef readonly int n


cdef class Tours(Walkers):
    cdef readonly Cities cities
    cdef readonly int32_t[:, :, ::1] tours  # [slot, (order, place), city]
    cdef int32_t[:, :, ::1] stashed
    cdef int32_t[:, ::1] best
    cdef double[::1] shortest  # the length of `best`

    cdef double appraise(self, int32_t *tour) noexcept nogil
