"""Distances between cities, and tours as paths that can be read from any city, either way."""
from libc.math cimport acos, ceil, cos, fabs, floor, sqrt
from libc.stdint cimport int32_t


cdef enum Metric:
    EUCLIDEAN, ROUNDED, CEILING, PSEUDO_EUCLIDEAN, MANHATTAN, MAXIMUM, GEOGRAPHICAL, TABULATED


cdef struct Distances:
    const double *data  # a row of `width` for each city: its distances, or three coordinates
    Py_ssize_t width
    Metric metric


cdef inline double distance(const Distances *cities, int a, int b) noexcept nogil:
    """With the rounding of TSPLIB 95 (Reinelt)."""
    cdef const double *p = cities.data + a * cities.width
    if cities.metric == TABULATED:
        return p[b]
    cdef const double *q = cities.data + b * cities.width
    cdef double x = fabs(p[0] - q[0]), y = fabs(p[1] - q[1]), z = fabs(p[2] - q[2])
    if cities.metric == EUCLIDEAN:
        return sqrt(x * x + y * y + z * z)
    if cities.metric == ROUNDED:
        return floor(sqrt(x * x + y * y + z * z) + 0.5)
    if cities.metric == CEILING:
        return ceil(sqrt(x * x + y * y))
    if cities.metric == PSEUDO_EUCLIDEAN:
        return ceil(sqrt((x * x + y * y) / 10))
    if cities.metric == MANHATTAN:
        return floor(x + y + z + 0.5)
    if cities.metric == MAXIMUM:
        return floor(max(x, y, z) + 0.5)
    z = 0.5 * ((1 + cos(y)) * cos(x) - (1 - cos(y)) * cos(p[0] + q[0]))
    return floor(6378.388 * acos(max(-1.0, min(z, 1.0))) + 1)


cdef struct Ring:
    # A stored tour, read as a path in one direction: its cities have indices 0 to n - 1, and the
    # last is the anchor.
    int32_t *order
    int32_t *place  # of each city in `order`
    int n, origin, way  # the anchor's place; +1 or -1


cdef inline Ring ring_of(int32_t *tour, int n) noexcept nogil:
    """`tour` holds the order of the cities, then the place of each."""
    cdef Ring ring
    ring.order, ring.place, ring.n, ring.origin, ring.way = tour, tour + n, n, n - 1, 1
    return ring


cdef inline void face(Ring *ring, int anchor, int way) noexcept nogil:
    """Read the tour from the city after `anchor`, in this direction."""
    ring.origin, ring.way = ring.place[anchor], way


cdef inline int on_ring(const Ring *ring, int i) noexcept nogil:
    """i modulo n, for i from -n to 2n - 1."""
    return i + (ring.n & -(i < 0)) - (ring.n & -(i >= ring.n))


cdef inline int city_at(const Ring *ring, int index) noexcept nogil:
    return ring.order[on_ring(ring, ring.origin + ring.way * (index + 1))]


cdef inline int index_on(const Ring *ring, int city) noexcept nogil:
    return on_ring(ring, ring.way * (ring.place[city] - ring.origin) - 1)


cdef inline int beside(const Ring *ring, int city, int way) noexcept nogil:
    return ring.order[on_ring(ring, ring.place[city] + way)]
