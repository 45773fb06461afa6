# Two replicas' blocks at one temperature: their overlap, and cluster moves between them.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from flips cimport MAX_AXES, MAX_TERMS
from lanes cimport (
    LANES, Totals, add_bytes, add_if, add_totals, any_bit, byte_counts, clear_totals, grand_total,
    iota, lane, load, splat, store, vectors_for, vu,
)
from streams cimport CLUSTER, key_of, philox


cdef class PairedBlocks(Blocks):
    """Blocks in which chain 2k is the partner of chain 2k + 1.

    If they are `shared` between ranks, a subclass gives `anywhere(flag)`, over the ranks that
    hold one walker, and a `partner_board` or `fetch_partners()`, to fill `partners`.
    """
    cdef uint32_t[:, ::1] partners  # [walker held here, word]: a partner held elsewhere
    cdef Board partner_board
    cdef const int64_t[:, ::1] homes  # [walker, (rank, row there)] of the same block
    cdef uint32_t[::1] unlike, cluster
    cdef const int32_t[:, ::1] word_planes  # [word, axis]: its row's planes and chunk's first
    cdef uint32_t[:, ::1] planes  # [axis, plane]; a chunk's even planes come before its odd ones
    cdef const int64_t[::1] shape, origin, size

    def attach_pairs(self, block, partners, board, homes):
        self.partners, self.partner_board, self.homes = partners, board, homes
        self.unlike, self.cluster = np.zeros_like(self.best), np.zeros_like(self.best)
        self.word_planes = block.word_planes()
        self.planes = np.zeros((self.axes, self.waves.shape[2]), np.uint32)
        self.shape, self.origin, self.size = np.array([block.shape, block.origin, block.size])

    cdef inline bint holds(self, Py_ssize_t chain, Py_ssize_t rung) noexcept nogil:
        return 0 <= self.walker_at[chain, rung] - self.first < self.count

    cdef inline uint32_t *held(self, Py_ssize_t chain, Py_ssize_t rung) noexcept nogil:
        return &self.spins[self.walker_at[chain, rung] - self.first, 0]

    cdef int fetch(self) except -1 nogil:
        cdef Py_ssize_t i, chain, rung, partner, size = self.spins.strides[0]
        if self.homes is None:
            return 0
        if self.partner_board is None:
            with gil:
                self.fetch_partners()
            return 0
        self.partner_board.post(&self.spins[0, 0], self.count * size)
        for i in range(self.count):
            chain, rung = self.slot_of[self.first + i, 0] ^ 1, self.slot_of[self.first + i, 1]
            if chain < self.chains and not self.holds(chain, rung):
                partner = self.walker_at[chain, rung]
                memcpy(&self.partners[i, 0],
                       <const char *>self.partner_board.read(self.homes[partner, 0])
                       + self.homes[partner, 1] * size, size)
        return 0

    cdef void compare(self, Py_ssize_t chain, Py_ssize_t rung) noexcept nogil:
        """Mark in `unlike` where a walker held here differs from its partner."""
        cdef const uint32_t *block = self.held(chain, rung)
        cdef const uint32_t *other = (
            self.held(chain ^ 1, rung) if self.holds(chain ^ 1, rung)
            else &self.partners[self.walker_at[chain, rung] - self.first, 0])
        cdef uint32_t *unlike = &self.unlike[0]
        cdef Py_ssize_t word
        for word in range(self.unlike.shape[0]):
            unlike[word] = block[word] ^ other[word]

    cdef int tally_pairs(self) except -1 nogil:
        cdef Py_ssize_t chain, rung
        self.fetch()
        for chain in range(0, self.chains - 1, 2):
            for rung in range(self.rungs):
                if self.holds(chain, rung):
                    self.compare(chain, rung)
                    self.tally_overlap(&self.tallies[chain, rung, 0, 0])
        return 0

    cdef void tally_overlap(self, int64_t *tallies) noexcept nogil:
        cdef Grid grid = self.grid
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef vu near[MAX_TERMS]
        cdef vu sites, mask, counts
        cdef Totals links
        cdef Py_ssize_t vector, k, plane
        cdef int parity, a
        clear_totals(&links)
        memset(&self.planes[0, 0], 0, grid.axes * self.planes.strides[0])
        for parity in range(2):
            for vector in range(grid.vectors):
                mask = load(grid.masks + (parity * grid.vectors + vector) * LANES)
                sites = load(unlike + parity * grid.words + grid.starts[vector])
                neighbours(&grid, grid.axes, unlike, vector, parity, near)
                counts = splat(0)
                for a in range(grid.axes):
                    counts = counts + byte_counts((sites ^ near[2 * a]) & mask)
                add_totals(&links, add_bytes(counts))
                self.count_planes(sites & mask, vector, parity)
        tallies[UNLIKE_LINKS] = grand_total(&links)
        for plane in range(self.planes.shape[1]):
            tallies[UNLIKE] += self.planes[0, plane]
        for k in range(2 * self.wave_axes.shape[0]):
            for plane in range(self.planes.shape[1]):
                tallies[WAVES + k] += (<int64_t>self.planes[self.wave_axes[k >> 1], plane]
                                       * self.waves[k >> 1, k & 1, plane])

    cdef inline void count_planes(self, vu sites, Py_ssize_t vector, int parity) noexcept nogil:
        cdef vu counts = add_bytes(byte_counts(sites))
        cdef const int32_t *planes
        cdef uint32_t *chunk
        cdef int i, a, part
        for i in range(LANES):
            if lane(sites, i):
                planes = &self.word_planes[self.grid.starts[vector] + i, 0]
                for a in range(1, self.axes):
                    self.planes[a, planes[a]] += lane(counts, i)
                chunk = &self.planes[0, planes[0]]
                chunk += 32 * ((self.grid.places[vector * LANES + i] ^ parity) & 1)
                for part in range(vectors_for(self.grid.bits)):
                    store(chunk + part * LANES,
                          add_if(load(chunk + part * LANES), splat(lane(sites, i) >> part * LANES),
                                 splat(1) << iota(), splat(1)))

    cdef int mix(self, int64_t sweep) except -1 nogil:
        """Flip in both replicas the unlike cluster at a random site (Houdayer, 2001)."""
        cdef Py_ssize_t chain, rung, side, word
        cdef uint32_t *block
        cdef const uint32_t *cluster = &self.cluster[0]
        self.fetch()
        for chain in range(0, self.chains - 1, 2):
            for rung in range(self.rungs):
                if not (self.holds(chain, rung) or self.holds(chain + 1, rung)):
                    continue
                self.compare(chain if self.holds(chain, rung) else chain + 1, rung)
                self.plant(sweep, chain * self.rungs + rung)
                self.flood()
                for side in range(chain, chain + 2):
                    if self.holds(side, rung):
                        block = self.held(side, rung)
                        for word in range(self.cluster.shape[0]):
                            block[word] ^= cluster[word]
        return 0

    cdef void plant(self, int64_t sweep, uint32_t slot) noexcept nogil:
        """Make `cluster` one random site, if that is an unlike one of this block."""
        cdef vu words[MAX_AXES]
        cdef int64_t x, parity = 0, word = 0, bit = 0
        cdef int a
        memset(&self.cluster[0], 0, 4 * self.cluster.shape[0])
        philox(key_of(self.seed, sweep, CLUSTER), splat(0), splat(slot), words)
        for a in range(self.axes):
            x = lane(words[a], 0) % self.shape[a]
            parity ^= x & 1
            x -= self.origin[a]
            if not 0 <= x < self.size[a]:
                return
            if a == 0:
                bit, x = x % 64 // 2, x // 64
            word += (x + 1) * self.grid.strides[a]
        word += parity * self.grid.words
        self.cluster[word] = self.unlike[word] & (1U << bit)

    cdef int flood(self) except -1 nogil:
        """Grow `cluster` over `unlike` until it stops."""
        cdef Grid grid = self.grid
        cdef uint32_t *cluster = &self.cluster[0]
        cdef vu near[MAX_TERMS]
        cdef vu reached, grown
        cdef Py_ssize_t vector, word
        cdef int parity, k
        cdef bint growing = True
        for parity in range(2):
            self.ghosts.refresh(cluster, parity)
        while growing:
            grown = splat(0)
            for parity in range(2):
                for vector in range(grid.vectors):
                    word = parity * grid.words + grid.starts[vector]
                    neighbours(&grid, grid.axes, cluster, vector, parity, near)
                    reached = near[0]
                    for k in range(1, 2 * grid.axes):
                        reached = reached | near[k]
                    reached = (reached & load(&self.unlike[word]) & ~load(cluster + word)
                               & load(grid.masks + (parity * grid.vectors + vector) * LANES))
                    grown = grown | reached
                    store(cluster + word, load(cluster + word) | reached)
                self.ghosts.refresh(cluster, parity)
            growing = any_bit(grown)
            if self.ghosts.remote:
                with gil:
                    growing = self.anywhere(growing)
        return 0
