cimport cython
from libc.stdint cimport int64_t

from .core cimport Walkers


cdef class Points(Walkers):
    cdef Py_ssize_t count, dim, padded
    cdef readonly double[:, ::1] points  # [slot, padded coordinates, the log prior, the energy]
    cdef double[:, ::1] stashed
    # [slot]: the move's label for what it has cached of a point. Other changes set it to -1.
    cdef readonly int64_t[::1] cached


@cython.final
cdef class Draws:
    cdef double[:, ::1] rows  # the sweep, the replica, the log density and the point
    cdef readonly int64_t count, stride, limit
    cdef public double beta

    cdef int add(self, int64_t sweep, Py_ssize_t replica, double value,
                 const double *x) except -1 nogil
    cdef int grow(self) except -1
