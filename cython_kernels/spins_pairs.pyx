"""Each engine's operations on the difference of two replicas, for overlaps and cluster moves."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from blocks cimport Grid, neighbours
from clusters cimport flood_step
from flips cimport MAX_AXES, MAX_TERMS
from graph_nodes cimport GROUP, PARTS, GraphView, count_lanes, lane_bits
from lanes cimport (
    LANES, Totals, add_bytes, add_if, add_totals, any_bit, byte_counts, clear_totals, grand_total,
    iota, lane, load, splat, store, vectors_for, vu,
)
from streams cimport Key, philox

from .mailbox cimport SharedMailbox
from .spins cimport UNLIKE, UNLIKE_LINKS, WAVES, ReplicaPairs
from .spins_ensemble cimport Counter, Ensemble, Position, push, read_counts, reset
from .spins_graph cimport Groups
from .spins_torus cimport Blocks, RankSum


cdef inline void exclusive_or(uint32_t *out, const uint32_t *a, const uint32_t *b,
                              Py_ssize_t words) noexcept nogil:
    cdef Py_ssize_t word
    for word in range(words):
        out[word] = a[word] ^ b[word]


cdef class TorusPairs(ReplicaPairs):
    """A batch is one pair. `anywhere(flag)` asks all the ranks that hold blocks of one walker."""
    cdef Blocks walkers
    cdef public RankSum rank_sum  # of `counts`, or None on one rank
    cdef Py_ssize_t replica, rung  # of the even partner in the present batch
    cdef uint32_t[::1] unlike, cluster
    cdef const int32_t[:, ::1] word_planes  # [word, axis]: its row's planes and chunk's first
    cdef uint32_t[:, ::1] planes  # [axis, plane]; a chunk's even planes come before its odd ones
    cdef const int64_t[::1] wave_axes, shape, origin, size
    cdef uint32_t[:, ::1] partners  # [walker held here, word]: a partner held elsewhere
    cdef const int64_t[:, ::1] homes  # [walker, (rank, row there)] of the same block
    cdef SharedMailbox mailbox
    cdef object anywhere, fetch

    def __init__(self, Blocks walkers not None, block, links, wave_axes, waves, anywhere):
        super().__init__(walkers, walkers.replicas // 2 * walkers.rungs, links, waves)
        self.walkers, self.wave_axes, self.anywhere = walkers, wave_axes, anywhere
        self.unlike, self.cluster = np.zeros((2, 2 * block.words), np.uint32)
        self.word_planes, self.partners = block.word_planes(), None
        self.planes = np.zeros((walkers.grid.axes, waves.shape[2]), np.uint32)
        self.shape, self.origin, self.size = np.array([block.shape, block.origin, block.size])

    def connect(self, partners, homes, mailbox, fetch):
        """Let partners be on different ranks. A mailbox fills `partners`, or else `fetch()`."""
        self.partners, self.homes, self.mailbox, self.fetch = partners, homes, mailbox, fetch

    cdef inline uint32_t *held(self, Py_ssize_t replica, Py_ssize_t rung) noexcept nogil:
        """A walker's block, or NULL if it is held elsewhere."""
        cdef Py_ssize_t i = self.walkers.walker_at[replica, rung] - self.walkers.first
        return &self.walkers.spins[i, 0] if 0 <= i < self.walkers.count else NULL

    cdef int prepare(self) except -1 nogil:
        cdef Py_ssize_t i, replica, rung, partner, size = self.walkers.spins.strides[0]
        cdef const void *mine = &self.walkers.spins[0, 0] if self.walkers.count else &self.unlike[0]
        if self.partners is None:
            return 0
        if self.mailbox is None:
            with gil:
                self.fetch()
            return 0
        self.mailbox.post(mine, self.walkers.count * size)
        for i in range(self.walkers.count):
            replica = self.walkers.slot_of[self.walkers.first + i, 0] ^ 1
            rung = self.walkers.slot_of[self.walkers.first + i, 1]
            if replica < self.walkers.replicas and self.held(replica, rung) == NULL:
                partner = self.walkers.walker_at[replica, rung]
                memcpy(&self.partners[i, 0],
                       <const char *>self.mailbox.read(self.homes[partner, 0])
                       + self.homes[partner, 1] * size, size)
        return 0

    cdef int compare(self, Py_ssize_t batch) except -1 nogil:
        self.replica, self.rung = batch // self.walkers.rungs * 2, batch % self.walkers.rungs
        cdef Py_ssize_t side = self.replica + (self.held(self.replica, self.rung) == NULL)
        cdef const uint32_t *block = self.held(side, self.rung)
        cdef const uint32_t *other = self.held(side ^ 1, self.rung)
        if block == NULL:
            return 0
        if other == NULL:
            other = &self.partners[self.walkers.walker_at[side, self.rung] - self.walkers.first, 0]
        exclusive_or(&self.unlike[0], block, other, self.unlike.shape[0])
        return 1

    cdef int count_difference(self) except -1 nogil:
        if self.held(self.replica, self.rung) == NULL:
            return 0  # the ranks of the even partner count
        cdef int64_t *counts = &self.counts[self.replica // 2, self.rung, 0, 0]
        cdef Grid grid = self.walkers.grid
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef vu near[MAX_TERMS]
        cdef vu sites, mask, ones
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
                ones = splat(0)
                for a in range(grid.axes):
                    ones = ones + byte_counts((sites ^ near[2 * a]) & mask)
                add_totals(&links, add_bytes(ones))
                self.count_planes(sites & mask, vector, parity)
        counts[UNLIKE_LINKS] = grand_total(&links)
        for plane in range(self.planes.shape[1]):
            counts[UNLIKE] += self.planes[0, plane]
        for k in range(2 * self.wave_axes.shape[0]):
            for plane in range(self.planes.shape[1]):
                counts[WAVES + k] += (<int64_t>self.planes[self.wave_axes[k >> 1], plane]
                                      * self.waves[k >> 1, k & 1, plane])
        return 0

    cdef inline void count_planes(self, vu sites, Py_ssize_t vector, int parity) noexcept nogil:
        """Add each of a vector's marked sites to its plane along every axis."""
        cdef vu counts = add_bytes(byte_counts(sites))
        cdef const int32_t *planes
        cdef uint32_t *chunk
        cdef int i, a, part
        for i in range(LANES):
            if lane(sites, i):
                planes = &self.word_planes[self.walkers.grid.starts[vector] + i, 0]
                for a in range(1, self.walkers.grid.axes):
                    self.planes[a, planes[a]] += lane(counts, i)
                chunk = &self.planes[0, planes[0]]
                chunk += 32 * ((self.walkers.grid.places[vector * LANES + i] ^ parity) & 1)
                for part in range(vectors_for(self.walkers.grid.bits)):
                    store(chunk + part * LANES,
                          add_if(load(chunk + part * LANES), splat(lane(sites, i) >> part * LANES),
                                 splat(1) << iota(), splat(1)))

    cdef int finish_counts(self) except -1 nogil:
        return 0 if self.rank_sum is None else self.rank_sum.run()

    cdef int seed_cluster(self, Key key) except -1 nogil:
        cdef vu words[MAX_AXES]
        cdef int64_t x, parity = 0, word = 0, bit = 0
        cdef bint here = True
        cdef int a
        memset(&self.cluster[0], 0, 4 * self.cluster.shape[0])
        philox(key, splat(0), splat(self.replica * self.walkers.rungs + self.rung), words)
        for a in range(self.walkers.grid.axes):
            x = lane(words[a], 0) % self.shape[a]
            parity ^= x & 1
            x -= self.origin[a]
            here &= 0 <= x < self.size[a]
            if a == 0:
                bit, x = x % 64 // 2, x // 64
            word += (x + 1) * self.walkers.grid.strides[a]
        if here:
            word += parity * self.walkers.grid.words
            self.cluster[word] = self.unlike[word] & (1U << bit)
        for a in range(2):
            self.walkers.halo.refresh(&self.cluster[0], a)
        return 0

    cdef int grow_cluster(self) except -1 nogil:
        cdef Grid grid = self.walkers.grid
        cdef uint32_t *cluster = &self.cluster[0]
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef vu near[MAX_TERMS]
        cdef vu touched, mask, grown = splat(0)
        cdef Py_ssize_t vector, word
        cdef int parity, k
        for parity in range(2):
            for vector in range(grid.vectors):
                word = parity * grid.words + grid.starts[vector]
                neighbours(&grid, grid.axes, cluster, vector, parity, near)
                touched = near[0]
                for k in range(1, 2 * grid.axes):
                    touched = touched | near[k]
                mask = load(grid.masks + (parity * grid.vectors + vector) * LANES)
                grown = grown | flood_step(cluster + word, touched, load(unlike + word) & mask)
            self.walkers.halo.refresh(cluster, parity)
        if self.walkers.halo.remote:
            with gil:
                return self.anywhere(any_bit(grown))
        return any_bit(grown)

    cdef int flip_cluster(self) except -1 nogil:
        cdef uint32_t *block
        cdef Py_ssize_t replica
        for replica in range(self.replica, self.replica + 2):
            block = self.held(replica, self.rung)
            if block != NULL:
                exclusive_or(block, block, &self.cluster[0], self.cluster.shape[0])
        return 0


cdef class EnsemblePairs(ReplicaPairs):
    """A batch is all the pairs in one vector. Each wave is constant on planes of equal size."""
    cdef Ensemble walkers
    cdef Position at  # of the even partners in the present batch
    cdef const int32_t[:, ::1] plane_sites  # [wave vector, LANES times a site], plane after plane
    cdef uint32_t[::1] unlike, cluster  # [site, lane]
    cdef bint backwards  # passes over the sites go to and fro

    def __init__(self, Ensemble walkers not None, links, waves, plane_sites):
        batches = walkers.spins.shape[0] * (walkers.replicas // 2) * walkers.spins.shape[2]
        super().__init__(walkers, batches, links, waves)
        self.walkers, self.plane_sites = walkers, plane_sites
        self.unlike, self.cluster = np.zeros((2, walkers.spins.shape[3] * LANES), np.uint32)

    cdef inline uint32_t *partner(self, int side) noexcept nogil:
        return &self.walkers.spins[self.at.tile, self.at.replica + side, self.at.vector, 0, 0]

    cdef int compare(self, Py_ssize_t batch) except -1 nogil:
        cdef Py_ssize_t vectors = self.walkers.spins.shape[2], pairs = self.walkers.replicas // 2
        self.at = Position(batch // vectors // pairs, batch // vectors % pairs * 2, batch % vectors)
        exclusive_or(&self.unlike[0], self.partner(0), self.partner(1), self.unlike.shape[0])
        return 1

    cdef int count_difference(self) except -1 nogil:
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef const int32_t *near = &self.walkers.neighbours[0, 0]
        cdef int64_t *out = &self.counts[self.at.replica // 2, 0, 0, 0]
        cdef Py_ssize_t site, k, plane, i, n = self.walkers.samples
        cdef Py_ssize_t sites = self.walkers.spins.shape[3], side = self.waves.shape[2]
        cdef Py_ssize_t stride = self.counts.strides[1] // 8
        cdef int32_t counts[32 * LANES]
        cdef int64_t sums[3][32 * LANES]
        cdef int32_t cosine, sine
        cdef int axes = self.walkers.terms // 2, bits = self.walkers.bits
        cdef Counter counter
        reset(&counter)
        for site in range(sites):
            for k in range(axes):
                push(&counter,
                     load(unlike + site * LANES) ^ load(unlike + near[2 * (site * axes + k)]))
        self.walkers.scatter_counts(&counter, self.at, out + UNLIKE_LINKS * n, stride)
        for k in range(self.waves.shape[0]):
            memset(sums, 0, sizeof(sums))
            for plane in range(side):
                near = &self.plane_sites[k, plane * (sites // side)]
                for site in range(sites // side):
                    push(&counter, load(unlike + near[site]))
                read_counts(&counter, bits, counts)
                cosine, sine = self.waves[k, 0, plane], self.waves[k, 1, plane]
                for i in range(bits * LANES):
                    sums[0][i] += <int64_t>counts[i] * cosine
                    sums[1][i] += <int64_t>counts[i] * sine
                    sums[2][i] += counts[i]
            self.walkers.scatter(sums[0], self.at, out + (WAVES + 2 * k) * n, stride)
            self.walkers.scatter(sums[1], self.at, out + (WAVES + 2 * k + 1) * n, stride)
        self.walkers.scatter(sums[2], self.at, out + UNLIKE * n, stride)
        return 0

    cdef int seed_cluster(self, Key key) except -1 nogil:
        cdef Py_ssize_t i, word, lanes = self.walkers.pack * self.walkers.rungs
        cdef vu words[4]
        self.walkers.draw(key, self.at, words)
        memset(&self.cluster[0], 0, 4 * self.cluster.shape[0])
        for i in range(min(<Py_ssize_t>LANES, lanes - self.at.vector * LANES)):
            word = lane(words[0], i) % self.walkers.spins.shape[3] * LANES + i
            self.cluster[word] = self.unlike[word]
        self.backwards = False
        return 0

    cdef int grow_cluster(self) except -1 nogil:
        cdef const int32_t *near = &self.walkers.neighbours[0, 0]
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef uint32_t *cluster = &self.cluster[0]
        cdef Py_ssize_t k, sites = self.walkers.spins.shape[3], bonds = self.walkers.terms & ~1
        cdef Py_ssize_t site = sites - 1 if self.backwards else 0, step = 1 - 2 * self.backwards
        cdef vu touched, grown = splat(0)
        for _ in range(sites):
            touched = splat(0)
            for k in range(bonds):
                touched = touched | load(cluster + near[site * bonds + k])
            grown = grown | flood_step(cluster + site * LANES, touched, load(unlike + site * LANES))
            site += step
        self.backwards = not self.backwards
        return any_bit(grown)

    cdef int flip_cluster(self) except -1 nogil:
        cdef int side
        for side in range(2):
            exclusive_or(self.partner(side), self.partner(side), &self.cluster[0],
                         self.cluster.shape[0])
        return 0


cdef class GraphPairs(ReplicaPairs):
    """A batch is up to 16 pairs, each in a bit of `unlike`. It makes no clusters."""
    cdef Groups walkers
    cdef Py_ssize_t first, count  # the pairs of the present batch
    cdef uint32_t[::1] unlike  # [node]

    def __init__(self, Groups walkers not None, links):
        batches = (walkers.replicas // 2 * walkers.rungs + GROUP - 1) // GROUP
        super().__init__(walkers, batches, links, np.zeros((0, 2, 0), np.int32))
        self.walkers, self.unlike = walkers, np.zeros(walkers.graph.nodes, np.uint32)

    cdef int compare(self, Py_ssize_t batch) except -1 nogil:
        cdef const int32_t *walker_at = &self.walkers.walker_at[0, 0]
        cdef uint32_t *unlike = &self.unlike[0]
        cdef Py_ssize_t slot, node, nodes = self.unlike.shape[0], rungs = self.walkers.rungs
        cdef const uint32_t *a
        cdef const uint32_t *b
        cdef uint32_t i, j
        cdef int pair
        self.first = batch * GROUP
        self.count = min(<Py_ssize_t>GROUP, self.walkers.replicas // 2 * rungs - self.first)
        memset(unlike, 0, 4 * nodes)
        for pair in range(self.count):
            slot = (self.first + pair) // rungs * rungs + self.first + pair
            i, j = walker_at[slot], walker_at[slot + rungs]
            a, b = &self.walkers.words[i // GROUP, 0], &self.walkers.words[j // GROUP, 0]
            for node in range(nodes):
                unlike[node] |= ((a[node] >> i % GROUP ^ b[node] >> j % GROUP) & 1) << pair
        return 1

    cdef int count_difference(self) except -1 nogil:
        cdef GraphView graph = self.walkers.graph
        cdef const uint32_t *unlike = &self.unlike[0]
        cdef int64_t *counts = &self.counts[0, 0, 0, 0] + self.first * WAVES
        cdef Py_ssize_t pair, node, k
        cdef int32_t sites[GROUP]
        cdef vu links[PARTS]
        cdef int64_t edge
        memset(links, 0, sizeof(links))
        count_lanes(unlike, graph.nodes, sites)
        for node in range(graph.nodes):
            for edge in range(graph.starts[node], graph.starts[node + 1]):
                for k in range(PARTS):
                    links[k] = add_if(links[k], splat(unlike[node] & ~unlike[graph.near[edge]]),
                                      lane_bits(k), splat(1))
        for pair in range(self.count):
            counts[pair * WAVES + UNLIKE] = sites[pair]
            counts[pair * WAVES + UNLIKE_LINKS] = lane(links[pair // LANES], pair % LANES)
        return 0
