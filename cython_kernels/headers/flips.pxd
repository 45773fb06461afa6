"""The Metropolis rule on words of 32 spins, given which of each spin's terms are broken.

A term is a bond or a field, and is broken if it raises the energy. The size of a real coefficient
is an integer in one or two 32-bit parts, its limbs. +-J bonds need no limbs, only their signs.

A flip is accepted with probability 15/16 min(1, exp(-beta dE)). Without that factor a sweep in
a fixed order is not ergodic on small lattices, on replicas or at high temperature.
"""
from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t, uint64_t

from arithmetic cimport exp, minus_log
from lanes cimport (
    LANES, add_if, any_bit, as_bits, as_float, borrow, load, lowest_bit, majority, or_lanes, pick,
    prefetch, set_if_at_most, set_if_below, sign_mask, splat, to_float, vf, vu, xor3,
)
from streams cimport PART, Key, philox, xoshiro


cdef enum:
    LIMB_BITS = 26  # a second limb holds this many more bits of a coefficient
    MAX_AXES = 4
    MAX_TERMS = 2 * MAX_AXES + 1  # of a site: bond 2a runs forward and 2a + 1 back; the field
    MAX_CLASSES = 7
    PLANES = 7
    DRAWS = PLANES + 2  # that `unit_flips` takes from its stream
    # A flip is not tried if this many random bits are all set. It is a power of 2, up to PLANES.
    IDLE_BITS = 4


cdef inline double tried_share() noexcept nogil:
    """The factor 15/16."""
    return 1 - 1.0 / (1 << IDLE_BITS)


cdef inline double acceptance(double beta, double cost) noexcept nogil:
    return tried_share() * exp(-cost * beta if cost > 0 else 0)


cdef inline int classes_of(const int terms) noexcept nogil:
    """For +-J bonds: how many classes of flips there are that do not lower the energy."""
    return terms if terms & 1 else terms // 2


cdef inline void classify(const vu *broken, const int terms, vu *costs) noexcept nogil:
    """For +-J bonds: costs[k] marks the spins whose flip is in class k, or a dearer one.

    With no field, a flip in class k costs 4 (k + 1) J. An odd number of terms means one spare
    term, no larger than a bond: it splits each class in two, and adds a class for flips that the
    bonds are indifferent to. The spare term is supported on at most three axes.
    """
    cdef vu ones = broken[0] ^ broken[1], twos = broken[0] & broken[1], fours = splat(0), carry
    cdef vu at_most[MAX_AXES]
    cdef int a, axes = terms // 2
    for a in range(1, axes):
        carry = majority(ones, broken[2 * a], broken[2 * a + 1])
        ones = xor3(ones, broken[2 * a], broken[2 * a + 1])
        fours = fours | (twos & carry)
        twos = twos ^ carry
    at_most[0] = ~(fours | twos | ones)
    at_most[1] = ~(fours | twos)
    at_most[2] = ~(fours | (twos & ones))
    at_most[3] = ~fours
    for a in range(axes):
        if terms & 1:
            costs[2 * a + 1] = at_most[axes - 1 - a]
            costs[2 * a] = pick(broken[terms - 1], at_most[axes - 1 - a], at_most[axes - a])
        else:
            costs[a] = at_most[axes - 1 - a]
    if terms & 1:
        costs[terms - 1] = at_most[0] & ~broken[terms - 1]


cdef inline vu unit_descents(const vu *broken, const int terms) noexcept nogil:
    """For +-J bonds: the spins whose flip lowers the energy."""
    cdef vu kept[MAX_TERMS]
    cdef vu costs[MAX_CLASSES]
    cdef int k
    if terms & 1:
        classify(broken, terms, costs)
        return ~costs[0]
    for k in range(terms):
        kept[k] = ~broken[k]
    classify(kept, terms, costs)
    return costs[0]


cdef struct Thresholds:
    # Each class's acceptance as a binary fraction: PLANES bits, as masks, then 32 more.
    uint32_t planes[PLANES][MAX_CLASSES]
    uint32_t rest[MAX_CLASSES]  # less that of the class before


