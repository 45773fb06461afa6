"""Walkers of one lattice, each cut into blocks over a torus of ranks."""
import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from blocks cimport Grid, Pass, broken_terms
from flips cimport MAX_TERMS, broken_weight, fetch_next
from lanes cimport (
    LANES, Totals, add_bytes, add_totals, byte_counts, clear_totals, grand_total, load, or_lanes,
    splat, vu,
)

from .spins cimport BROKEN, DOWN, SpinWalkers


cdef class HaloExchange:
    """Refreshes a block's halo: its copies of the sites just beyond its faces.

    `tables[parity]` has three tables of `Copy` rows: within the block, into `outbox`, and out of
    `inbox`. `post()` sends the outbox and fills the inbox; it is None on a torus of one rank.
    On one node a `mailbox` does so instead: each row of `routes` is a rank, where the words are in
    its outbox, where they go in the inbox, and how many they are.
    """

    def __init__(self, tables, masks, outbox, inbox, post=None, mailbox=None, routes=None):
        cdef const int64_t[:, ::1] table
        self.tables, self.masks, self.outbox, self.inbox = tables, masks, outbox, inbox
        self.post, self.mailbox, self.routes = post, mailbox, routes
        self.remote = post is not None or mailbox is not None
        for parity, stage in np.ndindex(2, 3):
            table = tables[parity][stage]
            if table.shape[0]:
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
        if self.mailbox is None:
            with gil:
                self.post()
            return 0
        self.mailbox.post(&self.outbox[0], 4 * self.outbox.shape[0])
        for i in range(self.routes.shape[0]):
            route = &self.routes[i, 0]
            memcpy(&self.inbox[route[2]], <const uint32_t *>self.mailbox.read(route[0]) + route[1],
                   4 * route[3])
        return 0

    def fill(self, uint32_t[::1] block):
        """Refresh the whole halo of `block`."""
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


cdef class RankSum:
    """Sums `values` over the ranks in place, through a mailbox or else by calling `add()`."""

    def __init__(self, values, mailbox, add):
        self.values, self.mailbox, self.add = values, mailbox, add

    cdef int run(self) except -1 nogil:
        if self.mailbox is not None:
            return self.mailbox.add(&self.values[0], self.values.shape[0])
        with gil:
            self.add()
        return 0


