"""A graph as rows of neighbours: making them, colouring them, and finding clusters of nodes."""
import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

from clusters cimport unite
from graph_nodes cimport GROUP
from lanes cimport lowest_bit

# A bond's share of a cluster's cost: to a like or an unlike spin outside it, or to one inside.
cdef double[4] SIGNS = [1, -1, 0, 0]


def adjacency(Py_ssize_t nodes, const int32_t[::1] first, const int32_t[::1] second,
              const double[::1] couplings):
    """Compressed rows: starts, neighbours and couplings. Repeats add up; zeros are dropped."""
    arrays = (np.zeros(nodes + 2, np.int64), np.empty(2 * len(first), np.int32),
              np.empty(2 * len(first)))
    cdef int64_t[::1] starts = arrays[0], seen = np.full(nodes, -1)
    cdef int32_t[::1] near = arrays[1]
    cdef double[::1] values = arrays[2]
    cdef int64_t edge, node, row, begin = 0, end, used = 0
    with nogil:
        for edge in range(first.shape[0]):
            starts[first[edge] + 2] += 1
            starts[second[edge] + 2] += 1
        for node in range(nodes):
            starts[node + 2] += starts[node + 1]
        for edge in range(2 * first.shape[0]):
            node = second[edge >> 1] if edge & 1 else first[edge >> 1]
            near[starts[node + 1]] = first[edge >> 1] + second[edge >> 1] - node
            values[starts[node + 1]] = couplings[edge >> 1]
            starts[node + 1] += 1
        for node in range(nodes):
            row = end = begin
            for edge in range(begin, starts[node + 1]):
                if seen[near[edge]] >= row:
                    values[seen[near[edge]]] += values[edge]
                else:
                    seen[near[edge]], near[end], values[end] = end, near[edge], values[edge]
                    end += 1
            for edge in range(row, end):
                near[used], values[used] = near[edge], values[edge]
                used += values[used] != 0
            begin, starts[node + 1] = starts[node + 1], used
    return arrays[0][:nodes + 1], arrays[1][:used], arrays[2][:used]


def colours(const int64_t[::1] starts, const int32_t[::1] near):
    """A greedy colouring, in which no neighbours are alike unless 63 colours run out."""
    found = np.full(starts.shape[0] - 1, 63, np.int64)
    cdef int64_t[::1] colour = found
    cdef unsigned long long taken
    cdef int64_t node, edge
    for node in range(colour.shape[0]):
        taken = 0
        for edge in range(starts[node], starts[node + 1]):
            taken |= 1ULL << colour[near[edge]]
        colour[node] = 0
        while colour[node] < 63 and taken >> colour[node] & 1:
            colour[node] += 1
    return found


def transcribe(const int64_t[::1] starts, const int32_t[::1] near, const double[::1] couplings,
               const double[::1] fields, uint32_t[::1] states, uint32_t[::1] unlike,
               Py_ssize_t largest, double weakest):
    """In each of 16 states, flip the clusters of `unlike` nodes that do not raise the energy.

    Only bonds stronger than `weakest` join a cluster, and none of over `largest` nodes is flipped.
    It overwrites `unlike`.
    """
    cdef int32_t[::1] queue = np.empty(states.shape[0] + 1, np.int32)
    cdef Py_ssize_t seed, head, tail, node, other
    cdef uint32_t bit, inside = 1 << GROUP, fresh
    cdef int64_t edge
    cdef double cost
    with nogil:
        for seed in range(states.shape[0]):
            while unlike[seed] & (inside - 1):
                bit = 1U << lowest_bit(unlike[seed])
                unlike[seed] ^= bit | inside
                queue[0], head, tail, cost = seed, 0, 1, 0
                while head < tail:
                    node, head = queue[head], head + 1
                    for edge in range(starts[node], starts[node + 1]):
                        other = queue[tail] = near[edge]
                        fresh = ((unlike[other] & bit) != 0) & (fabs(couplings[edge]) > weakest)
                        unlike[other] ^= -fresh & (bit | inside)
                        tail += fresh
                for head in range(tail if tail <= largest else 0):
                    node = queue[head]
                    cost += -fields[node] if states[node] & bit else fields[node]
                    for edge in range(starts[node], starts[node + 1]):
                        other = near[edge]
                        fresh = (states[node] ^ states[other]) & bit != 0
                        cost += couplings[edge] * SIGNS[2 * (unlike[other] >> GROUP) + fresh]
                bit = bit if cost <= 0 and tail <= largest else 0
                for head in range(tail):
                    states[queue[head]] ^= bit
                    unlike[queue[head]] ^= inside


def components(const int64_t[::1] starts, const int32_t[::1] near, const uint32_t[::1] kinds):
    """Each node's number among the connected sets of nodes of one kind, counted from 0."""
    found = np.arange(kinds.shape[0], dtype=np.int32)
    cdef int32_t[::1] parent = found
    cdef int32_t node, count = 0
    cdef int64_t edge
    for node in range(kinds.shape[0]):
        for edge in range(starts[node], starts[node + 1]):
            if near[edge] < node and kinds[near[edge]] == kinds[node]:
                unite(&parent[0], node, near[edge])
    for node in range(kinds.shape[0]):  # a parent always comes before its child
        if parent[node] == node:
            parent[node], count = count, count + 1
        else:
            parent[node] = parent[parent[node]]
    return found
