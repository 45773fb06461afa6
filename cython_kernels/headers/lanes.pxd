"""Vectors, declared as plain numbers: Cython emits the operators and C applies them by lane."""
from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "lanes.h" nogil:
    enum: LANES
    ctypedef unsigned int vu
    ctypedef unsigned long long vq
    ctypedef float vf
    ctypedef double vd  # half as many lanes

    bint has_avx2()
    bint has_avx512()

    int lowest_bit "__builtin_ctzll"(uint64_t)
    int count_bits "__builtin_popcountll"(uint64_t)
    void prefetch "__builtin_prefetch"(const void *)

    vu splat(uint32_t)
    vu load(const void *)
    void store(void *, vu)
    vd zero_doubles()
    vd load_doubles(const double *)
    void store_doubles(double *, vd)
    double sum_doubles(vd)
    vu iota()
    uint32_t lane(vu, int)
    uint64_t wide_lane(vq, int)
    uint32_t or_lanes(vu)
    vq as_wide(vu)
    vf as_float(vu)
    vu as_bits(vf)
    vf to_float(vu)  # of signed lanes
    vu sign_mask(vu)
    vf root(vf)
    bint any_bit "any"(vu)
    vu nibble_counts(vu)  # set bits in each byte, whose high nibble must be 0
    vu pick(vu mask, vu where_set, vu elsewhere)
    vu xor3(vu, vu, vu)
    vu majority(vu, vu, vu)
    vu borrow(vu a, vu b, vu borrow_in)  # out of the bit subtraction a - b
    vu add_if(vu v, vu bits, vu bit, vu x)  # v + x in lanes where bits & bit
    vu set_if_below(vu v, vu a, vu b, vu x)  # v | x in lanes where a < b
    vu set_if_at_most(vu v, vf a, vf b, vu x)  # v | x in lanes where a <= b
    uint32_t lanes_at_most(vf a, vf b)  # a bit for each lane where a <= b
    vu next_lanes(vu v, vu after)
    vu previous_lanes(vu before, vu v)
    void mul_wide(vu, uint32_t, vu *high, vu *low)


cdef inline Py_ssize_t vectors_for(Py_ssize_t items) noexcept nogil:
    return (items + LANES - 1) // LANES


cdef struct Totals:
    # A 64-bit sum for each lane. Even lanes carry into odd ones, which `total_of` undoes.
    vq mixed
    vq odd


cdef inline void clear_totals(Totals *totals) noexcept nogil:
    totals.mixed = as_wide(splat(0))
    totals.odd = totals.mixed


cdef inline void add_totals(Totals *totals, vu v) noexcept nogil:
    totals.mixed = totals.mixed + as_wide(v)
    totals.odd = totals.odd + (as_wide(v) >> 32)


cdef inline int64_t total_of(const Totals *totals, int i) noexcept nogil:
    cdef uint64_t odd = wide_lane(totals.odd, i >> 1)
    return odd if i & 1 else wide_lane(totals.mixed, i >> 1) - (odd << 32)


cdef inline int64_t grand_total(const Totals *totals) noexcept nogil:
    cdef vq pairs = totals.mixed - (totals.odd << 32) + totals.odd
    cdef int64_t total = 0
    cdef int i
    for i in range(LANES // 2):
        total += wide_lane(pairs, i)
    return total


cdef inline vu byte_counts(vu v) noexcept nogil:
    """The number of set bits in each byte."""
    return nibble_counts(v & splat(0x0F0F0F0F)) + nibble_counts((v >> 4) & splat(0x0F0F0F0F))


cdef inline vu add_bytes(vu v) noexcept nogil:
    """The sum of each lane's four bytes, which must be under 256."""
    v = v + (v << 8)
    return (v + (v << 16)) >> 24
