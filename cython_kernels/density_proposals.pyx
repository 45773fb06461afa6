"""A density's proposals: random steps, and jumps drawn from a mixture of normals."""
from .numerics import aligned_zeros

cimport cython
from libc.math cimport INFINITY, exp as fast_exp, fabs, rint

from density_math cimport DOUBLES, copy_point, log_sum_exp
from lanes cimport load_doubles, store_doubles, sum_doubles, vd, zero_doubles

from .density_walkers cimport Points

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


@cython.final
cdef class Proposals:
    """A mixture of normals and the settings of proposals, at some temperatures: the anchors.

    A walker uses the nearest anchor. A component has the same axes at every anchor, so that its
    matrices stay in the cache. Products with a matrix are queued, and made ABREAST at a time.
    """

    def __init__(self, borders, settings, heights, shares, means, widths, precisions, axes,
                 whiteners, period, extent):
        if not 0 < len(axes) <= MOST_COMPONENTS:
            raise ValueError(f"a mixture must have from 1 to {MOST_COMPONENTS} components")
        self.borders, self.settings = borders, settings
        self.heights, self.shares = heights, shares
        self.means, self.widths, self.precisions = means, widths, precisions
        self.axes, self.whiteners = axes, whiteners
        self.period, self.extent, self.periodic = period, extent, period.any()
        self.components, self.dim, self.padded = len(axes), len(period), means.shape[2]
        self.steps = aligned_zeros([self.components, ABREAST, self.padded], float)
        self.offsets = aligned_zeros([ABREAST, self.padded], float)

    cdef Py_ssize_t propose_all(self, Points walkers, const double *betas, Trial *trials,
                                const double *normals, const float *randoms, Py_ssize_t row,
                                double *proposed, Py_ssize_t *jumpers) noexcept nogil:
        """Make a proposal for each slot. List those that are jumps, and return their number."""
        cdef Py_ssize_t slot, jumps = 0, size = self.padded + DOUBLES
        cdef const double *points = &walkers.points[0, 0]
        cdef Trial *trial
        for slot in range(walkers.count):
            trial = trials + slot
            if trial.beta != betas[slot]:
                trial.beta = betas[slot]
                trial.anchor = self.anchor(betas[slot])
                trial.scored = betas[slot] == self.settings[trial.anchor, BETA]
            trial.column = self.propose(trial.anchor, points + slot * size,
                                        normals + slot * self.dim, randoms + slot, row,
                                        proposed + slot * size)
            jumpers[jumps] = slot
            jumps += trial.column == JUMPS
        self.finish()
        return jumps

    cdef void weigh_jumps(self, Points walkers, Trial *trials, const double *proposed,
                          const Py_ssize_t *jumpers, Py_ssize_t jumps) noexcept nogil:
        """Find the mixture's log density at both ends of each jump, for the Hastings factor."""
        cdef Py_ssize_t i, slot
        cdef Trial *trial
        for i in range(jumps):
            slot = jumpers[i]
            trial = trials + slot
            if walkers.cached[slot] != trial.anchor:
                walkers.cached[slot] = trial.anchor
                self.ask(trial.anchor, &walkers.points[slot, 0], &trial.here)
            trial.there = 0
            if trial.after > -INFINITY:
                self.ask(trial.anchor, proposed + slot * (self.padded + DOUBLES), &trial.there)
        self.finish()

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
                            const float *randoms, Py_ssize_t row, double *y) noexcept nogil:
        """Queue a proposal from x, given normals z, and return the column that scores it.

        `y` is valid only after `finish()`.
        """
        cdef const double *settings = &self.settings[anchor, 0]
        cdef double kind = randoms[KIND * row] - settings[JUMP_SHARE], size = settings[STEP]
        cdef Py_ssize_t i, k = self.component(anchor, randoms[COMPONENT * row])
        cdef int score = JUMPS if kind < 0 else STEPS
        if 0 <= kind < settings[AXIS_SHARE]:
            copy_point(y, x, self.padded)
            i = min(<Py_ssize_t>(randoms[COMPONENT * row] * self.dim), self.dim - 1)
            y[i] += z[0] * self.extent[i] * fast_exp(-1 - 5 * randoms[SIZE * row])
            return NO_SCORE
        if 0 <= kind < settings[AXIS_SHARE] + settings[SMALL_SHARE]:
            size, score = size * fast_exp(-5 * randoms[SIZE * row]), NO_SCORE
        if score == JUMPS:
            x, size = &self.means[anchor, k, 0], 1
        cdef double *step = &self.steps[k, self.waiting_moves[k], 0]
        cdef const double *widths = &self.widths[anchor, k, 0]
        for i in range(self.padded // DOUBLES):
            store_doubles(step + i * DOUBLES,
                          load_doubles(z + i * DOUBLES) * load_doubles(widths + i * DOUBLES) * size)
        self.moves[k][self.waiting_moves[k]] = Displacement(x, y, score == JUMPS)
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
        """Make the queued moves. A jump of over half a period from the mean is rejected."""
        cdef const Displacement *moves = self.moves[k]
        cdef vd sums[ABREAST]
        cdef Py_ssize_t i, n, count = self.waiting_moves[k]
        for i in range(self.padded // DOUBLES):
            rows_times(&self.axes[k, i, 0, 0], &self.steps[k, 0, 0], self.dim, self.padded,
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
        """Queue the mixture's log density at x. `answer` is valid only after `finish()`."""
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
        """Do all the work that is queued."""
        cdef Py_ssize_t k
        for k in range(self.components):
            if self.waiting_moves[k]:
                self.make_moves(k)
        if self.waiting_queries:
            self.answer_queries()
