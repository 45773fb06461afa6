"""Spins on any graph. A node's word holds 16 walkers' spins, and each has a lane for its sums."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from flips cimport any_gain, needed_gain
from lanes cimport (
    LANES, add_if, as_bits, as_float, iota, lanes_at_most, load, splat, store, to_float, vf, vu,
)
from streams cimport xoshiro


cdef enum:
    GROUP = 16  # walkers in a word
    PARTS = GROUP // LANES  # vectors that their sums take
    NOISES = 4096  # entries in the table of thresholds
    # Where the threshold of a flip comes from.
    EXACT = 0  # a uniform for every flip
    TABLE = 1  # a random stretch of a fixed table: three times faster, but only for searches
    DESCENT = 2  # none: only downhill flips are taken


cdef struct GraphView:
    Py_ssize_t nodes
    const int64_t *starts  # [node + 1]: where each node's edges begin
    const int32_t *near  # [edge]: its other end
    const int32_t *weights  # [edge, limb]: -2 J
    const int32_t *bases  # [node, (local field if all spins are up, own field), limb]
    float fine  # the unit of the low limb, as a share of the high limb's
    const float *noise  # the table of thresholds, at a half temperature of 1
    uint32_t *spins  # [node], of one group
    int32_t *fields  # [node, limb, walker]: the cached local fields, or NULL


cdef struct Draws:
    vu stream[PARTS][4]
    vf half_t[PARTS]  # half of each walker's temperature
    uint64_t place  # a linear congruential generator, for places in the table and for partners


cdef inline vu lane_bits(int part) noexcept nogil:
    return splat(1) << (iota() + splat(part * LANES))


cdef inline vu down_sign(uint32_t word, int part) noexcept nogil:
    return splat(word) << (splat(31 - part * LANES) - iota()) & splat(0x80000000U)


cdef inline void sum_fields(const GraphView *graph, const int limbs, Py_ssize_t node,
                            vu *fields) noexcept nogil:
    """A node's local fields, as [limb, part]."""
    cdef int64_t edge
    cdef int k
    for k in range(limbs * PARTS):
        fields[k] = splat(graph.bases[2 * node * limbs + k // PARTS])
    for edge in range(graph.starts[node], graph.starts[node + 1]):
        for k in range(limbs * PARTS):
            fields[k] = add_if(fields[k], splat(graph.spins[graph.near[edge]]),
                               lane_bits(k % PARTS),
                               splat(graph.weights[edge * limbs + k // PARTS]))


cdef inline void local_fields(const GraphView *graph, const int limbs, const bint cached,
                              Py_ssize_t node, vu *fields) noexcept nogil:
    cdef int k
    if not cached:
        sum_fields(graph, limbs, node, fields)
    for k in range(limbs * PARTS if cached else 0):
        fields[k] = load(graph.fields + node * limbs * GROUP + k * LANES)


cdef inline void flip_node(const GraphView *graph, const int limbs, const bint cached,
                           Py_ssize_t node, uint32_t flips) noexcept nogil:
    cdef uint32_t word = graph.spins[node] ^ flips
    cdef vu turns[PARTS]
    cdef int32_t *field
    cdef int64_t edge
    cdef int k
    graph.spins[node] = word
    if cached and flips:
        for k in range(PARTS):
            turns[k] = add_if(add_if(splat(0), splat(flips & word), lane_bits(k), splat(1)),
                              splat(flips & ~word), lane_bits(k), splat(0xFFFFFFFFU))
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            field = graph.fields + <Py_ssize_t>graph.near[edge] * limbs * GROUP
            for k in range(limbs * PARTS):
                store(field + k * LANES, load(field + k * LANES)
                      + turns[k % PARTS] * splat(graph.weights[edge * limbs + k // PARTS]))


cdef inline uint32_t accepted(const GraphView *graph, const int limbs, const int source,
                              Draws *draws, const vu *fields, uint32_t word) noexcept nogil:
    """The walkers that take a flip of spins `word` in these local fields."""
    cdef uint32_t flips = 0
    cdef vf gain, needed
    cdef int k
    draws.place = draws.place * 6364136223846793005ULL + 1442695040888963407ULL
    for k in range(PARTS):
        gain = to_float(fields[k])
        if limbs == 2:
            gain = gain + to_float(fields[PARTS + k]) * graph.fine
        if source == EXACT:
            needed = needed_gain(xoshiro(draws.stream[k]), draws.half_t[k])
        elif source == TABLE:
            needed = as_float(load(graph.noise + (draws.place >> 52) + k * LANES)) * draws.half_t[k]
        else:
            needed = any_gain()
        gain = as_float(as_bits(gain) ^ down_sign(~word, k))
        flips |= lanes_at_most(needed, gain) << k * LANES
    return flips


cdef inline void sweep_nodes(GraphView graph, const int limbs, const bint cached, const int source,
                             Draws draws, uint32_t mask, bint backwards) noexcept nogil:
    cdef vu fields[2 * PARTS]
    cdef Py_ssize_t node = graph.nodes - 1 if backwards else 0, step = -1 if backwards else 1
    for _ in range(graph.nodes):
        local_fields(&graph, limbs, cached, node, fields)
        flip_node(&graph, limbs, cached, node,
                  accepted(&graph, limbs, source, &draws, fields, graph.spins[node]) & mask)
        node += step


cdef inline void count_lanes(const uint32_t *words, Py_ssize_t count, int32_t *out) noexcept nogil:
    """For each of the 16 bits, how many of the words have it."""
    cdef Py_ssize_t i, k
    cdef vu total
    for k in range(PARTS):
        total = splat(0)
        for i in range(count):
            total = add_if(total, splat(words[i]), lane_bits(k), splat(1))
        store(out + k * LANES, total)
