from libc.stdint cimport int32_t, uint8_t, uint32_t

from graph_nodes cimport GraphView

from .spins cimport SpinWalkers


cdef class Groups(SpinWalkers):
    cdef GraphView graph
    cdef uint32_t[:, ::1] words, stashed  # [group, node]
    cdef int32_t[:, ::1] fields  # [group, ...]: the cached local fields, or None
    cdef readonly int32_t[:, ::1] walker_at  # [replica, rung]
    # Each group has its own best state, so that the winner of a tie does not depend on the ranks.
    cdef readonly uint8_t[:, ::1] best  # [group, node]
    cdef readonly double[::1] lowest  # [group]: its energy
    cdef Py_ssize_t first_group
    cdef object arrays

    cdef GraphView view_of(self, Py_ssize_t group) noexcept nogil
    cdef void keep_best(self, uint32_t walker, double energy) noexcept nogil
