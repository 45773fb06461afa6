from libc.stdint cimport int32_t, int64_t, uint32_t

from blocks cimport Grid, Pass

from .mailbox cimport SharedMailbox
from .spins cimport SpinWalkers


cdef struct Copy:
    # `runs` runs of `length` words, each rotated left and written under a mask.
    int64_t source, source_step, target, target_step, runs, length, rotation
    int64_t mask  # where its masks begin, or -1 to copy whole words


cdef class HaloExchange:
    cdef const Copy *copies[2][3]
    cdef Py_ssize_t counts[2][3]
    cdef const uint32_t[::1] masks
    cdef uint32_t[::1] outbox, inbox
    cdef object tables, post
    cdef SharedMailbox mailbox
    cdef const int64_t[:, ::1] routes
    cdef bint remote

    cdef int refresh(self, uint32_t *block, int parity) except -1 nogil
    cdef int trade(self) except -1 nogil
    cdef void copy(self, int parity, int stage, const uint32_t *sources,
                   uint32_t *targets) noexcept nogil


cdef class RankSum:
    cdef int64_t[::1] values
    cdef SharedMailbox mailbox
    cdef object add

    cdef int run(self) except -1 nogil


cdef class Blocks(SpinWalkers):
    cdef Grid grid
    cdef Pass passes[4]
    cdef int pass_count
    cdef HaloExchange halo
    cdef public RankSum rank_sum  # of `counts`, or None on one rank
    cdef Py_ssize_t first, count  # the walkers held here
    cdef readonly int32_t[:, ::1] slot_of  # [walker, (replica, rung)]
    cdef readonly int32_t[:, ::1] walker_at  # [replica, rung]
    cdef uint32_t[:, ::1] spins, stashed  # [walker held here, word]
    cdef uint32_t[::1] best
    cdef public Py_ssize_t best_walker  # whose ranks hold `best`
    cdef object arrays
