/* Vectors of 32-bit lanes, and the operations on them that C has no operator for. */
#include <stdint.h>
#include <string.h>
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#ifdef __x86_64__
#include <immintrin.h>
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
#define has_avx512() (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") \
                      && __builtin_cpu_supports("avx512vl"))
#else
#define has_avx2() 0
#define has_avx512() 0
#endif

#define VECTOR __attribute__((vector_size(4 * LANES), aligned(4)))
#define INLINE static inline __attribute__((always_inline))
typedef uint32_t vu VECTOR;
typedef int32_t vi VECTOR;
typedef uint64_t vq VECTOR;
typedef float vf VECTOR;
typedef double vd VECTOR;

INLINE vu splat(uint32_t x) { return (vu){0} + x; }
INLINE vu load(const void *p) { vu v; memcpy(&v, p, sizeof v); return v; }
INLINE void store(void *p, vu v) { memcpy(p, &v, sizeof v); }
INLINE vd zero_doubles(void) { return (vd){0}; }
INLINE vd load_doubles(const double *p) { vd v; memcpy(&v, p, sizeof v); return v; }
INLINE void store_doubles(double *p, vd v) { memcpy(p, &v, sizeof v); }
INLINE double sum_doubles(vd v) {
    for (int n = LANES / 4; n; n /= 2) for (int i = 0; i < n; i++) v[i] += v[i + n];
    return v[0];
}
INLINE vu iota(void) { vu v; for (int i = 0; i < LANES; i++) v[i] = i; return v; }
INLINE uint32_t lane(vu v, int i) { return v[i]; }
INLINE uint64_t wide_lane(vq v, int i) { return v[i]; }
INLINE uint32_t or_lanes(vu v) { uint32_t x = 0; for (int i = 0; i < LANES; i++) x |= v[i]; return x; }
INLINE vq as_wide(vu v) { return (vq)v; }
INLINE vf as_float(vu v) { return (vf)v; }
INLINE vu as_bits(vf v) { return (vu)v; }
INLINE vf to_float(vu v) { return __builtin_convertvector((vi)v, vf); }
INLINE vu sign_mask(vu v) { return (vu)((vi)v >> 31); }
INLINE vf root(vf v) { for (int i = 0; i < LANES; i++) v[i] = __builtin_sqrtf(v[i]); return v; }

