"""Building, improving and merging tours. Nothing here samples."""
import numpy as np

cimport cython
from libc.stdint cimport int32_t, uint8_t

from clusters cimport find, unite
from tour_rings cimport Distances, Ring, beside, city_at, distance, face, index_on, on_ring, ring_of

from .tour_walkers cimport Cities, reverse_path, tour_length


cdef enum:
    EXCHANGE_DEPTH = 10  # reversals in one Lin-Kernighan exchange
    EXCHANGE_BREADTH = 5  # at the first step; then 3, 2, and 1 from there on
    MOST_PAIRS = 64  # of parts that a merge tries together


def join_paths(const int32_t[:, ::1] edges, int32_t[:, ::1] links, int32_t[::1] parent):
    """Take each edge that joins the ends of two paths. A city's free `links` are -1."""
    cdef Py_ssize_t i
    cdef int a, b
    for i in range(edges.shape[0]):
        a, b = edges[i, 0], edges[i, 1]
        if links[a, 1] < 0 and links[b, 1] < 0 and find(&parent[0], a) != find(&parent[0], b):
            unite(&parent[0], a, b)
            links[a, <int>(links[a, 0] >= 0)] = b
            links[b, <int>(links[b, 0] >= 0)] = a


def follow_path(const int32_t[:, ::1] links, int city):
    """The cities of the one path that `links` make, from an end."""
    cdef int32_t[::1] order = np.empty(links.shape[0], np.int32)
    cdef int i, last = -1
    for i in range(links.shape[0]):
        order[i] = city
        last, city = city, links[city, 0] ^ links[city, 1] ^ last
    return np.asarray(order)


cdef inline int both_sides(const Ring *ring, int city) noexcept nogil:
    """A city's two neighbours in one word: xor with either gives the other."""
    return beside(ring, city, 1) ^ beside(ring, city, -1)


cdef inline bint has_edge(const Ring *ring, int a, int b) noexcept nogil:
    return beside(ring, a, 1) == b or beside(ring, a, -1) == b


cdef inline bint relinked(const Ring *one, const Ring *other, int city) noexcept nogil:
    """Whether a city's neighbours differ between two tours."""
    return not (has_edge(other, city, beside(one, city, 1))
                and has_edge(other, city, beside(one, city, -1)))


