# A density's proposals: random steps, and jumps drawn from a mixture of normals.
import numpy as np

cimport cython
from libc.math cimport INFINITY, exp as fast_exp, fabs, rint

from lanes cimport LANES, load_doubles, store_doubles, sum_doubles, vd, zero_doubles


cdef enum:
    DOUBLES = LANES // 2
    MOST_COMPONENTS = MOST_TERMS
    ABREAST = 4  # points that share one reading of a matrix
    # Rows of a walker's dice: -ln u, then three uniforms.
    ACCEPT = 0
    KIND = 1
    COMPONENT = 2
    SIZE = 3
    # Columns of `odds`.
    STEP = 0  # times a component's widths
    JUMP_SHARE = 1
    AXIS_SHARE = 2  # steps along one axis, of any size up to its extent
    SMALL_SHARE = 3  # steps far smaller than STEP
    LOG_Z = 4  # a guess, about which the bridge to the mixture is summed
    BETA = 5  # the anchor's own; only moves at that very beta are scored
    # Columns of `scores`; tried and accepted come in pairs.
    STEPS = 0
    JUMPS = 2
    BRIDGE = 4  # from the mixture's side, then the target's
    NO_SCORE = 6
    SCORES = 8

padding = DOUBLES
score_columns = SCORES
most_components = MOST_COMPONENTS


cdef inline void rows_times(const double *rows, const double *vectors, Py_ssize_t dim,
                            Py_ssize_t padded, const Py_ssize_t abreast, vd *out) noexcept nogil:
    """A vector's worth of a matrix's rows, stored by column, times `abreast` padded vectors."""
    cdef Py_ssize_t j, n
    for n in range(abreast):
        out[n] = load_doubles(rows) * vectors[n * padded]
    for j in range(1, dim):
        for n in range(abreast):
            out[n] = out[n] + load_doubles(rows + j * DOUBLES) * vectors[n * padded + j]


