"""The Metropolis-Hastings move of tours: 2-opt reversals, and shifts of short segments."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from arithmetic cimport exp, minus_log
from lanes cimport LANES, as_bits, lane, splat, store, vu
from streams cimport key_of, philox, places_from
from tour_rings cimport Distances, Ring, beside, city_at, distance, face, index_on, ring_of

from .core cimport Move, Temperatures
from .purposes cimport TOUR_EXCURSION, TOUR_KICK, TOUR_MOVE
from .tour_walkers cimport Tours, reverse_path


cdef enum:
    FAR_ODDS = 16  # one proposal in this many aims at any city, which makes the moves ergodic
    LONGEST_SEGMENT = 3
    DOUBLE_BRIDGES = 3  # in a kick
    LONGEST_REVERSAL = 1000  # bounds a move's cost; a move and its reverse have the same span


cdef inline int pick_below(uint32_t word, int count) noexcept nogil:
    return (<uint64_t>word * count) >> 32


cdef class EdgeExchanges(Move):
    """A proposal joins a random city to one of its `near` cities, or to any.

    Every proposal is reversible and drawn alike, so a sweep is its own reverse.
    """
    cdef Tours owner  # of `cities` and `tours`
    cdef Distances cities
    cdef int32_t[:, :, ::1] tours
    cdef const int32_t[:, ::1] near
    cdef public const int32_t[::1] active  # the cities that proposals start from
    cdef public int64_t kick_at  # a search's walker is kicked before this sweep
    cdef int64_t[::1] proposed  # one count
    cdef uint64_t seed
    cdef int n, width
    cdef double near_odds  # how much likelier a near city is aimed at, less 1

    def __init__(self, Tours walkers not None, near, proposed):
        self.owner, self.cities, self.tours = walkers, walkers.cities.view, walkers.tours
        self.seed, self.n, self.proposed = walkers.seed, walkers.cities.n, proposed
        self.near, self.width = near, near.shape[1]
        self.active, self.kick_at = np.arange(self.n, dtype=np.int32), -1
        self.near_odds = (FAR_ODDS - 1.0) * self.n / max(self.width, 1)

    cdef inline double aim(self, int a, int b) noexcept nogil:
        """The chance that a proposal from a aims at b, up to a factor."""
        cdef int k, listed = 0
        for k in range(self.width):
            listed += self.near[a, k] == b
        return 1 + self.near_odds * listed

    cdef inline double slack(self, double rise, double beta, double noise, bint far) noexcept nogil:
        """The largest ratio of forward to reverse proposal odds that accepts; 0 if none can."""
        cdef double odds = noise - (beta * rise if rise else 0)
        # A move to a near city is at most 4 times likelier in reverse.
        return exp(odds) if odds > (-30 if far else -1.4) else 0

    cdef inline void two_opt(self, Ring *ring, int a, int c, int way, double beta, double noise,
                             bint far) noexcept nogil:
        """a b ... c d becomes a c ... b d, which any of the four can propose."""
        face(ring, a, way)
        cdef int k = index_on(ring, c), b = city_at(ring, 0), d = beside(ring, c, way)
        if not 0 < k < self.n - 2 or min(k + 1, self.n - k - 1) > LONGEST_REVERSAL:
            return
        cdef double slack = self.slack(
            distance(&self.cities, a, c) + distance(&self.cities, b, d)
            - distance(&self.cities, a, b) - distance(&self.cities, c, d), beta, noise, far)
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
            distance(&self.cities, p, q) + distance(&self.cities, c, a)
            + distance(&self.cities, z, d) - distance(&self.cities, p, a)
            - distance(&self.cities, z, q) - distance(&self.cities, c, d), beta, noise, far)
        if slack and self.aim(a, c) + self.aim(z, d) <= slack * (self.aim(a, p) + self.aim(z, q)):
            reverse_path(ring, 0, k)
            reverse_path(ring, 0, k - size)
            if not before:
                reverse_path(ring, k - size + 1, k)

    cdef void propose(self, Py_ssize_t slot, double beta, int64_t sweep,
                      uint32_t purpose) noexcept nogil:
        cdef Ring ring = ring_of(&self.tours[slot, 0, 0], self.n)
        cdef vu words[4]
        cdef uint32_t randoms[3][LANES]
        cdef float noise[LANES]
        cdef int i, k, a, c, way, size, count = self.active.shape[0]
        cdef uint32_t bits
        cdef bint far
        self.proposed[0] += self.n
        for i in range(count if self.n > 3 else 0):
            if i % LANES == 0:
                philox(key_of(self.seed, sweep, purpose), places_from(i), splat(slot), words)
                for k in range(3):
                    store(randoms[k], words[k])
                store(noise, as_bits(minus_log(words[3])))
            k = i % LANES
            a, bits = self.active[pick_below(randoms[0][k], count)], randoms[2][k]
            way, far = 1 - (bits & 2), (bits >> 3) % FAR_ODDS == 0
            c = pick_below(randoms[1][k], self.n if far else self.width)
            c = c if far else self.near[a, c]
            if bits & 1:
                self.two_opt(&ring, a, c, way, beta, noise[k], far)
            else:
                size = 1 + pick_below(bits, min(<int>LONGEST_SEGMENT, self.n - 3))
                self.or_opt(&ring, a, c, way, size, bits >> 2 & 1, beta, noise[k], far)

    cdef void kick(self) noexcept nogil:
        """Double bridges (Martin, Otto and Felten, 1991), which cut long edges most often.

        A temperature that suits a cluster never moves the long edges between clusters.
        """
        cdef Ring ring = ring_of(&self.tours[0, 0, 0], self.n)
        cdef vu words[4]
        cdef int cuts[4]
        cdef int bridge, i, k, a, b, c
        cdef double total = 0, left
        for i in range(self.active.shape[0]):
            total += distance(&self.cities, self.active[i], beside(&ring, self.active[i], 1))
        for bridge in range(DOUBLE_BRIDGES):
            philox(key_of(self.seed, self.kick_at, TOUR_KICK), splat(bridge), splat(0), words)
            for k in range(4):
                left = total * lane(words[k], 0) / 4294967296.0
                for i in range(self.active.shape[0]):
                    cuts[k] = self.active[i]
                    left -= distance(&self.cities, cuts[k], beside(&ring, cuts[k], 1))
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

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t slot
        cdef int64_t sweep
        for slot in range(self.tours.shape[0]):
            for sweep in range(start, stop):
                if sweep == self.kick_at:
                    self.kick()
                self.propose(slot, (&slots.beta[0, 0])[slot], sweep, TOUR_MOVE)
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        cdef Py_ssize_t slot
        for slot in range(self.tours.shape[0]):
            self.propose(slot, (&slots.beta[0, 0])[slot], number, TOUR_EXCURSION)
        return 0