cdef inline void count_block(Grid grid, const int terms, const int limbs, const int parities,
                             const uint32_t *block, int64_t *counts) noexcept nogil:
    """Count the spins of -1, and each broken term once.

    With 2 `parities`, take every site's forward bonds and field. With 1, which needs a bipartite
    lattice and no field, take all the bonds of the odd sites.
    """
    cdef vu broken[MAX_TERMS]
    cdef vu mask, ones, bit
    cdef Totals totals[DOWN + 1]
    cdef const int32_t *weights
    cdef Py_ssize_t vector, row = grid.bits * limbs * terms
    cdef uint32_t used
    cdef int parity, k
    for k in range(DOWN + 1):
        clear_totals(&totals[k])
    for vector in range(grid.vectors):
        ones = splat(0)
        for parity in range(2):
            ones = ones + byte_counts(
                load(block + parity * grid.words + grid.starts[vector])
                & load(grid.masks + (parity * grid.vectors + vector) * LANES))
        add_totals(&totals[DOWN], add_bytes(ones))
    for parity in range(2 - parities, 2):
        for vector in range(grid.vectors):
            broken_terms(&grid, terms, block, vector, parity, broken)
            mask = load(grid.masks + (parity * grid.vectors + vector) * LANES)
            if limbs == 0:
                ones = splat(0)
                for k in range((terms & ~1) // parities):
                    ones = ones + byte_counts(broken[parities * k] & mask)
                add_totals(&totals[BROKEN], add_bytes(ones))
                if terms & 1:
                    ones = byte_counts(broken[terms - 1] & mask)
                    add_totals(&totals[BROKEN + 1], add_bytes(ones))
                continue
            weights = grid.weights + (parity * grid.vectors + vector) * row * LANES
            bit, used = splat(1), or_lanes(mask)
            while used:  # what is not a site has no weight
                for k in range(limbs):
                    add_totals(&totals[k],
                               broken_weight(broken, terms, parities, bit, weights, True))
                    fetch_next(weights, row, terms, parities)
                    weights += terms * LANES
                bit, used = bit + bit, used >> 1
    for k in range(DOWN + 1):
        counts[k] = grand_total(&totals[k])


cdef inline void count_any(Grid grid, int terms, int limbs, const int parities,
                           const uint32_t *block, int64_t *counts) noexcept nogil:
    # Each call with constant arguments is compiled into a loop of its own.
    if limbs == 0 and terms == 4:
        count_block(grid, 4, 0, parities, block, counts)
    elif limbs == 0 and terms == 6:
        count_block(grid, 6, 0, parities, block, counts)
    elif limbs == 0 and terms == 5:
        count_block(grid, 5, 0, 2, block, counts)
    elif limbs == 0 and terms == 7:
        count_block(grid, 7, 0, 2, block, counts)
    elif limbs == 0:
        count_block(grid, terms, 0, parities, block, counts)
    elif limbs == 1 and terms == 4:
        count_block(grid, 4, 1, parities, block, counts)
    elif limbs == 1 and terms == 5:
        count_block(grid, 5, 1, 2, block, counts)
    elif limbs == 1 and terms == 6:
        count_block(grid, 6, 1, parities, block, counts)
    elif limbs == 1 and terms == 7:
        count_block(grid, 7, 1, 2, block, counts)
    else:
        count_block(grid, terms, limbs, parities, block, counts)


def scatter_weights(const int32_t[:, :, ::1] table, const int64_t[:, ::1] slots,
                    const uint8_t[::1] odd_rows, int32_t[:, :, :, :, ::1] weights):
    """Copy table[entry, row, site] to weights[parity, vector, bit, entry, lane]."""
    cdef Py_ssize_t row, chunk, x, entry, slot
    with nogil:
        for chunk in range(slots.shape[1]):
            for row in range(slots.shape[0]):
                slot = slots[row, chunk]
                for x in range(min(64, table.shape[2] - 64 * chunk)):
                    for entry in range(table.shape[0]):
                        weights[(x ^ odd_rows[row]) & 1, slot // LANES, x >> 1, entry,
                                slot % LANES] = table[entry, row, 64 * chunk + x]


cdef class Blocks(SpinWalkers):
    """This rank's block of each walker that it holds. A swap exchanges labels, never spins."""

    def attach(self, block, HaloExchange halo not None, held, spins, stashed, best,
               const uint32_t[::1] signs, const int32_t[::1] weights):
        """Take the arrays that the kernels work on. `stashed` may be None."""
        cdef const int64_t[::1] starts = block.starts
        cdef const uint32_t[::1] places = block.places.ravel(), masks = block.masks.ravel()
        cdef const int32_t[::1] vectors
        self.grid.axes, self.grid.bits, self.grid.words = self.terms // 2, block.bits, block.words
        self.grid.vectors, self.grid.starts, self.grid.places = len(starts), &starts[0], &places[0]
        self.grid.masks, self.grid.signs, self.grid.padding = &masks[0], &signs[0], self.padding
        self.grid.weights = &weights[0] if self.limbs else <const int32_t *>NULL
        for a, stride in enumerate(block.strides):
            self.grid.strides[a] = stride
        self.pass_count = len(block.passes)
        for i, (parity, numbers, bits) in enumerate(block.passes):
            vectors, masks = numbers, bits.ravel()
            self.passes[i] = Pass(parity, 0, NULL, NULL)
            if len(vectors):
                self.passes[i] = Pass(parity, len(vectors), &vectors[0], &masks[0])
        self.arrays, self.halo = (block, signs, weights), halo
        self.first, self.count = held.start, len(held)
        self.spins, self.stashed, self.best = spins, stashed, best
        walkers = np.arange(self.replicas * self.rungs, dtype=np.int32)
        self.slot_of = np.stack([walkers % self.replicas, walkers // self.replicas], 1)
        self.walker_at = walkers.reshape(self.rungs, self.replicas).T.copy()

    cdef int update_energies(self) except -1 nogil:
        cdef Py_ssize_t i, replica, rung
        cdef const uint32_t *block
        cdef int64_t *counts
        memset(&self.counts[0, 0, 0, 0], 0, self.replicas * self.counts.strides[0])
        for i in range(self.count):
            replica, rung = self.slot_of[self.first + i, 0], self.slot_of[self.first + i, 1]
            block, counts = &self.spins[i, 0], &self.counts[replica, rung, 0, 0]
            if self.pass_count > 2 or self.terms & 1:
                count_any(self.grid, self.terms, self.limbs, 2, block, counts)
            else:
                count_any(self.grid, self.terms, self.limbs, 1, block, counts)
        if self.rank_sum is not None:
            self.rank_sum.run()
        self.set_energies()
        for replica in range(self.replicas):
            for rung in range(self.rungs):
                if self.energy[replica, rung, 0] < self.best_energy[0]:
                    self.best_energy[0] = self.energy[replica, rung, 0]
                    self.best_walker = self.walker_at[replica, rung]
                    i = self.best_walker - self.first
                    if 0 <= i < self.count:
                        memcpy(&self.best[0], &self.spins[i, 0], 8 * self.grid.words)
        return 0

    cdef int count_down(self) except -1 nogil:
        """They were counted with the energies, so that one sum over the ranks serves for both."""
        return 0

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef Py_ssize_t replica, rung
        cdef int32_t *at
        for replica in range(self.replicas):
            at = &self.walker_at[replica, 0]
            for rung in range(self.rungs - 1):
                if swapped[replica * self.rungs + rung]:
                    at[rung], at[rung + 1] = at[rung + 1], at[rung]
                    self.slot_of[at[rung], 1] = rung
                    self.slot_of[at[rung + 1], 1] = rung + 1
        return 0

    cdef int stash(self) except -1 nogil:
        if self.stashed is None:
            return SpinWalkers.stash(self)
        if self.count:
            memcpy(&self.stashed[0, 0], &self.spins[0, 0], self.count * self.spins.strides[0])
        return 0

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        cdef Py_ssize_t i
        if self.stashed is None:
            return SpinWalkers.unstash(self, replica)
        for i in range(self.count):
            if self.slot_of[self.first + i, 0] == replica:
                memcpy(&self.spins[i, 0], &self.stashed[i, 0], self.spins.strides[0])
        return 0

    def copy_plain(self, int8_t[:, :, ::1] plain, const int64_t[:, ::1] chunks, Py_ssize_t step,
                   bint to_blocks):
        """Copy the sites held here to or from plain[replica, rung, site]. It ignores the halo.

        Each row of `chunks` is a chunk's word, its row's parity, its first site and its length.
        Its sites are `step` apart.
        """
        cdef Py_ssize_t i, k, x, length
        cdef uint32_t *even
        cdef uint32_t *odd
        cdef uint32_t halves[2]
        cdef int8_t *sites
        for i in range(self.count):
            for k in range(chunks.shape[0]):
                sites = &plain[self.slot_of[self.first + i, 0], self.slot_of[self.first + i, 1],
                               chunks[k, 2]]
                even = &self.spins[i, chunks[k, 1] * self.grid.words + chunks[k, 0]]
                odd = &self.spins[i, (1 - chunks[k, 1]) * self.grid.words + chunks[k, 0]]
                length = chunks[k, 3]
                if to_blocks:
                    halves[0] = halves[1] = 0
                    for x in range(length):
                        halves[x & 1] |= <uint32_t>(sites[x * step] < 0) << (x >> 1)
                    even[0], odd[0] = halves[0], halves[1]
                else:
                    halves[0], halves[1] = even[0], odd[0]
                    for x in range(length):
                        sites[x * step] = 1 - 2 * (halves[x & 1] >> (x >> 1) & 1)
