"""For Python: aligned arrays, random numbers and processor-independent functions."""
import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint32_t, uint64_t

from arithmetic cimport exp, log, normal
from lanes cimport LANES, as_bits, load, splat, store, vectors_for, vu
from streams cimport PART, key_of, philox

lanes = LANES  # 32-bit numbers in a vector


def aligned_zeros(shape, dtype=np.uint32):
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def exps(values):
    """e^x, with the same bits on every processor, unlike NumPy's."""
    out = np.array(values, float, order="C")
    cdef double[::1] x = out.reshape(-1)
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        x[i] = exp(x[i])
    return out


def logs(values):
    """ln x, with the same bits on every processor; NaN where x is not positive."""
    out = np.array(values, float, order="C")
    cdef double[::1] x = out.reshape(-1)
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        x[i] = log(x[i]) if x[i] > 0 else NAN
    return out


def random_words(uint64_t seed, uint32_t purpose, const uint64_t[::1] rows,
                 const uint32_t[::1] places, const uint32_t[::1] walkers, int count,
                 bint gaussian=False):
    """`count` (up to 4) random words, or normals, for every walker, row and place.

    The result has shape (count, walkers, rows, places).
    """
    cdef Py_ssize_t width = places.shape[0], size = walkers.shape[0] * rows.shape[0] * width
    flat = np.empty((count, size + LANES), np.uint32)
    cdef uint32_t[:, ::1] out = flat
    cdef const uint32_t[::1] padded = np.resize(places, width + LANES)
    cdef Py_ssize_t w, row, i, k, at = 0
    cdef vu words[4]
    cdef vu angles[4]
    with nogil:
        for w in range(walkers.shape[0]):
            for row in range(rows.shape[0]):
                for i in range(vectors_for(width)):
                    philox(key_of(seed, rows[row], purpose), load(&padded[i * LANES]),
                           splat(walkers[w]), words)
                    if gaussian:
                        philox(key_of(seed, rows[row], purpose + PART), load(&padded[i * LANES]),
                               splat(walkers[w]), angles)
                        for k in range(count):
                            words[k] = as_bits(normal(words[k], angles[k]))
                    for k in range(count):
                        store(&out[k, at + i * LANES], words[k])
                at += width
    shape = (count, walkers.shape[0], rows.shape[0], width)
    return flat[:, :size].view(np.float32 if gaussian else np.uint32).reshape(shape)
