"""Merging two states of a lattice: flip each cluster of unlike sites that does not cost energy."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from blocks cimport Grid, broken_terms, neighbours
from clusters cimport find, unite
from flips cimport MAX_TERMS
from lanes cimport LANES, add_if, count_bits, lane, load, lowest_bit, pick, splat, store, vu

from .spins_torus cimport Blocks


cdef enum:
    # Columns of a rim table, which tells other ranks of the clusters that leave a block.
    SITE = 0
    LEADER = 1  # the rim site that stands for this block's part of the site's cluster
    COST = 2  # of that part, in two limbs, if this site is the leader


cdef enum:
    BIAS = 1 << 30  # makes the cost of any one site positive


cdef inline uint64_t spread_bits(uint64_t x) noexcept nogil:
    """Bit b of a word, moved to bit 2b."""
    x = (x | x << 16) & 0x0000FFFF0000FFFFULL
    x = (x | x << 8) & 0x00FF00FF00FF00FFULL
    x = (x | x << 4) & 0x0F0F0F0F0F0F0F0FULL
    x = (x | x << 2) & 0x3333333333333333ULL
    return (x | x << 1) & 0x5555555555555555ULL


cdef inline uint64_t run_starts(uint64_t chunk) noexcept nogil:
    return chunk & ~(chunk << 1)


cdef inline uint64_t run_ends(uint64_t chunk) noexcept nogil:
    return chunk & ~(chunk >> 1)


cdef inline uint32_t span(int start, int stop) noexcept nogil:
    return <uint32_t>((1ULL << stop) - (1ULL << start))


cdef void running_costs(const Grid *grid, int terms, int limbs, int limb, const uint32_t *state,
                        const uint32_t *unlike, Py_ssize_t vector, uint32_t *sums) noexcept nogil:
    """Set sums[x, (low, high), lane] to the total cost, plus BIAS each, of the sites before x.

    A site's cost is half the energy that its flip adds through its field, and through its bonds to
    sites that are not unlike. The low and the high 16 bits of costs are summed separately.
    """
    cdef vu kept[2][MAX_TERMS]
    cdef vu broken[2][MAX_TERMS]
    cdef vu costs[2]
    cdef vu leaving, cost, weight, low = splat(0), high = splat(0)
    cdef vu odd = splat(0) - (load(grid.places + vector * LANES) & splat(1))
    cdef Py_ssize_t row
    cdef int parity, bit, k
    for parity in range(2):
        broken_terms(grid, terms, state, vector, parity, broken[parity])
        kept[parity][terms - 1] = splat(0)
        neighbours(grid, grid.axes, unlike, vector, parity, kept[parity])
        for k in range(terms):
            leaving = ~kept[parity][k] & load(grid.masks + (parity * grid.vectors + vector) * LANES)
            kept[parity][k] = leaving & ~broken[parity][k]
            broken[parity][k] = leaving & broken[parity][k]
    memset(sums, 0, 8 * LANES)
    for bit in range(grid.bits):
        for parity in range(2):
            row = (((parity * grid.vectors + vector) * grid.bits + bit) * limbs + limb) * terms
            cost = splat(BIAS)
            for k in range(terms):
                if limbs:
                    weight = load(grid.weights + (row + k) * LANES)
                else:
                    weight = splat(limb == (k == (terms & ~1)))
                cost = add_if(cost, kept[parity][k], splat(1U << bit), weight)
                cost = add_if(cost, broken[parity][k], splat(1U << bit), splat(0) - weight)
            costs[parity] = cost
        for parity in range(2):
            cost = pick(odd, costs[1 - parity], costs[parity])
            low = low + (cost & splat(0xFFFF))
            high = high + (cost >> 16)
            sums += 2 * LANES
            store(sums, low)
            store(sums + LANES, high)


cdef class ClusterMerger:
    """Clusters of one block. Their nodes are runs: unlike sites in a row, within a chunk.

    Site 64 w + x is bit x of chunk w, whose row has the parity `odd_rows[w]`. Clusters cross the
    block's faces at its rim: the first plane of each axis, and the halo after the last.
    `reach` marks the block's sites and that halo. `rim_sites` are the sites of the rim, and
    `rim_numbers` numbers them alike on all ranks, from 0 to `rim_size`.
    """
    cdef Blocks blocks
    cdef const uint64_t[::1] reach
    cdef const uint8_t[::1] odd_rows
    cdef const int32_t[::1] rim_sites, rim_numbers
    cdef uint64_t[::1] chunks  # of unlike sites
    cdef int32_t[::1] first_run  # [chunk]
    cdef int32_t[::1] parent, leaders, rim_parent
    cdef int64_t[:, ::1] costs, rim_costs  # [root, limb]
    cdef int limbs

    def __init__(self, Blocks blocks, reach, odd_rows, rim_sites, rim_numbers, rim_size):
        self.blocks, self.reach, self.odd_rows = blocks, reach, odd_rows
        self.rim_sites, self.rim_numbers = rim_sites, rim_numbers
        self.limbs = 1 + blocks.has_low_limb()
        self.chunks = np.zeros(len(reach) + blocks.grid.strides[0], np.uint64)
        self.first_run = np.zeros(len(self.chunks), np.int32)
        self.parent, self.leaders = np.zeros((2, 32 * len(reach)), np.int32)
        self.costs = np.zeros((32 * len(reach), self.limbs), np.int64)
        self.rim_parent = np.zeros(rim_size, np.int32)
        self.rim_costs = np.zeros((rim_size, 2), np.int64)

    cdef inline int32_t run_at(self, Py_ssize_t chunk, int x) noexcept nogil:
        return self.first_run[chunk] + count_bits(run_starts(self.chunks[chunk]) << (63 - x)) - 1

    cdef inline int32_t rim_root(self, Py_ssize_t i) noexcept nogil:
        """The cluster at a site of the rim, or -1."""
        cdef int32_t site = self.rim_sites[i]
        if not self.chunks[site >> 6] >> (site & 63) & 1:
            return -1
        return self.parent[self.run_at(site >> 6, site & 63)]

    def label(self, const uint32_t[::1] state, const uint32_t[::1] unlike):
        """Find the clusters of `unlike`, and what each costs in `state`; return the rim table."""
        table = np.zeros((self.rim_sites.shape[0], COST + 2), np.int64)
        cdef int64_t[:, ::1] rim = table
        cdef Py_ssize_t i, limb, vector
        cdef int32_t root
        with nogil:
            self.join(self.cut_runs(&unlike[0]))
            for vector in range(self.blocks.grid.vectors):
                self.add_costs(&state[0], &unlike[0], vector)
            for i in range(rim.shape[0]):
                rim[i, SITE] = rim[i, LEADER] = self.rim_numbers[i]
                root = self.rim_root(i)
                if root >= 0 and self.leaders[root] >= 0:
                    rim[i, LEADER] = self.leaders[root]
                elif root >= 0:
                    self.leaders[root] = self.rim_numbers[i]
                    for limb in range(self.limbs):
                        rim[i, COST + limb] = self.costs[root, limb]
        return table

    cdef int32_t cut_runs(self, const uint32_t *unlike) noexcept nogil:
        """Make every run a cluster of no cost; return their number."""
        cdef Py_ssize_t w, words = self.blocks.grid.words
        cdef int32_t run, runs = 0
        for w in range(self.reach.shape[0]):
            self.chunks[w] = self.reach[w] & (
                spread_bits(unlike[w]) << self.odd_rows[w]
                | spread_bits(unlike[words + w]) << (1 - self.odd_rows[w]))
            self.first_run[w] = runs
            runs += count_bits(run_starts(self.chunks[w]))
        for run in range(runs):
            self.parent[run], self.leaders[run] = run, -1
        memset(&self.costs[0, 0], 0, runs * self.costs.strides[0])
        return runs

    cdef void join(self, int32_t runs) noexcept nogil:
        """Unite the runs that touch, and leave each with its root as its parent."""
        cdef const Py_ssize_t *strides = self.blocks.grid.strides
        cdef int32_t *parent = &self.parent[0]
        cdef Py_ssize_t w
        cdef uint64_t links
        cdef int32_t run
        cdef int a, x
        for w in range(self.reach.shape[0]):
            if self.chunks[w] >> 63 & self.chunks[w + strides[0]]:
                unite(parent, self.run_at(w, 63), self.first_run[w + strides[0]])
            for a in range(1, self.blocks.grid.axes):
                links = run_starts(self.chunks[w] & self.chunks[w + strides[a]])
                while links:
                    x, links = lowest_bit(links), links & (links - 1)
                    unite(parent, self.run_at(w, x), self.run_at(w + strides[a], x))
        for run in range(runs):
            parent[run] = parent[parent[run]]

    cdef void add_costs(self, const uint32_t *state, const uint32_t *unlike,
                        Py_ssize_t vector) noexcept nogil:
        """Add the costs of a vector's runs to those of their clusters."""
        cdef Grid *grid = &self.blocks.grid
        cdef uint32_t sums[65][2][LANES]
        cdef vu own = (load(grid.masks + vector * LANES)
                       | load(grid.masks + (grid.vectors + vector) * LANES))
        cdef Py_ssize_t w
        cdef uint64_t starts, ends
        cdef int32_t run
        cdef int limb, i, a, b
        for limb in range(self.limbs):
            running_costs(grid, self.blocks.terms, self.blocks.limbs, limb, state, unlike, vector,
                          &sums[0][0][0])
            for i in range(LANES):
                if not lane(own, i):
                    continue
                w = grid.starts[vector] + i
                starts, ends = run_starts(self.chunks[w]), run_ends(self.chunks[w])
                for run in range(self.first_run[w], self.first_run[w] + count_bits(starts)):
                    a, b = lowest_bit(starts), min(lowest_bit(ends) + 1, 2 * grid.bits)
                    starts, ends = starts & (starts - 1), ends & (ends - 1)
                    self.costs[self.parent[run], limb] += (
                        (<int64_t>(sums[b][1][i] - sums[a][1][i]) << 16)
                        + (sums[b][0][i] - sums[a][0][i]) - <int64_t>(b - a) * BIAS)

    def flip(self, uint32_t[::1] state, const int64_t[:, ::1] rim):
        """Given all ranks' rim tables, flip the clusters that do not raise the energy.

        The state's halo is then out of date.
        """
        cdef int32_t *parent = &self.rim_parent[0] if self.rim_parent.shape[0] else NULL
        cdef Py_ssize_t i, limb, w
        cdef int32_t node
        with nogil:
            for node in range(<int32_t>self.rim_parent.shape[0]):
                parent[node] = node
                self.rim_costs[node, 0] = self.rim_costs[node, 1] = 0
            for i in range(rim.shape[0]):
                unite(parent, rim[i, SITE], rim[i, LEADER])
            for i in range(rim.shape[0]):
                for limb in range(self.limbs):
                    self.rim_costs[find(parent, rim[i, SITE]), limb] += rim[i, COST + limb]
            for i in range(self.rim_sites.shape[0]):
                node = self.rim_root(i)
                for limb in range(self.limbs if node >= 0 else 0):
                    self.costs[node, limb] = self.rim_costs[find(parent, self.rim_numbers[i]), limb]
            for w in range(self.reach.shape[0]):
                self.flip_chunk(&state[0], w)

    cdef inline void flip_chunk(self, uint32_t *state, Py_ssize_t w) noexcept nogil:
        cdef uint64_t starts = run_starts(self.chunks[w]), ends = run_ends(self.chunks[w])
        cdef uint32_t chosen, even = 0, odd = 0
        cdef int32_t run
        cdef int a, b
        for run in range(self.first_run[w], self.first_run[w] + count_bits(starts)):
            a, b = lowest_bit(starts), lowest_bit(ends) + 1
            starts, ends = starts & (starts - 1), ends & (ends - 1)
            chosen = -<uint32_t>self.costs_nothing(self.parent[run])
            even |= chosen & span((a + 1) >> 1, (b + 1) >> 1)
            odd |= chosen & span(a >> 1, b >> 1)
        state[self.odd_rows[w] * self.blocks.grid.words + w] ^= even
        state[(1 - self.odd_rows[w]) * self.blocks.grid.words + w] ^= odd

    cdef inline bint costs_nothing(self, int32_t root) noexcept nogil:
        if self.limbs == 1:
            return self.costs[root, 0] <= 0
        return self.costs[root, 0] + self.costs[root, 1] * self.blocks.fine <= 0
