"""Finding clusters: by union-find, or by a flood fill of 32 bits in every lane at once."""
from libc.stdint cimport int32_t, uint32_t

from lanes cimport load, store, vu


cdef inline int32_t find(int32_t *parent, int32_t node) noexcept nogil:
    """The root of a node's cluster, which is its lowest node. A root is its own parent."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


cdef inline void unite(int32_t *parent, int32_t a, int32_t b) noexcept nogil:
    """Join two nodes' clusters. A parent never comes after its child."""
    a, b = find(parent, a), find(parent, b)
    parent[max(a, b)] = min(a, b)


cdef inline vu flood_step(uint32_t *cluster, vu touched, vu allowed) noexcept nogil:
    """Add to one vector of a cluster the `allowed` sites that it has `touched`; return those."""
    cdef vu old = load(cluster), added = touched & allowed & ~old
    store(cluster, old | added)
    return added