cdef inline void set_thresholds(Thresholds *out, double beta, const double *costs,
                                int terms) noexcept nogil:
    cdef uint64_t fraction, before = 0
    cdef int k, j
    for k in range(classes_of(terms)):
        fraction = <uint64_t>(acceptance(beta, costs[k]) * <double>(1ULL << (32 + PLANES)))
        out.rest[k] = <uint32_t>(fraction - before)
        before = fraction
        for j in range(PLANES):
            out.planes[j][k] = -<uint32_t>((fraction >> (32 + j)) & 1)


cdef inline vu unit_flips(const vu *broken, const int terms, vu mask, const Thresholds *limits,
                          vu *stream, Key key, vu place, vu walker) noexcept nogil:
    """For +-J bonds: the spins of `mask` that flip, each on a uniform of its own.

    All 32 uniforms of a word are compared with their thresholds at once, one bit plane a draw.
    One in 128 then still ties, and takes a whole draw. The stream gives two such draws and
    Philox any others, so what a word draws never depends on the words beside it.
    """
    cdef vu costs[MAX_CLASSES]
    cdef vu extra[4]
    cdef vu r, limit, flips = splat(0), idle = ~splat(0)
    cdef int j, k
    classify(broken, terms, costs)
    cdef vu ties = costs[0] & mask
    for j in range(PLANES):
        r = xoshiro(stream)
        limit = splat(limits.planes[j][0])
        for k in range(1, classes_of(terms)):
            limit = pick(costs[k], splat(limits.planes[j][k]), limit)
        flips = borrow(r, limit, flips)
        ties = ties & ~(r ^ limit)
        if j < IDLE_BITS:
            idle = idle & r
    for _ in range(DRAWS - PLANES):
        break_tie(xoshiro(stream), costs, terms, limits, &ties, &flips)
    while any_bit(ties):
        key.purpose += 4 * PART
        philox(key, place, walker, extra)
        for j in range(4):
            break_tie(extra[j], costs, terms, limits, &ties, &flips)
    return pick(costs[0], flips, ~idle) & mask


cdef inline void break_tie(vu r, const vu *costs, const int terms, const Thresholds *limits,
                           vu *ties, vu *flips) noexcept nogil:
    cdef vu first = ties[0] & (splat(0) - ties[0]), limit = splat(limits.rest[0])
    cdef int k
    for k in range(1, classes_of(terms)):
        limit = add_if(limit, costs[k], first, splat(limits.rest[k]))
    flips[0] = set_if_below(flips[0], r, limit, first)
    ties[0] = ties[0] ^ first


cdef inline vu shared_unit_flips(const vu *broken, const int terms, vu r,
                                 const vu *limits) noexcept nogil:
    """For +-J bonds: the spins that flip when each word has one uniform, r."""
    cdef vu costs[MAX_CLASSES]
    cdef int k
    classify(broken, terms, costs)
    cdef vu flips = set_if_below(splat(0), r, splat(<uint32_t>(tried_share() * 2.**32)), ~costs[0])
    for k in range(1, classes_of(terms)):
        flips = set_if_below(flips, r, limits[k - 1], ~costs[k])
    return set_if_below(flips, r, limits[classes_of(terms) - 1], ~splat(0))


cdef inline float half_temperature(double beta, double unit) noexcept nogil:
    """Half the temperature, in the units of the coefficients."""
    return <float>min(0.5 / (beta * unit), 1e30)


cdef inline vf needed_gain(vu r, vf half_t) noexcept nogil:
    """The least `half_gain` of a flip that the uniform r accepts; NaN if it accepts none."""
    cdef vf x = minus_log(r) + <float>log(tried_share())
    return as_float(as_bits(x * -half_t) | sign_mask(as_bits(x)))


cdef inline vf any_gain() noexcept nogil:
    return to_float(splat(1)) * <float>1e-30


cdef inline vu coefficient(const void *table, Py_ssize_t i, const bint by_lane) noexcept nogil:
    """Entry i of a table that holds a value for each lane, or one for all."""
    if by_lane:
        return load(<const uint32_t *>table + i * LANES)
    return splat((<const uint32_t *>table)[i])


