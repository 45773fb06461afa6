cimport cython
from libc.stdint cimport int64_t


cdef class Target:
    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t dim, double *out) except -1 nogil


@cython.final
cdef class Evaluator:
    cdef public Target likelihood
    cdef Target prior
    cdef const double[::1] low, high, period
    cdef object refuse
    cdef readonly Py_ssize_t dim
    cdef public object rows_passed  # if not None, gives the evaluations that n points take
    cdef public bint reject_nan
    cdef public int64_t evaluations, nan_count
    cdef public double gain  # multiplies the energy
    cdef readonly double[::1] best  # the lowest energy, then its point
    cdef double[:, ::1] inside  # the points that a target is given
    cdef double[::1] values
    cdef Py_ssize_t[::1] rows  # where each of them came from

    cdef int evaluate(self, double *x, Py_ssize_t n, Py_ssize_t stride, double *prior,
                      double *energy) except -1 nogil
    cdef inline bint admit(self, double *x) noexcept nogil
    cdef int apply(self, Target target, const double *x, Py_ssize_t stride,
                   Py_ssize_t count) except -1 nogil
