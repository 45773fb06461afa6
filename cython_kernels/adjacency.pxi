# A graph as rows of neighbours.
import numpy as np

from libc.stdint cimport int32_t, int64_t


def adjacency(Py_ssize_t nodes, const int32_t[::1] first, const int32_t[::1] second,
              const double[::1] couplings):
    """Each node's start, then all neighbours and couplings. Repeats add up, and zeros go."""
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
