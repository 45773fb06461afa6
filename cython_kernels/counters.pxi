# Counting, for every bit of every lane at once, how many of a stream of vectors have it set.
from libc.stdint cimport int32_t

from lanes cimport LANES, add_if, majority, splat, store, vu, xor3


cdef enum:
    BATCH = 248  # a multiple of 8 whose counts fit in 8 bit planes


cdef struct Counter:
    vu items[BATCH]
    vu planes[32]  # the counts so far, lowest binary digit first
    int waiting, depth
    long long total


cdef inline void reset(Counter *counter) noexcept nogil:
    counter.waiting = counter.depth = counter.total = 0


cdef inline void push(Counter *counter, vu item) noexcept nogil:
    counter.items[counter.waiting] = item
    counter.waiting += 1
    if counter.waiting == BATCH:
        absorb(counter)


cdef inline vu carry_save(vu *digit, vu a, vu b) noexcept nogil:
    """Add two bits to `digit`, and return the carry."""
    cdef vu carry = majority(digit[0], a, b)
    digit[0] = xor3(digit[0], a, b)
    return carry


cdef void absorb(Counter *counter) noexcept nogil:
    """Add the waiting items to the planes, through Harley and Seal's tree of adders."""
    cdef vu digits[8]
    cdef vu twos, fours, carry
    cdef const vu *x
    cdef int i, k
    for k in range(8):
        digits[k] = splat(0)
    for i in range(counter.waiting, (counter.waiting + 7) // 8 * 8):
        counter.items[i] = splat(0)
    for i in range(0, counter.waiting, 8):
        x = counter.items + i
        twos = carry_save(digits, x[0], x[1])
        fours = carry_save(digits + 1, twos, carry_save(digits, x[2], x[3]))
        twos = carry_save(digits, x[4], x[5])
        carry = carry_save(digits + 2, fours,
                           carry_save(digits + 1, twos, carry_save(digits, x[6], x[7])))
        for k in range(3, 8):
            carry = carry_save(digits + k, carry, splat(0))
    counter.total += counter.waiting
    counter.waiting = 0
    while counter.total >> counter.depth:
        counter.planes[counter.depth] = splat(0)
        counter.depth += 1
    carry = splat(0)
    for k in range(counter.depth):
        carry = carry_save(counter.planes + k, digits[k] if k < 8 else splat(0), carry)


cdef void read_counts(Counter *counter, int bits, int32_t *out) noexcept nogil:
    """Write the counts as out[bit, lane], and reset the counter."""
    cdef vu count, mask, value
    cdef int bit, k
    absorb(counter)
    for bit in range(bits):
        count, mask, value = splat(0), splat(1U << bit), splat(1)
        for k in range(counter.depth):
            count = add_if(count, counter.planes[k], mask, value)
            value = value + value
        store(out + bit * LANES, count)
    reset(counter)
