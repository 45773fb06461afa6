# Ghost words: copies of the sites beyond a block's faces, from this rank or its neighbours.
import numpy as np

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy


cdef struct Copy:
    # `runs` runs of `length` words, each rotated left and written under a mask.
    int64_t source, source_step, target, target_step, runs, length, rotation
    int64_t mask  # where its masks begin, or -1 to copy whole words


cdef class Ghosts:
    """Refreshes the ghosts that mirror one parity of a block.

    `tables[parity]` has three tables of `Copy` rows: within the block, into `outbox`, and out of
    `inbox`. `post()` sends the outbox and fills the inbox; it is None on a torus of one rank.
    On one node a `board` does so instead: each row of `routes` is a rank, where the words are in
    its outbox, where they go in the inbox, and how many they are.
    """
    cdef const Copy *copies[2][3]
    cdef Py_ssize_t counts[2][3]
    cdef const uint32_t[::1] masks
    cdef uint32_t[::1] outbox, inbox
    cdef object tables, post
    cdef Board board
    cdef const int64_t[:, ::1] routes
    cdef bint remote

    def __init__(self, tables, masks, outbox, inbox, post=None, board=None, routes=None):
        cdef const int64_t[:, ::1] table
        self.tables, self.masks, self.outbox, self.inbox = tables, masks, outbox, inbox
        self.post, self.board, self.routes = post, board, routes
        self.remote = post is not None or board is not None
        for parity, stage in np.ndindex(2, 3):
            table = tables[parity][stage]
            self.copies[parity][stage] = <const Copy *>&table[0, 0]
            self.counts[parity][stage] = table.shape[0]

    cdef int refresh(self, uint32_t *block, int parity) except -1 nogil:
        self.copy(parity, 0, block, block)
        if self.remote:
            self.copy(parity, 1, block, &self.outbox[0])
            self.trade()
            self.copy(parity, 2, &self.inbox[0], block)
        return 0

    cdef int trade(self) except -1 nogil:
        cdef const int64_t *route
        cdef Py_ssize_t i
        if self.board is None:
            with gil:
                self.post()
            return 0
        self.board.post(&self.outbox[0], 4 * self.outbox.shape[0])
        for i in range(self.routes.shape[0]):
            route = &self.routes[i, 0]
            memcpy(&self.inbox[route[2]], <const uint32_t *>self.board.read(route[0]) + route[1],
                   4 * route[3])
        return 0

    def fill(self, uint32_t[::1] block):
        """Refresh all ghosts of `block`."""
        self.refresh(&block[0], 0)
        self.refresh(&block[0], 1)

    cdef void copy(self, int parity, int stage, const uint32_t *sources,
                   uint32_t *targets) noexcept nogil:
        cdef const uint32_t *source
        cdef const uint32_t *mask
        cdef uint32_t *target
        cdef uint32_t word, left, right
        cdef Py_ssize_t k, run, i
        cdef Copy c
        for k in range(self.counts[parity][stage]):
            c = self.copies[parity][stage][k]
            source, target = sources + c.source, targets + c.target
            if c.mask >= 0:
                mask, left, right = &self.masks[c.mask], c.rotation, -c.rotation & 31
                for i in range(c.length):
                    word = (source[i] << left) | (source[i] >> right)
                    target[i] ^= (target[i] ^ word) & mask[i]
            elif c.length == 1:
                for run in range(c.runs):
                    target[run * c.target_step] = source[run * c.source_step]
            else:
                for run in range(c.runs):
                    for i in range(c.length):
                        target[run * c.target_step + i] = source[run * c.source_step + i]
