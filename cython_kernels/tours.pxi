# Closed tours: their distances, and walkers that make 2-opt and segment moves.
import numpy as np

cimport cython
from libc.math cimport acos, ceil, cos, fabs, floor, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from arithmetic cimport exp, minus_log
from lanes cimport LANES, as_bits, lane, splat, store, vu
from streams cimport TOUR_EXCURSION, TOUR_KICK, TOUR_MOVE, key_of, philox


cdef enum Metric:
    EUCLIDEAN, ROUNDED, CEILING, PSEUDO_EUCLIDEAN, MANHATTAN, MAXIMUM, GEOGRAPHICAL, TABULATED

tour_metrics = {
    "euclidean": EUCLIDEAN, "euc": ROUNDED, "ceil": CEILING, "att": PSEUDO_EUCLIDEAN,
    "man": MANHATTAN, "max": MAXIMUM, "geo": GEOGRAPHICAL, "table": TABULATED,
}


cdef enum:
    FAR_ODDS = 16  # one proposal in this many aims at any city, which makes the moves ergodic
    LONGEST_SEGMENT = 3
    DOUBLE_BRIDGES = 3  # in a kick
    LONGEST_REVERSAL = 1000  # bounds a move's cost; a move and its reverse have the same span


@cython.final
cdef class Cities:
    """`data` is a matrix of distances, or three coordinates a city (radians, if geographical)."""
    cdef const double[:, ::1] data
    cdef Metric metric
    cdef readonly int n

    def __init__(self, data, metric):
        self.data, self.metric, self.n = data, metric, len(data)

    cdef inline double apart(self, int a, int b) noexcept nogil:
        """With the rounding of TSPLIB 95 (Reinelt)."""
        cdef const double *p = &self.data[a, 0]
        if self.metric == TABULATED:
            return p[b]
        cdef const double *q = &self.data[b, 0]
        cdef double x = fabs(p[0] - q[0]), y = fabs(p[1] - q[1]), z = fabs(p[2] - q[2])
        if self.metric == EUCLIDEAN:
            return sqrt(x * x + y * y + z * z)
        if self.metric == ROUNDED:
            return floor(sqrt(x * x + y * y + z * z) + 0.5)
        if self.metric == CEILING:
            return ceil(sqrt(x * x + y * y))
        if self.metric == PSEUDO_EUCLIDEAN:
            return ceil(sqrt((x * x + y * y) / 10))
        if self.metric == MANHATTAN:
            return floor(x + y + z + 0.5)
        if self.metric == MAXIMUM:
            return floor(max(x, y, z) + 0.5)
        z = 0.5 * ((1 + cos(y)) * cos(x) - (1 - cos(y)) * cos(p[0] + q[0]))
        return floor(6378.388 * acos(max(-1.0, min(z, 1.0))) + 1)

    cdef double around(self, Ring ring) noexcept nogil:
        """Summed from city 0 to its lower neighbour and on, so that a tour has one length."""
        cdef int i, city, last = 0
        cdef double total = 0
        if self.n > 1:
            face(&ring, 0, 1)
            face(&ring, 0, 1 if city_at(&ring, 0) < city_at(&ring, self.n - 2) else -1)
            for i in range(self.n):
                city = city_at(&ring, i)
                total += self.apart(last, city)
                last = city
        return total

    def length(self, int32_t[:, ::1] tour):
        return self.around(ring_of(&tour[0, 0], self.n))

    def distances(self, const int32_t[:, ::1] others):
        """From each city to those in its row of `others`."""
        cdef double[:, ::1] out = np.empty_like(others, float)
        cdef int a, k
        for a in range(self.n):
            for k in range(others.shape[1]):
                out[a, k] = self.apart(a, others[a, k])
        return np.asarray(out)


cdef struct Ring:
    # A stored tour, read as a path in one direction: its cities have indices 0 to n - 1, and the
    # last is the anchor.
    int32_t *order
    int32_t *place  # of each city in `order`
    int n, origin, way  # the anchor's place; +1 or -1


cdef inline Ring ring_of(int32_t *tour, int n) noexcept nogil:
    cdef Ring ring
    ring.order, ring.place, ring.n, ring.origin, ring.way = tour, tour + n, n, n - 1, 1
    return ring


cdef inline void face(Ring *ring, int anchor, int way) noexcept nogil:
    ring.origin, ring.way = ring.place[anchor], way


cdef inline int on_ring(const Ring *ring, int i) noexcept nogil:
    return i + (ring.n & -(i < 0)) - (ring.n & -(i >= ring.n))


cdef inline int city_at(const Ring *ring, int index) noexcept nogil:
    return ring.order[on_ring(ring, ring.origin + ring.way * (index + 1))]


