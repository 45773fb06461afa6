"""Functions built from + - * / alone, so that their bits do not depend on the processor."""
from libc.math cimport frexp

from lanes cimport as_bits, as_float, root, splat, to_float, vf, vu


cdef inline double exp(double x) noexcept nogil:
    """e^x to 1e-12 for |x| under 100; x is clipped to +-700. Loops over it vectorise."""
    cdef double y = (-700 if x < -700 else 700 if x > 700 else x) * (1.0 / 1024)
    y = 1 + y * (1 + y * (1.0 / 2 + y * (1.0 / 6 + y * (1.0 / 24 + y * (1.0 / 120 + y * (
        1.0 / 720 + y * (1.0 / 5040 + y * (1.0 / 40320 + y * (1.0 / 362880)))))))))
    for _ in range(10):
        y *= y
    return y


cdef inline double log(double x) noexcept nogil:
    """ln x to 1e-15, for positive x."""
    cdef int exponent, k
    cdef double m = frexp(x * 0.7071067811865476, &exponent) * 1.4142135623730951
    cdef double z = (m - 1) / (m + 1), series = 0
    for k in range(21, 0, -2):
        series = series * z * z + 1.0 / k
    return 2 * z * series + exponent * 0.6931471805599453


cdef inline vf minus_log(vu r) noexcept nogil:
    """-ln u, to single precision, of the uniform u in (0, 1] given by r's top 30 bits."""
    cdef vu bits = as_bits(to_float((r >> 1) | splat(1))) + splat(0x3F800000 - 0x3F3504F3)
    cdef vf m = as_float((bits & splat(0x7FFFFF)) + splat(0x3F3504F3))
    cdef vf z = (m - <float>1) / (m + <float>1)
    cdef vf w = z * z
    return (to_float(splat(158) - (bits >> 23)) * <float>0.69314718
            - z * (<float>2.0000008 + w * (<float>0.66644078 + w * <float>0.41517706)))


cdef inline vf normal(vu radius, vu angle) noexcept nogil:
    """A standard normal from two random words, by Box and Muller's method."""
    cdef vf t = to_float(angle | splat(1)) * <float>(1.5707963267948966 / 2147483648.0)
    cdef vf w = t * t
    cdef vf sine = t * (<float>1 - w * (<float>(1.0 / 6) - w * (<float>(1.0 / 120) - w * (
        <float>(1.0 / 5040) - w * (<float>(1.0 / 362880) - w * <float>(1.0 / 39916800))))))
    return root(minus_log(radius) * <float>2) * sine
