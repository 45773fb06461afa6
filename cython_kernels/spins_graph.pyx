"""Walkers of a graph, in groups of 16 that share a word at each node."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from graph_nodes cimport (
    GROUP, PARTS, GraphView, count_lanes, flip_node, lane_bits, local_fields, sum_fields,
)
from lanes cimport LANES, Totals, add_if, add_totals, clear_totals, splat, total_of, vu

from .spins cimport BROKEN, DOWN, SpinWalkers

group_size = GROUP


cdef inline void sum_energies(GraphView graph, const int limbs, const bint cached,
                              Totals *totals) noexcept nogil:
    """For [limb, part], twice the energy, plus 2^31 a node to keep the terms positive."""
    cdef vu fields[2 * PARTS]
    cdef vu term
    cdef Py_ssize_t node, k
    for k in range(limbs * PARTS):
        clear_totals(&totals[k])
    for node in range(graph.nodes):
        local_fields(&graph, limbs, cached, node, fields)
        for k in range(limbs * PARTS):
            term = fields[k] + splat(graph.bases[(2 * node + 1) * limbs + k // PARTS])
            add_totals(&totals[k], add_if(splat(0x80000000U) - term, splat(graph.spins[node]),
                                          lane_bits(k % PARTS), term + term))


def lane_counts(const uint32_t[::1] words):
    """For each of the 16 bits, how many of the words have it."""
    counts = np.zeros(GROUP, np.int32)
    cdef int32_t[::1] out = counts
    if words.shape[0]:
        count_lanes(&words[0], words.shape[0], &out[0])
    return counts


cdef inline Py_ssize_t first_slot(SpinWalkers walkers, Py_ssize_t group) noexcept nogil:
    """The first slot that may hold a walker of this group. With one rung, none is ever swapped."""
    return group * GROUP if walkers.rungs == 1 else 0


cdef inline Py_ssize_t end_slot(SpinWalkers walkers, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t slots = walkers.replicas * walkers.rungs
    return min(slots, (group + 1) * GROUP) if walkers.rungs == 1 else slots


cdef class Groups(SpinWalkers):
    """Walker w is bit w % 16 of group w // 16. A swap exchanges labels, never spins."""

    def attach(self, const int64_t[::1] starts, const int32_t[::1] near,
               const int32_t[::1] weights, const int32_t[::1] bases, words, stashed, fields,
               first_group):
        """Take the arrays that the kernels work on. `stashed` and `fields` may be None."""
        self.arrays = starts, near, weights, bases
        self.graph = GraphView(words.shape[1], &starts[0], NULL, NULL, &bases[0], self.fine, NULL,
                               NULL, NULL)
        if near.shape[0]:
            self.graph.near, self.graph.weights = &near[0], &weights[0]
        self.words, self.stashed, self.fields = words, stashed, fields
        self.first_group = first_group
        walkers = np.arange(self.replicas * self.rungs, dtype=np.int32)
        self.walker_at = walkers.reshape(self.replicas, self.rungs)
        self.best, self.lowest = np.zeros(words.shape, np.uint8), np.full(len(words), np.inf)
        self.update_fields()

    cdef GraphView view_of(self, Py_ssize_t group) noexcept nogil:
        cdef GraphView graph = self.graph
        graph.spins = &self.words[group, 0]
        graph.fields = NULL if self.fields is None else &self.fields[group, 0]
        return graph

    def update_fields(self):
        """Recompute any cached local fields, after a change to `words`."""
        cdef Py_ssize_t group, node
        cdef GraphView graph
        for group in range(0 if self.fields is None else self.words.shape[0]):
            graph = self.view_of(group)
            for node in range(graph.nodes):
                if self.limbs == 1:
                    sum_fields(&graph, 1, node, <vu *>(graph.fields + node * GROUP))
                else:
                    sum_fields(&graph, 2, node, <vu *>(graph.fields + 2 * node * GROUP))

    cdef int update_energies(self) except -1 nogil:
        cdef Totals totals[2 * PARTS]
        cdef Py_ssize_t group, slot, walker, k, slots = self.replicas * self.rungs
        cdef const int32_t *walker_at = &self.walker_at[0, 0]
        cdef const double *energy = &self.energy[0, 0, 0]
        cdef int64_t *counts = &self.counts[0, 0, 0, 0]
        cdef GraphView graph
        for group in range(self.words.shape[0]):
            graph = self.view_of(group)
            if self.limbs == 1 and graph.fields == NULL:
                sum_energies(graph, 1, False, totals)
            else:
                sum_energies(graph, self.limbs, graph.fields != NULL, totals)
            for slot in range(first_slot(self, group), end_slot(self, group)):
                if walker_at[slot] // GROUP == group:
                    walker = walker_at[slot] % GROUP
                    for k in range(self.limbs):
                        counts[slot * (DOWN + 1) + BROKEN + k] = (
                            total_of(&totals[k * PARTS + walker // LANES], walker % LANES)
                            - (graph.nodes << 31))
        self.set_energies()
        for slot in range(slots):
            if energy[slot] < self.lowest[walker_at[slot] // GROUP]:
                self.keep_best(walker_at[slot], energy[slot])
        return 0

    cdef void keep_best(self, uint32_t walker, double energy) noexcept nogil:
        cdef const uint32_t *words = &self.words[walker // GROUP, 0]
        cdef uint8_t *best = &self.best[walker // GROUP, 0]
        cdef Py_ssize_t node
        self.lowest[walker // GROUP] = energy
        for node in range(self.graph.nodes):
            best[node] = words[node] >> walker % GROUP & 1

    cdef int count_down(self) except -1 nogil:
        cdef int32_t down[GROUP]
        cdef const int32_t *walker_at = &self.walker_at[0, 0]
        cdef int64_t *counts = &self.counts[0, 0, 0, 0]
        cdef Py_ssize_t group, slot
        for group in range(self.words.shape[0]):
            count_lanes(&self.words[group, 0], self.graph.nodes, down)
            for slot in range(first_slot(self, group), end_slot(self, group)):
                if walker_at[slot] // GROUP == group:
                    counts[slot * (DOWN + 1) + DOWN] = down[walker_at[slot] % GROUP]
        return 0

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef int32_t *at = &self.walker_at[0, 0]
        cdef Py_ssize_t slot
        for slot in range(self.replicas * self.rungs):
            if swapped[slot]:
                at[slot], at[slot + 1] = at[slot + 1], at[slot]
        return 0

    cdef int stash(self) except -1 nogil:
        if self.stashed is None:
            return SpinWalkers.stash(self)
        memcpy(&self.stashed[0, 0], &self.words[0, 0], self.words.shape[0] * self.words.strides[0])
        return 0

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        cdef Py_ssize_t rung, node, group
        cdef GraphView graph
        if self.stashed is None:
            return SpinWalkers.unstash(self, replica)
        for rung in range(self.rungs):
            group = self.walker_at[replica, rung] // GROUP
            graph = self.view_of(group)
            for node in range(graph.nodes):
                flip_node(&graph, self.limbs, graph.fields != NULL, node,
                          (graph.spins[node] ^ self.stashed[group, node])
                          & 1U << self.walker_at[replica, rung] % GROUP)
        return 0
