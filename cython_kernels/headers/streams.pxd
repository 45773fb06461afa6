"""Random streams, keyed by seed, purpose, walker, place and sweep, and never by rank."""
from libc.stdint cimport uint32_t, uint64_t

from arithmetic cimport minus_log
from lanes cimport LANES, as_bits, iota, mul_wide, splat, store, vu, xor3


cdef struct Key:
    uint64_t seed
    uint64_t sweep  # under 2^48
    uint32_t purpose  # a Purpose, plus PART for each further stream that it needs


cdef enum:
    PART = 32


cdef inline Key key_of(uint64_t seed, uint64_t sweep, uint32_t purpose) noexcept nogil:
    cdef Key key
    key.seed = seed
    key.sweep = sweep
    key.purpose = purpose
    return key


cdef inline vu places_from(Py_ssize_t first) noexcept nogil:
    """The numbers `first`, `first` + 1 and so on, which give each lane a stream of its own."""
    return iota() + splat(<uint32_t>first)


cdef inline void philox(Key key, vu place, vu walker, vu *out) noexcept nogil:
    """Four words a lane from Philox4x32-7 (Salmon, Moraes, Dror and Shaw, 2011)."""
    cdef vu a = place, b = walker, c = splat(<uint32_t>key.sweep)
    cdef vu d = splat(key.purpose | (<uint32_t>(key.sweep >> 32) << 16))
    cdef vu high0, low0, high1, low1
    cdef uint32_t k0 = <uint32_t>key.seed, k1 = key.seed >> 32
    for _ in range(7):
        mul_wide(a, 0xD2511F53U, &high0, &low0)
        mul_wide(c, 0xCD9E8D57U, &high1, &low1)
        a = xor3(high1, b, splat(k0))
        c = xor3(high0, d, splat(k1))
        b = low1
        d = low0
        k0 += 0x9E3779B9U
        k1 += 0xBB67AE85U
    out[0] = a
    out[1] = b
    out[2] = c
    out[3] = d


cdef inline vu xoshiro(vu *s) noexcept nogil:
    """The next word of a xoshiro128++ stream in each lane (Blackman and Vigna, 2021)."""
    cdef vu a = s[0], b = s[1], c = s[2], d = s[3] ^ s[1], total = s[0] + s[3]
    s[0] = a ^ d
    s[1] = xor3(b, c, a)
    s[2] = xor3(b << 9, c, a)
    s[3] = (d << 11) | (d >> 21)
    return ((total << 7) | (total >> 25)) + a


cdef inline void exponentials(Key key, vu place, vu walker, float *out) noexcept nogil:
    """Four vectors of -ln u. A move of log odds x is accepted where x + out > 0."""
    cdef vu words[4]
    cdef int k
    philox(key, place, walker, words)
    for k in range(4):
        store(out + k * LANES, as_bits(minus_log(words[k])))
