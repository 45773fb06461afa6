from libc.stdint cimport int32_t, int64_t, uint32_t

from lanes cimport vu
from streams cimport Key
from vector_lattice cimport VectorLattice

from .spins cimport SpinWalkers


cdef enum:
    BATCH = 248  # a multiple of 8 whose counts fit in 8 bit planes


cdef struct Counter:
    # Counts, for every bit of every lane at once, how many of a stream of vectors have it set.
    vu items[BATCH]
    vu planes[32]  # the counts so far, lowest binary digit first
    int waiting, depth
    long long total


cdef void absorb(Counter *counter) noexcept nogil
cdef void read_counts(Counter *counter, int bits, int32_t *out) noexcept nogil


cdef inline void reset(Counter *counter) noexcept nogil:
    counter.waiting = counter.depth = counter.total = 0


cdef inline void push(Counter *counter, vu item) noexcept nogil:
    counter.items[counter.waiting] = item
    counter.waiting += 1
    if counter.waiting == BATCH:
        absorb(counter)


cdef struct Position:
    # Of one `VectorLattice` among an ensemble's spins.
    Py_ssize_t tile, replica, vector


cdef class Ensemble(SpinWalkers):
    cdef int bits, pack
    cdef Py_ssize_t words, first_word
    cdef uint32_t[:, :, :, :, ::1] spins  # [tile, replica, vector, site, lane]
    cdef uint32_t[:, ::1] best  # [word, site]
    cdef const int32_t[:, ::1] neighbours
    cdef const uint32_t[:, ::1] signs  # [tile, ...]
    cdef const int32_t[:, ::1] weights  # [tile, ...]
    cdef uint32_t[:, ::1] columns  # [(word in tile, rung), lane of a tile]
    cdef uint32_t[::1] masks  # [lane of a tile]

    cdef VectorLattice lattice(self, Position at) noexcept nogil
    cdef void draw(self, Key key, Position at, vu *out) noexcept nogil
    cdef void scatter(self, const int64_t *values, Position at, int64_t *out,
                      Py_ssize_t rung_stride) noexcept nogil
    cdef void scatter_counts(self, Counter *counter, Position at, int64_t *out,
                             Py_ssize_t rung_stride) noexcept nogil
    cdef void count_energy(self, Position at) noexcept nogil
    cdef void keep_best(self) noexcept nogil