cdef inline void copy_point(double *to, const double *x, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded // DOUBLES):
        store_doubles(to + i * DOUBLES, load_doubles(x + i * DOUBLES) + zero_doubles())


cdef struct Move:
    # From `origin` to `target`, along the axes of a component.
    const double *origin
    double *target
    bint jump


cdef struct Query:
    Py_ssize_t anchor
    const double *point
    double *answer


@cython.final
cdef class Proposals:
    """For each of some temperatures, the anchors, a mixture of normals and how to use it.

    A component has the same axes at every anchor, so that its matrices stay in the cache. Work
    for a matrix waits until there is enough to go ABREAST, or until `finish`.
    """
    cdef Py_ssize_t dim, padded, components
    cdef const double[::1] borders  # the betas half way between anchors, falling
    cdef const double[:, ::1] odds  # [anchor, column]
    cdef const double[:, ::1] heights, shares  # [anchor, component]: log peak; cumulative weight
    cdef const double[:, :, ::1] means  # [anchor, component, coordinate]
    cdef const double[:, :, ::1] widths, precisions  # [anchor, component, axis]
    cdef const double[:, :, :, ::1] axes, whiteners  # [component, vector of rows, column, lane]
    cdef const double[::1] period, extent
    cdef bint periodic
    cdef double[:, :, ::1] strides  # [component, move, axis]
    cdef double[:, ::1] offsets  # [query, coordinate]
    cdef Move moves[MOST_COMPONENTS][ABREAST]
    cdef Query queries[ABREAST]
    cdef int waiting_moves[MOST_COMPONENTS]
    cdef int waiting_queries

    def __init__(self, borders, odds, heights, shares, means, widths, precisions, axes, whiteners,
                 period, extent):
        self.borders, self.odds, self.heights, self.shares = borders, odds, heights, shares
        self.means, self.widths, self.precisions = means, widths, precisions
        self.axes, self.whiteners = axes, whiteners
        self.period, self.extent, self.periodic = period, extent, period.any()
        self.components, self.dim, self.padded = len(axes), len(period), means.shape[2]
        self.strides = aligned_zeros([self.components, ABREAST, self.padded], float)
        self.offsets = aligned_zeros([ABREAST, self.padded], float)

    cdef Py_ssize_t anchor(self, double beta) noexcept nogil:
        cdef Py_ssize_t low = 0, high = self.borders.shape[0], middle
        while low < high:
            middle = (low + high) >> 1
            if beta < self.borders[middle]:
                low = middle + 1
            else:
                high = middle
        return low

    cdef inline Py_ssize_t component(self, Py_ssize_t anchor, double u) noexcept nogil:
        cdef Py_ssize_t k, chosen = 0
        for k in range(self.components - 1):
            chosen += u > self.shares[anchor, k]
        return chosen

    cdef inline int propose(self, Py_ssize_t anchor, const double *x, const double *z,
                            const float *dice, Py_ssize_t row, double *y) noexcept nogil:
        """Have y made a proposal from x, given normals z; return the column that scores it."""
        cdef const double *odds = &self.odds[anchor, 0]
        cdef double kind = dice[KIND * row] - odds[JUMP_SHARE], size = odds[STEP]
        cdef Py_ssize_t i, k = self.component(anchor, dice[COMPONENT * row])
        cdef int score = JUMPS if kind < 0 else STEPS
        if 0 <= kind < odds[AXIS_SHARE]:
            copy_point(y, x, self.padded)
            i = min(<Py_ssize_t>(dice[COMPONENT * row] * self.dim), self.dim - 1)
            y[i] += z[0] * self.extent[i] * fast_exp(-1 - 5 * dice[SIZE * row])
            return NO_SCORE
        if 0 <= kind < odds[AXIS_SHARE] + odds[SMALL_SHARE]:
            size, score = size * fast_exp(-5 * dice[SIZE * row]), NO_SCORE
        if score == JUMPS:
            x, size = &self.means[anchor, k, 0], 1
        cdef double *stride = &self.strides[k, self.waiting_moves[k], 0]
        cdef const double *widths = &self.widths[anchor, k, 0]
        for i in range(self.padded // DOUBLES):
            store_doubles(stride + i * DOUBLES,
                          load_doubles(z + i * DOUBLES) * load_doubles(widths + i * DOUBLES) * size)
        self.moves[k][self.waiting_moves[k]] = Move(x, y, score == JUMPS)
        self.waiting_moves[k] += 1
        if self.waiting_moves[k] == ABREAST:
            self.make_moves(k)
        return score

    cdef void make_moves(self, Py_ssize_t k) noexcept nogil:
        if self.waiting_moves[k] == 1:
            self.move_abreast(k, 1)
        else:
            self.move_abreast(k, ABREAST)

    cdef inline void move_abreast(self, Py_ssize_t k, const Py_ssize_t abreast) noexcept nogil:
        """Along a periodic axis, a component ends half a period from its mean."""
        cdef const Move *moves = self.moves[k]
        cdef vd sums[ABREAST]
        cdef Py_ssize_t i, n, count = self.waiting_moves[k]
        for i in range(self.padded // DOUBLES):
            rows_times(&self.axes[k, i, 0, 0], &self.strides[k, 0, 0], self.dim, self.padded,
                       abreast, sums)
            for n in range(abreast):
                if n < count:
                    store_doubles(moves[n].target + i * DOUBLES,
                                  load_doubles(moves[n].origin + i * DOUBLES) + sums[n])
        for n in range(count if self.periodic else 0):
            for i in range(self.dim if moves[n].jump else 0):
                if 0 < self.period[i] < 2 * fabs(moves[n].target[i] - moves[n].origin[i]):
                    moves[n].target[i] = INFINITY
        self.waiting_moves[k] = 0

    cdef inline void ask(self, Py_ssize_t anchor, const double *x, double *answer) noexcept nogil:
        """Have the mixture's log density at x put in `answer`."""
        self.queries[self.waiting_queries] = Query(anchor, x, answer)
        self.waiting_queries += 1
        if self.waiting_queries == ABREAST:
            self.answer_queries()

    cdef void answer_queries(self) noexcept nogil:
        cdef double terms[ABREAST][MOST_COMPONENTS]
        cdef vd z[ABREAST]
        cdef vd squares[ABREAST]
        cdef Py_ssize_t anchors[ABREAST]
        cdef Py_ssize_t k, i, n, count = self.waiting_queries
        for n in range(ABREAST):
            anchors[n] = self.queries[n].anchor
        for k in range(self.components):
            for n in range(count):
                self.subtract(self.queries[n].point, &self.means[anchors[n], k, 0],
                              &self.offsets[n, 0])
            for n in range(ABREAST):
                squares[n] = zero_doubles()
            for i in range(self.padded // DOUBLES):
                rows_times(&self.whiteners[k, i, 0, 0], &self.offsets[0, 0], self.dim, self.padded,
                           ABREAST, z)
                for n in range(ABREAST):
                    squares[n] = squares[n] + z[n] * z[n] * load_doubles(
                        &self.precisions[anchors[n], k, i * DOUBLES])
            for n in range(ABREAST):
                terms[n][k] = self.heights[anchors[n], k] - 0.5 * sum_doubles(squares[n])
        for n in range(count):
            self.queries[n].answer[0] = log_sum_exp(terms[n], self.components)
        self.waiting_queries = 0

    cdef inline void subtract(self, const double *x, const double *mean,
                              double *offset) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.padded // DOUBLES):
            store_doubles(offset + i * DOUBLES,
                          load_doubles(x + i * DOUBLES) - load_doubles(mean + i * DOUBLES))
        for i in range(self.dim if self.periodic else 0):
            if self.period[i]:
                offset[i] -= self.period[i] * rint(offset[i] / self.period[i])

    cdef inline void finish(self) noexcept nogil:
        """Do the work that waits."""
        cdef Py_ssize_t k
        for k in range(self.components):
            if self.waiting_moves[k]:
                self.make_moves(k)
        if self.waiting_queries:
            self.answer_queries()
