"""What the kernels of densities share. Points are padded with zeros to whole vectors."""
from libc.math cimport exp as fast_exp, log as fast_log

from lanes cimport LANES, load_doubles, store_doubles, zero_doubles


cdef enum:
    DOUBLES = LANES // 2  # in a vector
    MOST_TERMS = 64


cdef inline double log_sum_exp(const double *terms, Py_ssize_t n) noexcept nogil:
    """Of up to MOST_TERMS terms. Those too small to change the sum are skipped."""
    cdef double top = terms[0], total = 0
    cdef Py_ssize_t k, count = 0
    cdef double gaps[MOST_TERMS]
    for k in range(1, n):
        top = max(top, terms[k])
    for k in range(n):  # a branch here would often be mispredicted
        gaps[count] = terms[k] - top
        count += gaps[count] > -37
    if count < 2:
        return top
    for k in range(count):
        total += fast_exp(gaps[k])
    return top + fast_log(total)


cdef inline void copy_point(double *to, const double *x, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded // DOUBLES):
        store_doubles(to + i * DOUBLES, load_doubles(x + i * DOUBLES) + zero_doubles())
