# Clusters of a graph's nodes, for merging and recombining states.
import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

from lanes cimport lowest_bit


def transcribe(const int64_t[::1] starts, const int32_t[::1] near, const double[::1] couplings,
               const double[::1] fields, uint32_t[::1] states, uint32_t[::1] unlike,
               Py_ssize_t largest, double glue):
    """In each of 16 states, flip the clusters of `unlike` nodes that do not raise the energy.

    Only bonds stronger than `glue` join a cluster, and one of more than `largest` nodes stays.
    Uses up `unlike`.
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
                        fresh = ((unlike[other] & bit) != 0) & (fabs(couplings[edge]) > glue)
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


# A bond's share of a cluster's cost: to a like or an unlike spin outside it, or to one inside.
cdef double[4] SIGNS = [1, -1, 0, 0]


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
