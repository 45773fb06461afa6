# Merging two states of a lattice: flip each cluster of unlike sites that does not cost energy.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from flips cimport LIMB_BITS, MAX_TERMS
from lanes cimport LANES, add_if, lane, load, lowest_bit, splat, store, vu


cdef inline int32_t find(int32_t *parent, int32_t node) noexcept nogil:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


cdef inline void unite(int32_t *parent, int32_t a, int32_t b) noexcept nogil:
    a, b = find(parent, a), find(parent, b)
    parent[max(a, b)] = min(a, b)


cdef enum:
    # Columns of a rim table.
    SITE = 0
    DELEGATE = 1  # the rim site that speaks for the block's part of this site's cluster
    COST = 2  # of that part, in two limbs, if this site is the delegate


cdef class Merger:
    """Clusters of one block. Node 32 w + b is bit b of word w.

    Clusters cross the block's faces at its rim: the first plane of each axis, and the ghosts
    after the last. `rim_nodes` are those nodes, and `rim_sites` numbers the sites that they
    stand for, alike on all ranks, from 0 to `rim_size`.
    """
    cdef Blocks blocks
    cdef const int32_t[::1] rim_nodes, rim_sites
    cdef int32_t[::1] parent, rim_parent
    cdef int64_t[:, ::1] costs, rim_costs  # [root, limb]
    cdef uint32_t[::1] unlike
    cdef int limbs

    def __init__(self, Blocks blocks, rim_nodes, rim_sites, rim_size):
        self.blocks, self.rim_nodes, self.rim_sites = blocks, rim_nodes, rim_sites
        self.limbs = max(blocks.limbs, 1)
        self.parent = np.zeros(64 * blocks.grid.words, np.int32)
        self.costs = np.zeros((64 * blocks.grid.words, self.limbs), np.int64)
        self.rim_parent = np.zeros(rim_size, np.int32)
        self.rim_costs = np.zeros((rim_size, 2), np.int64)

    def label(self, const uint32_t[::1] state, uint32_t[::1] unlike):
        """Find the clusters of `unlike`, and what each costs in `state`; return the rim table."""
        table = np.zeros((self.rim_nodes.shape[0], COST + 2), np.int64)
        cdef int64_t[:, ::1] rim = table
        cdef int32_t *parent = &self.parent[0]
        cdef int32_t node
        cdef Py_ssize_t i, limb, vector
        cdef int parity
        cdef dict delegates = {}
        self.unlike = unlike
        with nogil:
            for node in range(<int32_t>self.parent.shape[0]):
                parent[node] = node
            memset(&self.costs[0, 0], 0, self.costs.shape[0] * self.costs.strides[0])
            for vector in range(self.blocks.grid.vectors):
                for parity in range(2):
                    self.join(vector, parity)
            for vector in range(self.blocks.grid.vectors):
                for parity in range(2):
                    self.price(&state[0], vector, parity)
        for i in range(rim.shape[0]):
            node = find(parent, self.rim_nodes[i])
            rim[i, SITE] = rim[i, DELEGATE] = self.rim_sites[i]
            if not unlike[node >> 5] >> (node & 31) & 1:
                continue
            if node not in delegates:
                delegates[node] = self.rim_sites[i]
                for limb in range(self.limbs):
                    rim[i, COST + limb] = self.costs[node, limb]
            rim[i, DELEGATE] = delegates[node]
        return table

    cdef inline vu unlike_sites(self, Py_ssize_t vector, int parity) noexcept nogil:
        cdef Grid *grid = &self.blocks.grid
        return (load(&self.unlike[parity * grid.words + grid.starts[vector]])
                & load(grid.masks + (parity * grid.vectors + vector) * LANES))

    cdef void join(self, Py_ssize_t vector, int parity) noexcept nogil:
        """Unite a vector's unlike sites with the unlike sites ahead of them."""
        cdef Grid *grid = &self.blocks.grid
        cdef int32_t *parent = &self.parent[0]
        cdef vu near[MAX_TERMS]
        cdef vu sites = self.unlike_sites(vector, parity)
        cdef uint32_t links
        cdef int32_t here, there, step
        cdef int i, a, bit
        neighbours(grid, grid.axes, &self.unlike[0], vector, parity, near)
        for i in range(LANES):
            here = 32 * (parity * grid.words + grid.starts[vector] + i)
            there = 32 * ((1 - parity) * grid.words + grid.starts[vector] + i)
            for a in range(grid.axes):
                links = lane(sites & near[2 * a], i)
                step = 32 * grid.strides[a] if a else (grid.places[vector * LANES + i] ^ parity) & 1
                if a == 0 and step and links >> 31:
                    unite(parent, here + 31, there + 32 * grid.strides[0])
                    links &= 0x7FFFFFFF
                while links:
                    bit = lowest_bit(links)
                    links &= links - 1
                    unite(parent, here + bit, there + step + bit)

    cdef void price(self, const uint32_t *state, Py_ssize_t vector, int parity) noexcept nogil:
        """Charge to each cluster its sites' fields, and their bonds that leave it."""
        cdef Grid *grid = &self.blocks.grid
        cdef int terms = self.blocks.terms, i, k, bit, limb
        cdef vu near[MAX_TERMS]
        cdef vu broken[MAX_TERMS]
        cdef vu cost, weight = splat(1), sites = self.unlike_sites(vector, parity)
        cdef int32_t costs[32][2][LANES]
        cdef const int32_t *weights = grid.weights
        cdef uint32_t bits
        cdef int32_t node
        broken_terms(grid, terms, state, vector, parity, broken)
        near[terms - 1] = splat(0)
        neighbours(grid, grid.axes, &self.unlike[0], vector, parity, near)
        weights += ((parity * grid.vectors + vector) * grid.bits
                    * self.blocks.limbs * terms * LANES)
        for bit in range(grid.bits):
            for limb in range(self.limbs):
                cost = splat(0)
                for k in range(terms):
                    if self.blocks.limbs:
                        weight = load(weights + ((bit * self.limbs + limb) * terms + k) * LANES)
                    cost = add_if(cost, ~near[k] & ~broken[k], splat(1U << bit), weight)
                    cost = add_if(cost, ~near[k] & broken[k], splat(1U << bit), splat(0) - weight)
                store(costs[bit][limb], cost)
        for i in range(LANES):
            bits = lane(sites, i)
            while bits:
                bit = lowest_bit(bits)
                bits &= bits - 1
                node = find(&self.parent[0],
                            32 * (parity * grid.words + grid.starts[vector] + i) + bit)
                for limb in range(self.limbs):
                    self.costs[node, limb] += costs[bit][limb][i]

    def flip(self, uint32_t[::1] state, const int64_t[:, ::1] rim):
        """Given all ranks' rim tables, flip the clusters that do not raise the energy."""
        cdef Grid *grid = &self.blocks.grid
        cdef int32_t *parent = &self.rim_parent[0]
        cdef Py_ssize_t i, limb, vector, word
        cdef int32_t node
        cdef int parity, bit
        cdef uint32_t bits
        cdef vu sites
        with nogil:
            for node in range(<int32_t>self.rim_parent.shape[0]):
                parent[node] = node
                self.rim_costs[node, 0] = self.rim_costs[node, 1] = 0
            for i in range(rim.shape[0]):
                unite(parent, rim[i, SITE], rim[i, DELEGATE])
            for i in range(rim.shape[0]):
                for limb in range(self.limbs):
                    self.rim_costs[find(parent, rim[i, SITE]), limb] += rim[i, COST + limb]
            for i in range(self.rim_nodes.shape[0]):
                node = find(&self.parent[0], self.rim_nodes[i])
                for limb in range(self.limbs):
                    self.costs[node, limb] = self.rim_costs[find(parent, self.rim_sites[i]), limb]
            for vector in range(grid.vectors):
                for parity in range(2):
                    sites = self.unlike_sites(vector, parity)
                    for i in range(LANES):
                        word, bits = parity * grid.words + grid.starts[vector] + i, lane(sites, i)
                        while bits:
                            bit = lowest_bit(bits)
                            bits &= bits - 1
                            node = find(&self.parent[0], 32 * word + bit)
                            state[word] ^= <uint32_t>self.costless(node) << bit

    cdef inline bint costless(self, int32_t root) noexcept nogil:
        if self.limbs == 1:
            return self.costs[root, 0] <= 0
        return self.costs[root, 0] + self.costs[root, 1] / <double>(1 << LIMB_BITS) <= 0