@cython.final
cdef class TourDescent:
    """Lin and Kernighan's (1973) search from each city in a queue, until that is empty.

    A city joins the queue again when one of its edges changes. Trial reversals only remap
    indices, so their cost does not grow with the tour.
    """
    cdef Cities owner  # of `cities`
    cdef Distances cities
    cdef const int32_t[:, ::1] near
    cdef const double[:, ::1] gaps  # the distances to `near`, rising
    cdef int32_t[::1] queue
    cdef uint8_t[::1] queued
    cdef Ring ring
    cdef int n, front, waiting, anchor, trials
    cdef int spans[EXCHANGE_DEPTH + 3][2]  # the trial reversals
    cdef int added[EXCHANGE_DEPTH + 3][2]  # new edges, which later trials must keep
    cdef double rounding

    def __init__(self, Cities cities, near, gaps):
        self.owner, self.cities, self.n = cities, cities.view, cities.n
        self.near, self.gaps = near, gaps
        self.queue, self.queued = np.zeros(self.n, np.int32), np.zeros(self.n, np.uint8)

    def descend(self, int32_t[:, ::1] tour, int32_t[:, ::1] minimum, const int32_t[::1] cities):
        """Start from `cities`, and from wherever the tour differs from an earlier `minimum`."""
        cdef Ring old = ring_of(&minimum[0, 0], self.n)
        cdef int i
        if self.n < 4:
            return
        with nogil:
            self.ring = ring_of(&tour[0, 0], self.n)
            self.rounding = 1e-14 * tour_length(&self.cities, self.ring)
            for i in range(cities.shape[0]):
                self.enqueue(cities[i])
            for i in range(self.n):
                if relinked(&self.ring, &old, tour[0, i]):
                    self.enqueue(tour[0, i])
            while self.waiting:
                self.anchor = self.queue[self.front]
                self.front, self.waiting = on_ring(&self.ring, self.front + 1), self.waiting - 1
                self.queued[self.anchor] = False
                if self.improves(1) or self.improves(-1):
                    self.commit()

    cdef inline void enqueue(self, int city) noexcept nogil:
        if not self.queued[city]:
            self.queued[city] = True
            self.queue[on_ring(&self.ring, self.front + self.waiting)] = city
            self.waiting += 1

    cdef void commit(self) noexcept nogil:
        cdef int t, side
        for t in range(self.trials):
            for side in range(2):
                self.enqueue(city_at(&self.ring, self.spans[t][side]))
                self.enqueue(city_at(&self.ring, self.spans[t][side] + 2 * side - 1))
            reverse_path(&self.ring, self.spans[t][0], self.spans[t][1])

    cdef inline void attempt(self, int low, int high, int a, int b) noexcept nogil:
        self.spans[self.trials][0], self.spans[self.trials][1] = low, high
        self.added[self.trials][0], self.added[self.trials][1] = a, b
        self.trials += 1

    cdef inline int moved(self, int t, int i) noexcept nogil:
        cdef int low = self.spans[t][0], high = self.spans[t][1]
        return low + high - i if <unsigned>(i - low) <= <unsigned>(high - low) else i

    cdef inline int index(self, int city) noexcept nogil:
        cdef int t, i = index_on(&self.ring, city)
        for t in range(self.trials):
            i = self.moved(t, i)
        return i

    cdef inline int city(self, int i) noexcept nogil:
        cdef int t
        for t in range(self.trials - 1, -1, -1):
            i = self.moved(t, i)
        return city_at(&self.ring, i)

    cdef inline bint is_added(self, int a, int b) noexcept nogil:
        cdef int t
        for t in range(self.trials):
            if self.added[t][0] ^ self.added[t][1] == a ^ b and self.added[t][0] in (a, b):
                return True
        return False

    cdef inline bint closes(self, int head, double gain) noexcept nogil:
        return gain - distance(&self.cities, head, self.anchor) > self.rounding

    cdef bint improves(self, int way) noexcept nogil:
        """Cut the anchor's edge on one side, and look for reversals that shorten the tour."""
        face(&self.ring, self.anchor, way)
        self.trials = 0
        cdef int head = city_at(&self.ring, 0)
        cdef double gain = distance(&self.cities, self.anchor, head)
        return self.extends(head, gain) or self.shifts(head, gain)

    cdef bint extends(self, int head, double gain) noexcept nogil:
        """Join the head of the path to a near city, whose predecessor becomes the head."""
        cdef int breadth = EXCHANGE_BREADTH if self.trials == 0 else max(4 - self.trials, 1)
        cdef double gains[EXCHANGE_BREADTH + 1]
        cdef int steps[EXCHANGE_BREADTH + 1]
        cdef int k, c, d, i, j, count = 0
        cdef double more
        for k in range(self.near.shape[1]):
            if self.gaps[head, k] >= gain:
                break
            c = self.near[head, k]
            i = self.index(c)
            if not 1 < i < self.n - 1:
                continue
            d = self.city(i - 1)
            if self.is_added(c, d):
                continue
            more = gain - self.gaps[head, k] + distance(&self.cities, c, d)
            if self.closes(d, more):
                self.attempt(0, i - 1, head, c)
                return True
            j = count
            while j and gains[j - 1] < more:
                gains[j], steps[j] = gains[j - 1], steps[j - 1]
                j -= 1
            gains[j], steps[j], count = more, i, min(count + 1, breadth)
        for j in range(count if self.trials < EXCHANGE_DEPTH else 0):
            self.attempt(0, steps[j] - 1, head, self.city(steps[j]))
            if self.extends(self.city(0), gains[j]):
                return True
            self.trials -= 1
        return False

    cdef bint shifts(self, int head, double gain) noexcept nogil:
        """The 3-opt moves that no two reversals reach with a gain: head..c d closes a loop at c,
        and d opens it again at e f. The most promising is extended."""
        cdef int k, m, c, d, e, f, i, j, side, best_i = 0, best_j = 0, best_side = 0
        cdef double first, second, most = 0
        for k in range(self.near.shape[1]):
            if self.gaps[head, k] >= gain:
                break
            c = self.near[head, k]
            i = index_on(&self.ring, c)
            if not 1 < i < self.n - 1:
                continue
            d = city_at(&self.ring, i + 1)
            first = gain - self.gaps[head, k] + distance(&self.cities, c, d)
            for m in range(self.near.shape[1]):
                if self.gaps[d, m] >= first:
                    break
                e = self.near[d, m]
                j = index_on(&self.ring, e)
                for side in range(2):
                    if j >= i or j == side == 0:
                        continue
                    f = city_at(&self.ring, j + 2 * side - 1)
                    second = first - self.gaps[d, m] + distance(&self.cities, e, f)
                    if self.closes(f, second):
                        self.shift(i, j, side)
                        return True
                    if second > most:
                        most, best_i, best_j, best_side = second, i, j, side
        if not most:
            return False
        self.shift(best_i, best_j, best_side)
        return self.extends(self.city(0), most)

    cdef void shift(self, int i, int j, int side) noexcept nogil:
        cdef int head = self.city(0), c = self.city(i), d = self.city(i + 1), e = self.city(j)
        self.attempt(0, j + side - 1, head, c)
        self.attempt(j + side, i, d, e)
        if side:
            self.attempt(0, i, d, e)


