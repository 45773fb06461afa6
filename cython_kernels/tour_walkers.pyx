"""Cities, and the closed tours of them that walkers hold."""
import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from tour_rings cimport (
    CEILING, EUCLIDEAN, GEOGRAPHICAL, MANHATTAN, MAXIMUM, PSEUDO_EUCLIDEAN, ROUNDED, TABULATED,
    Distances, Ring, city_at, distance, face, on_ring, ring_of,
)

from .core cimport Walkers

metrics = {
    "euclidean": EUCLIDEAN, "euc": ROUNDED, "ceil": CEILING, "att": PSEUDO_EUCLIDEAN,
    "man": MANHATTAN, "max": MAXIMUM, "geo": GEOGRAPHICAL, "table": TABULATED,
}


cdef double tour_length(const Distances *cities, Ring ring) noexcept nogil:
    """Summed from city 0 to its lower neighbour and on, so that a tour has one length."""
    cdef int i, city, last = 0
    cdef double total = 0
    if ring.n > 1:
        face(&ring, 0, 1)
        face(&ring, 0, 1 if city_at(&ring, 0) < city_at(&ring, ring.n - 2) else -1)
        for i in range(ring.n):
            city = city_at(&ring, i)
            total += distance(cities, last, city)
            last = city
    return total


cdef void reverse_path(Ring *ring, int low, int high) noexcept nogil:
    """Reverse indices `low` to `high`, or the rest of the tour if that is less work."""
    cdef int anchor = ring.order[ring.origin], count = high - low + 1, a, b
    cdef int i = on_ring(ring, ring.origin + ring.way * (low + 1))
    cdef int j = on_ring(ring, ring.origin + ring.way * (high + 1))
    if 2 * count > ring.n:
        i, j = on_ring(ring, i - ring.way), on_ring(ring, j + ring.way)
        count, ring.way = ring.n - count, -ring.way
    if ring.way < 0:
        i, j = j, i
    for _ in range(count >> 1):
        a, b = ring.order[i], ring.order[j]
        ring.order[i], ring.order[j], ring.place[b], ring.place[a] = b, a, i, j
        i = i + 1 if i + 1 < ring.n else 0
        j = j - 1 if j else ring.n - 1
    ring.origin = ring.place[anchor]


@cython.final
cdef class Cities:
    """`data` is a matrix of distances, or three coordinates a city (radians, if geographical)."""

    def __init__(self, data, metric):
        self.data, self.n = data, len(data)
        self.view = Distances(&self.data[0, 0], self.data.shape[1], metric)

    def length(self, int32_t[:, ::1] tour):
        return tour_length(&self.view, ring_of(&tour[0, 0], self.n))

    def distances(self, const int32_t[:, ::1] others):
        """From each city to those in its row of `others`."""
        cdef double[:, ::1] out = np.empty_like(others, float)
        cdef int a, k
        for a in range(self.n):
            for k in range(others.shape[1]):
                out[a, k] = distance(&self.view, a, others[a, k])
        return np.asarray(out)


cdef class Tours(Walkers):
    """A tour in each slot. The shortest that is seen goes to the arrays `best` and `shortest`."""

    def __init__(self, seed, replicas, rungs, Cities cities not None, start, best, shortest):
        super().__init__(seed, replicas, rungs)
        self.cities, self.best, self.shortest = cities, best, shortest
        self.tours = np.tile(start, (replicas * rungs, 1, 1))
        self.stashed = np.zeros_like(self.tours)

    cdef double appraise(self, int32_t *tour) noexcept nogil:
        cdef double length = tour_length(&self.cities.view, ring_of(tour, self.cities.n))
        if length < self.shortest[0]:
            self.shortest[0] = length
            memcpy(&self.best[0, 0], tour, self.tours.strides[0])
        return length

    def offer(self, int32_t[:, ::1] tour):
        """A tour's length. It becomes the best if it is shorter."""
        return self.appraise(&tour[0, 0])

    cdef int update_energies(self) except -1 nogil:
        cdef Py_ssize_t slot
        for slot in range(self.tours.shape[0]):
            (&self.energy[0, 0, 0])[slot] = self.appraise(&self.tours[slot, 0, 0])
        return 0

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef Py_ssize_t slot, i, size = 2 * self.cities.n
        cdef int32_t *tour
        for slot in range(self.tours.shape[0]):
            tour = &self.tours[slot, 0, 0]
            for i in range(size if swapped[slot] else 0):
                tour[i], tour[size + i] = tour[size + i], tour[i]
        return 0

    cdef int stash(self) except -1 nogil:
        memcpy(&self.stashed[0, 0, 0], &self.tours[0, 0, 0],
               self.tours.shape[0] * self.tours.strides[0])
        return 0

    cdef int unstash(self, Py_ssize_t replica) except -1 nogil:
        memcpy(&self.tours[replica * self.rungs, 0, 0], &self.stashed[replica * self.rungs, 0, 0],
               self.rungs * self.tours.strides[0])
        return 0
