"""One rank's block of a lattice, with sites in bits and lanes. See engines/block_layout.py."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from flips cimport (
    MAX_AXES, MAX_TERMS, Thresholds, any_gain, real_flips, shared_real_flips, unit_descents,
    unit_flips,
)
from lanes cimport LANES, load, pick, splat, store, vu, xor3
from streams cimport Key, philox


cdef struct Grid:
    int axes
    int bits  # that are in use in a word
    uint32_t padding  # as in `SpinWalkers`
    Py_ssize_t words  # of one parity, the halo included
    Py_ssize_t vectors
    Py_ssize_t strides[MAX_AXES]
    const int64_t *starts  # [vector]: its first word
    const uint32_t *places  # [vector, lane]: twice the word's global number, plus its row's parity
    const uint32_t *masks  # [parity, vector, lane]: the bits that are sites of this block
    const uint32_t *signs  # [parity, vector, term, lane]
    const int32_t *weights  # [parity, vector, bit, limb, term, lane]


cdef struct Pass:
    # Sites of one parity, no two of them neighbours.
    int parity
    Py_ssize_t count
    const int32_t *vectors
    const uint32_t *masks  # [count, lane]


cdef inline void neighbours(const Grid *grid, const int axes, const uint32_t *block,
                            Py_ssize_t vector, int parity, vu *out) noexcept nogil:
    """The forward and backward neighbours of a vector's sites along each axis."""
    cdef const uint32_t *other = block + (1 - parity) * grid.words + grid.starts[vector]
    cdef vu odd = splat(0) - ((load(grid.places + vector * LANES) ^ splat(parity)) & splat(1))
    cdef vu same = load(other)
    cdef int a
    out[0] = pick(odd, (same >> 1) | (load(other + grid.strides[0]) << 31), same)
    out[1] = pick(odd, same, (same << 1) | (load(other - grid.strides[0]) >> 31))
    for a in range(1, axes):
        out[2 * a] = load(other + grid.strides[a])
        out[2 * a + 1] = load(other - grid.strides[a])


cdef inline vu broken_terms(const Grid *grid, const int terms, const uint32_t *block,
                            Py_ssize_t vector, int parity, vu *broken) noexcept nogil:
    """Mark the terms that raise the energy; return the spins."""
    cdef const uint32_t *signs = grid.signs + (parity * grid.vectors + vector) * terms * LANES
    cdef vu spins = load(block + parity * grid.words + grid.starts[vector])
    cdef int k
    neighbours(grid, terms // 2, block, vector, parity, broken)
    if terms & 1:
        broken[terms - 1] = spins & splat(grid.padding)
    for k in range(terms):
        broken[k] = xor3(broken[k], spins, load(signs + k * LANES))
    return spins


cdef struct Acceptance:
    Thresholds limits  # for +-J bonds
    float half_t  # for real coefficients


cdef inline void begin_stream(const uint32_t *streams, Py_ssize_t vector, Key key, vu place,
                              uint32_t walker, vu *stream) noexcept nogil:
    """Take up a vector's kept stream or, if there are no `streams`, seed a new one."""
    cdef Py_ssize_t k
    if streams == NULL:
        philox(key, place, splat(walker), stream)
    else:
        for k in range(4):
            stream[k] = load(streams + (4 * vector + k) * LANES)


cdef inline void update_pass(Grid grid, const int terms, const int limbs, Pass sites,
                             uint32_t *block, const Acceptance *rule, uint32_t *streams,
                             Key key, uint32_t walker) noexcept nogil:
    """Try to flip each site, drawing from `streams` if given. With no `rule`, go only downhill."""
    cdef vu broken[MAX_TERMS]
    cdef vu stream[4]
    cdef vu spins, mask, place, flips
    cdef const int32_t *weights
    cdef Py_ssize_t i, vector, k, row = grid.bits * limbs * terms * LANES
    for i in range(sites.count):
        vector = sites.vectors[i]
        place = load(grid.places + vector * LANES)
        if rule != NULL and not limbs:  # here the compiler keeps more of it in registers
            begin_stream(streams, vector, key, place, walker, stream)
        spins = broken_terms(&grid, terms, block, vector, sites.parity, broken)
        weights = grid.weights + (sites.parity * grid.vectors + vector) * row
        mask = load(sites.masks + i * LANES)
        if rule == NULL:
            flips = (shared_real_flips(broken, terms, limbs, grid.bits, weights, True, any_gain())
                     if limbs else unit_descents(broken, terms))
        else:
            if limbs:
                begin_stream(streams, vector, key, place, walker, stream)
                flips = real_flips(broken, terms, limbs, grid.bits, weights, mask, stream,
                                   rule.half_t)
            else:
                flips = unit_flips(broken, terms, mask, &rule.limits, stream, key, place,
                                   splat(walker))
            if streams != NULL:
                for k in range(4):
                    store(streams + (4 * vector + k) * LANES, stream[k])
        store(block + sites.parity * grid.words + grid.starts[vector], spins ^ (flips & mask))