@cython.final
cdef class TourMerge:
    """Partition crossover (Whitley, Hains and Howe, 2009).

    The edges in which two tours differ fall into connected parts. The shorter tour takes the
    other's edges in each part, or pair of parts, where that is no longer and leaves one loop.
    """
    cdef Cities owner  # of `cities`
    cdef Distances cities
    cdef Ring rings[2]
    cdef int32_t[::1] part, differing, parts, stuck
    cdef int32_t[:, ::1] sides  # [tour, city]: as `both_sides`, among the differing cities alone
    cdef int32_t[:, ::1] ahead  # [tour, city]: the next differing city
    cdef double[::1] rise  # [part]
    cdef uint8_t[::1] taken  # [part]
    cdef int n, count

    def __init__(self, Cities cities):
        self.owner, self.cities, self.n = cities, cities.view, cities.n
        self.part, self.differing, self.parts, self.stuck = np.zeros((4, self.n), np.int32)
        self.sides, self.ahead = np.zeros((2, 2, self.n), np.int32)
        self.rise, self.taken = np.zeros(self.n), np.zeros(self.n, np.uint8)

    def merge(self, int32_t[:, ::1] one, int32_t[:, ::1] other, int32_t[:, ::1] child):
        cdef int i, city = 0, last
        self.rings[0], self.rings[1] = ring_of(&one[0, 0], self.n), ring_of(&other[0, 0], self.n)
        if tour_length(&self.cities, self.rings[1]) < tour_length(&self.cities, self.rings[0]):
            self.rings[0], self.rings[1] = self.rings[1], self.rings[0]
        self.choose(self.partition())
        last = beside(self.source(0), 0, -1)
        for i in range(self.n):
            child[0, i], child[1, city] = city, i
            last, city = city, both_sides(self.source(city), city) ^ last

    cdef inline Ring *source(self, int city) noexcept nogil:
        return &self.rings[self.taken[self.part[city]]]

    cdef int partition(self) noexcept nogil:
        """Find the parts and what each would add to the length; return their number."""
        cdef int t, i, a, b, parts = 0
        cdef int32_t *part = &self.part[0]
        for a in range(self.n):
            part[a], self.rise[a], self.taken[a] = a, 0, False
        for t in range(2):
            self.count = 0
            for i in range(self.n):
                a = self.rings[t].order[i]
                if relinked(&self.rings[t], &self.rings[1 - t], a):
                    self.differing[self.count] = a
                    self.count += 1
            for i in range(self.count):
                a = self.differing[i]
                self.ahead[t, a] = self.differing[(i + 1) % self.count]
                self.sides[t, a] = self.ahead[t, a] ^ self.differing[(i or self.count) - 1]
                b = beside(&self.rings[t], a, 1)
                if not has_edge(&self.rings[1 - t], a, b):
                    self.rise[a] += (2 * t - 1) * distance(&self.cities, a, b)
                    unite(part, a, b)
        for i in range(self.count):
            a = self.differing[i]
            part[a] = find(part, a)
            if part[a] == a:
                self.parts[parts] = a
                parts += 1
            else:
                self.rise[part[a]] += self.rise[a]
        return parts

    cdef bint takes(self, int one, int other) noexcept nogil:
        """Take these parts if that leaves one loop."""
        self.taken[one] = self.taken[other] = True
        cdef int first = self.differing[0], steps = 1
        cdef int last = first, city = self.ahead[self.taken[self.part[first]], first]
        cdef int t
        while city != first:
            t = self.taken[self.part[city]]
            last, city = city, self.sides[t, city] ^ last
            steps += 1
        self.taken[one] = self.taken[other] = steps == self.count
        return steps == self.count

    cdef void choose(self, int parts) noexcept nogil:
        cdef int i, j, a, b, stuck = 0, pairs = 0
        for i in range(parts):
            a = self.parts[i]
            if self.rise[a] > 0 or not self.takes(a, a):
                self.stuck[stuck] = a
                stuck += 1
        # Two parts that each split the tour can mend it together, if they interleave.
        for i in range(stuck):
            for j in range(i):
                a, b = self.stuck[i], self.stuck[j]
                if self.rise[a] + self.rise[b] < 0 and not self.taken[a] | self.taken[b]:
                    self.takes(a, b)
                    pairs += 1
                    if pairs == MOST_PAIRS:
                        return