#if LANES == 16
#define Z(v) ((__m512i)(v))
INLINE int any(vu v) { return _mm512_test_epi32_mask(Z(v), Z(v)) != 0; }
INLINE vq mul_even(vq a, uint32_t m) { return (vq)_mm512_mul_epu32(Z(a), _mm512_set1_epi32(m)); }
INLINE vu nibble_counts(vu v) {
    return (vu)_mm512_shuffle_epi8(_mm512_set4_epi32(0x04030302, 0x03020201, 0x03020201,
                                                     0x02010100), Z(v));
}
/* Compilers do not find AVX-512's masks and three-input logic reliably. */
INLINE vu pick(vu m, vu a, vu b) { return (vu)_mm512_ternarylogic_epi32(Z(m), Z(a), Z(b), 0xCA); }
INLINE vu xor3(vu a, vu b, vu c) { return (vu)_mm512_ternarylogic_epi32(Z(a), Z(b), Z(c), 0x96); }
INLINE vu majority(vu a, vu b, vu c) {
    return (vu)_mm512_ternarylogic_epi32(Z(a), Z(b), Z(c), 0xE8);
}
INLINE vu borrow(vu a, vu b, vu c) { return (vu)_mm512_ternarylogic_epi32(Z(a), Z(b), Z(c), 0x8E); }
INLINE vu add_if(vu v, vu bits, vu bit, vu x) {
    return (vu)_mm512_mask_add_epi32(Z(v), _mm512_test_epi32_mask(Z(bits), Z(bit)), Z(v), Z(x));
}
INLINE vu set_if_below(vu v, vu a, vu b, vu x) {
    return (vu)_mm512_mask_or_epi32(Z(v), _mm512_cmplt_epu32_mask(Z(a), Z(b)), Z(v), Z(x));
}
INLINE vu set_if_at_most(vu v, vf a, vf b, vu x) {
    return (vu)_mm512_mask_or_epi32(Z(v), _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_LE_OQ),
                                    Z(v), Z(x));
}
INLINE uint32_t lanes_at_most(vf a, vf b) {
    return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_LE_OQ);
}
#else
INLINE vu pick(vu m, vu a, vu b) { return b ^ (m & (a ^ b)); }
INLINE vu xor3(vu a, vu b, vu c) { return a ^ b ^ c; }
INLINE vu majority(vu a, vu b, vu c) { return pick(a ^ b, c, a); }
INLINE vu borrow(vu a, vu b, vu c) { return pick(a ^ b, b, c); }
INLINE vu add_if(vu v, vu bits, vu bit, vu x) { return v + (x & ~(vu)((bits & bit) == 0)); }
INLINE vu set_if_below(vu v, vu a, vu b, vu x) { return v | (x & (vu)(a < b)); }
INLINE vu set_if_at_most(vu v, vf a, vf b, vu x) { return v | (x & (vu)(a <= b)); }
#if LANES == 8
INLINE uint32_t lanes_at_most(vf a, vf b) { return _mm256_movemask_ps((__m256)(a <= b)); }
INLINE int any(vu v) { return !_mm256_testz_si256((__m256i)v, (__m256i)v); }
INLINE vq mul_even(vq a, uint32_t m) {
    return (vq)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi32(m));
}
INLINE vu nibble_counts(vu v) {
    const vu table = {0x02010100, 0x03020201, 0x03020201, 0x04030302,
                      0x02010100, 0x03020201, 0x03020201, 0x04030302};
    return (vu)_mm256_shuffle_epi8((__m256i)table, (__m256i)v);
}
#else
INLINE uint32_t lanes_at_most(vf a, vf b) { return or_lanes((vu)(a <= b) & (vu){1, 2, 4, 8}); }
INLINE int any(vu v) { return (((vq)v)[0] | ((vq)v)[1]) != 0; }
#ifdef __x86_64__
INLINE vq mul_even(vq a, uint32_t m) { return (vq)_mm_mul_epu32((__m128i)a, _mm_set1_epi32(m)); }
#else
INLINE vq mul_even(vq a, uint32_t m) { return (a & 0xffffffffu) * m; }
#endif
INLINE vu nibble_counts(vu v) {
    v -= v >> 1 & 0x05050505;
    return (v & 0x03030303) + (v >> 2 & 0x03030303);
}
#endif
#endif

/* SHUFFLE(a, b, F) has lane F(i) of a followed by b in lane i. */
#define EACH4(F, i) F(i), F(i + 1), F(i + 2), F(i + 3)
#if LANES == 16
#define EACH(F) EACH4(F, 0), EACH4(F, 4), EACH4(F, 8), EACH4(F, 12)
#elif LANES == 8
#define EACH(F) EACH4(F, 0), EACH4(F, 4)
#else
#define EACH(F) EACH4(F, 0)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, F) __builtin_shufflevector(a, b, EACH(F))
#else
#define SHUFFLE(a, b, F) __builtin_shuffle(a, b, (vu){EACH(F)})
#endif
#define NEXT(i) (i) + 1
#define PREVIOUS(i) (i) + LANES - 1
#define LOW(i) (i) + (i) % 2 * (LANES - 1)
#define HIGH(i) LOW(i) + 1
INLINE vu next_lanes(vu v, vu after) { return SHUFFLE(v, after, NEXT); }
INLINE vu previous_lanes(vu before, vu v) { return SHUFFLE(before, v, PREVIOUS); }
INLINE void mul_wide(vu a, uint32_t m, vu *high, vu *low) {
    vu even = (vu)mul_even((vq)a, m), odd = (vu)mul_even((vq)a >> 32, m);
    *low = SHUFFLE(even, odd, LOW);
    *high = SHUFFLE(even, odd, HIGH);
}