cdef inline int index_on(const Ring *ring, int city) noexcept nogil:
    return on_ring(ring, ring.way * (ring.place[city] - ring.origin) - 1)


cdef inline int beside(const Ring *ring, int city, int way) noexcept nogil:
    return ring.order[on_ring(ring, ring.place[city] + way)]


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


cdef inline int pick_below(uint32_t word, int count) noexcept nogil:
    return (<uint64_t>word * count) >> 32


cdef class Tours(Walkers):
    """A tour in each slot. A proposal joins a random city to one of its `near` cities, or to any.

    Every proposal is reversible and drawn alike, so a sweep is its own reverse.
    """
    cdef Cities cities
    cdef const int32_t[:, ::1] near
    cdef public const int32_t[::1] active  # the cities that proposals start from
    cdef public int64_t kick_at  # a search's walker is kicked before this sweep
    cdef readonly int32_t[:, :, ::1] tours  # [slot, (order, place), city]
    cdef int32_t[:, :, ::1] stashed
    cdef int32_t[:, ::1] best
    cdef double[::1] shortest  # the length of `best`
    cdef int64_t[::1] proposed
    cdef int n, width
    cdef double near_odds  # how much likelier a near city is aimed at, less 1

    def __init__(self, seed, chains, rungs, Cities cities, near, start, best, shortest, proposed):
        super().__init__(seed, chains, rungs, 1, 0)
        self.cities, self.near, self.n, self.width = cities, near, cities.n, near.shape[1]
        self.best, self.shortest, self.proposed = best, shortest, proposed
        self.tours = np.tile(start, (chains * rungs, 1, 1))
        self.stashed = np.zeros_like(self.tours)
        self.active, self.kick_at = np.arange(self.n, dtype=np.int32), -1
        self.near_odds = (FAR_ODDS - 1.0) * self.n / max(self.width, 1)

    cdef inline double aim(self, int a, int b) noexcept nogil:
        """The chance that a proposal from a aims at b, up to a factor."""
        cdef int k, listed = 0
        for k in range(self.width):
            listed += self.near[a, k] == b
        return 1 + self.near_odds * listed

    cdef inline double slack(self, double rise, double beta, double noise, bint far) noexcept nogil:
        """The largest Hastings ratio, forth over back, that accepts; 0 if it is out of reach."""
        cdef double odds = noise - (beta * rise if rise else 0)
        # A move to a near city is at most 4 times likelier back than forth.
        return exp(odds) if odds > (-30 if far else -1.4) else 0

    cdef inline void two_opt(self, Ring *ring, int a, int c, int way, double beta, double noise,
                             bint far) noexcept nogil:
        """a b ... c d becomes a c ... b d, which any of the four can propose."""
        face(ring, a, way)
        cdef int k = index_on(ring, c), b = city_at(ring, 0), d = beside(ring, c, way)
        if not 0 < k < self.n - 2 or min(k + 1, self.n - k - 1) > LONGEST_REVERSAL:
            return
        cdef double slack = self.slack(
            self.cities.apart(a, c) + self.cities.apart(b, d)
            - self.cities.apart(a, b) - self.cities.apart(c, d), beta, noise, far)
        if slack and (
            self.aim(a, c) + self.aim(c, a) + self.aim(b, d) + self.aim(d, b)
            <= slack * (self.aim(a, b) + self.aim(b, a) + self.aim(c, d) + self.aim(d, c))
        ):
            reverse_path(ring, 0, k)

    cdef inline void or_opt(self, Ring *ring, int a, int c, int way, int size, int before,
                            double beta, double noise, bint far) noexcept nogil:
        """p a..z q and c d become p q and c a..z d, which either a or z can propose."""
        cdef int p = beside(ring, a, -way)
        face(ring, p, way)
        cdef int k = index_on(ring, c) - before  # the segment goes between k and k + 1
        if not size <= k < self.n - 1 or min(k + 1 - size, self.n - k - 1) > LONGEST_REVERSAL:
            return
        cdef int z = city_at(ring, size - 1), q = city_at(ring, size)
        cdef int d = city_at(ring, k + 1 - before)
        cdef double slack = self.slack(
            self.cities.apart(p, q) + self.cities.apart(c, a) + self.cities.apart(z, d)
            - self.cities.apart(p, a) - self.cities.apart(z, q) - self.cities.apart(c, d),
            beta, noise, far)
        if slack and self.aim(a, c) + self.aim(z, d) <= slack * (self.aim(a, p) + self.aim(z, q)):
            reverse_path(ring, 0, k)
            reverse_path(ring, 0, k - size)
            if not before:
                reverse_path(ring, k - size + 1, k)

    cdef void propose(self, Py_ssize_t slot, int64_t sweep, uint32_t purpose) noexcept nogil:
        cdef Ring ring = ring_of(&self.tours[slot, 0, 0], self.n)
        cdef double beta = (&self.beta[0, 0])[slot]
        cdef vu words[4]
        cdef uint32_t dice[3][LANES]
        cdef float noise[LANES]
        cdef int i, k, a, c, way, size, count = self.active.shape[0]
        cdef uint32_t bits
        cdef bint far
        self.proposed[0] += self.n
        for i in range(count if self.n > 3 else 0):
            if i % LANES == 0:
                philox(key_of(self.seed, sweep, purpose), places_from(i), splat(slot), words)
                for k in range(3):
                    store(dice[k], words[k])
                store(noise, as_bits(minus_log(words[3])))
            k = i % LANES
            a, bits = self.active[pick_below(dice[0][k], count)], dice[2][k]
            way, far = 1 - (bits & 2), (bits >> 3) % FAR_ODDS == 0
            c = pick_below(dice[1][k], self.n if far else self.width)
            c = c if far else self.near[a, c]
            if bits & 1:
                self.two_opt(&ring, a, c, way, beta, noise[k], far)
            else:
                size = 1 + pick_below(bits, min(<int>LONGEST_SEGMENT, self.n - 3))
                self.or_opt(&ring, a, c, way, size, bits >> 2 & 1, beta, noise[k], far)

    cdef void kick(self) noexcept nogil:
        """Double bridges (Martin, Otto and Felten, 1991) that cut edges in proportion to their
        length: heat that suits a cluster never moves the long edges between clusters."""
        cdef Ring ring = ring_of(&self.tours[0, 0, 0], self.n)
        cdef vu words[4]
        cdef int cuts[4]
        cdef int bridge, i, k, a, b, c
        cdef double total = 0, left
        for i in range(self.active.shape[0]):
            total += self.cities.apart(self.active[i], beside(&ring, self.active[i], 1))
        for bridge in range(DOUBLE_BRIDGES):
            philox(key_of(self.seed, self.kick_at, TOUR_KICK), splat(bridge), splat(0), words)
            for k in range(4):
                left = total * lane(words[k], 0) / 4294967296.0
                for i in range(self.active.shape[0]):
                    cuts[k] = self.active[i]
                    left -= self.cities.apart(cuts[k], beside(&ring, cuts[k], 1))
                    if left < 0:
                        break
            face(&ring, cuts[0], 1)
            a, b, c = index_on(&ring, cuts[1]), index_on(&ring, cuts[2]), index_on(&ring, cuts[3])
            a, b, c = min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)
            if a < b < c < self.n - 1:
                reverse_path(&ring, 0, a)
                reverse_path(&ring, a + 1, b)
                reverse_path(&ring, b + 1, c)
                reverse_path(&ring, 0, c)

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t slot
        cdef int64_t sweep
        for slot in range(self.tours.shape[0]):
            for sweep in range(start, stop):
                if sweep == self.kick_at:
                    self.kick()
                self.propose(slot, sweep, TOUR_MOVE)
        return 0

    cdef int excursion(self, int64_t number) except -1 nogil:
        cdef Py_ssize_t slot
        for slot in range(self.tours.shape[0]):
            self.propose(slot, number, TOUR_EXCURSION)
        return 0

    cdef double appraise(self, int32_t *tour) noexcept nogil:
        cdef double length = self.cities.around(ring_of(tour, self.n))
        if length < self.shortest[0]:
            self.shortest[0] = length
            memcpy(&self.best[0, 0], tour, self.tours.strides[0])
        return length

    def offer(self, int32_t[:, ::1] tour):
        """A tour's length. It becomes the best if it is shorter."""
        return self.appraise(&tour[0, 0])

    cdef int tally(self, bint observing) except -1 nogil:
        cdef Py_ssize_t slot
        for slot in range(self.tours.shape[0]):
            (&self.energy[0, 0, 0])[slot] = self.appraise(&self.tours[slot, 0, 0])
        return 0

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef Py_ssize_t slot, i, size = 2 * self.n
        cdef int32_t *tour
        for slot in range(self.tours.shape[0]):
            tour = &self.tours[slot, 0, 0]
            for i in range(size if swapped[slot] else 0):
                tour[i], tour[size + i] = tour[size + i], tour[i]

    cdef void stash(self) noexcept nogil:
        memcpy(&self.stashed[0, 0, 0], &self.tours[0, 0, 0],
               self.tours.shape[0] * self.tours.strides[0])

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        memcpy(&self.tours[chain * self.rungs, 0, 0], &self.stashed[chain * self.rungs, 0, 0],
               self.rungs * self.tours.strides[0])