cdef inline vf half_gain(const vu *broken, const int terms, const int limbs, vu bit,
                         const int32_t *weights, const bint by_lane) noexcept nogil:
    """For real coefficients: half of what flipping the spin at `bit` takes off the energy.

    `weights` holds the size of each term, limb after limb.
    """
    cdef vf gain[2]
    cdef vu size, freed, total
    cdef int32_t shared_total
    cdef int limb, k
    for limb in range(limbs):
        freed, total, shared_total = splat(0), splat(0), 0
        for k in range(terms):
            size = coefficient(weights, limb * terms + k, by_lane)
            freed = add_if(freed, broken[k], bit, size)
            total = total + size
            shared_total += weights[limb * terms + k]
        gain[limb] = to_float(freed + freed - (total if by_lane else splat(shared_total)))
    return gain[0] + gain[1] * <float>(1.0 / (1 << LIMB_BITS)) if limbs == 2 else gain[0]


cdef inline vu shared_real_flips(const vu *broken, const int terms, const int limbs, int bits,
                                 const int32_t *weights, const bint by_lane,
                                 vf needed) noexcept nogil:
    """For real coefficients: the spins whose half gain is at least `needed`."""
    cdef vu flips = splat(0), bit = splat(1)
    for _ in range(bits):
        flips = set_if_at_most(flips, needed,
                               half_gain(broken, terms, limbs, bit, weights, by_lane), bit)
        bit = bit + bit
        weights += limbs * terms * (LANES if by_lane else 1)
    return flips


cdef inline void fetch_next(const int32_t *weights, Py_ssize_t row, const int count,
                            const int step) noexcept nogil:
    """Prefetch the weights that lie a `row` on: the next vector mostly uses the same bits."""
    cdef Py_ssize_t k
    for k in range((count + step - 1) // step):
        prefetch(weights + (row + step * k) * LANES)


cdef inline vu idle_spins(vu r) noexcept nogil:
    """The spins not to try: each bit is the product of IDLE_BITS different bits of one draw.

    Spins share bits, which is harmless: the choice need only be independent of the state.
    """
    cdef int bits = 1
    while bits < IDLE_BITS:
        r = r & ((r << (6 * bits + 1)) | (r >> (31 - 6 * bits)))
        bits += bits
    return r


cdef inline vu real_flips(const vu *broken, const int terms, const int limbs, int bits,
                          const int32_t *weights, vu mask, vu *stream,
                          float half_t) noexcept nogil:
    """For real coefficients: the spins of `mask` that flip, each on a uniform of its own.

    A float's bits, read as an integer, give its logarithm to within 0.06. That decides 99 flips in
    100, and the true logarithm decides the rest. It takes `bits` + 1 draws from the stream.
    """
    cdef vu draws[32]
    cdef vf gains[32]
    cdef vf least
    cdef vu r = xoshiro(stream), sure = splat(0), maybe = splat(0), bit = splat(1)
    cdef float slope = half_t * <float>(0.69314718 / (1 << 23)), margin = half_t * <float>0.05975
    cdef int b
    cdef vu tried = ~idle_spins(r) & mask
    cdef uint32_t used = or_lanes(mask)
    for b in range(bits):
        draws[b] = r = xoshiro(stream)
        if not used >> b & 1:
            bit = bit + bit
            weights += limbs * terms * LANES
            continue
        gains[b] = half_gain(broken, terms, limbs, bit, weights, True)
        least = to_float(as_bits(to_float((r >> 1) | splat(1))) - splat((158 << 23) + 256)) * slope
        maybe = set_if_at_most(maybe, least, gains[b], bit)
        sure = set_if_at_most(sure, least + margin, gains[b], bit)
        bit = bit + bit
        fetch_next(weights, bits * limbs * terms, limbs * terms, 1)
        weights += limbs * terms * LANES
    maybe = maybe & ~sure & tried
    cdef uint32_t unsettled = or_lanes(maybe)
    while unsettled:
        b = lowest_bit(unsettled)
        unsettled &= unsettled - 1
        sure = set_if_at_most(sure, minus_log(draws[b]) * -half_t, gains[b], maybe & splat(1U << b))
    return sure & tried


cdef inline vu broken_weight(const vu *broken, const int terms, const int step, vu bit,
                             const int32_t *weights, const bint by_lane) noexcept nogil:
    """The size of a spin's broken terms. A `step` of 2 takes its forward bonds and field."""
    cdef vu total = splat(0)
    cdef int k
    for k in range((terms + step - 1) // step):
        total = add_if(total, broken[step * k], bit, coefficient(weights, step * k, by_lane))
    return total
