# Metropolis-Hastings walkers of a density: random steps, and jumps drawn from a mixture.
import numpy as np

cimport cython
from libc.math cimport INFINITY, exp as fast_exp, fabs, rint
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove

from arithmetic cimport minus_log, normal
from lanes cimport (
    LANES, as_bits, load_doubles, splat, store, store_doubles, sum_doubles, to_float, vd,
    vectors_for, vu, zero_doubles,
)
from streams cimport EXCURSION, PART, PROPOSAL, key_of, philox


cdef enum:
    DOUBLES = LANES // 2
    MOST_COMPONENTS = 64
    # Rows of a walker's dice: -ln u, then three uniforms.
    ACCEPT = 0
    KIND = 1
    COMPONENT = 2
    SIZE = 3
    # Columns of `odds`.
    STEP = 0  # times a component's root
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


cdef inline vd rows_times(const double *columns, const double *v, Py_ssize_t dim,
                          Py_ssize_t padded, Py_ssize_t block) noexcept nogil:
    """One vector of `transform`. Two sums halve the wait for each addition."""
    cdef const double *column = columns + block * DOUBLES
    cdef Py_ssize_t j, count = min(dim, (block + 1) * DOUBLES)
    cdef vd even = zero_doubles(), odd = zero_doubles()
    for j in range(count >> 1):
        even = even + load_doubles(column) * v[2 * j]
        odd = odd + load_doubles(column + padded) * v[2 * j + 1]
        column += 2 * padded
    return even + odd + load_doubles(column) * v[count - 1] if count & 1 else even + odd


cdef inline void transform(const double *columns, const double *v, Py_ssize_t dim,
                           Py_ssize_t padded, double *out) noexcept nogil:
    """A lower triangular matrix, stored by padded columns, times v."""
    cdef Py_ssize_t block
    for block in range(padded // DOUBLES):
        store_doubles(out + block * DOUBLES, rows_times(columns, v, dim, padded, block))


cdef inline void copy_point(double *to, const double *x, Py_ssize_t padded) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(padded // DOUBLES):
        store_doubles(to + i * DOUBLES, load_doubles(x + i * DOUBLES) + zero_doubles())


@cython.final
cdef class Proposals:
    """For each of some temperatures, the anchors, a mixture of normals and how to use it."""
    cdef Py_ssize_t dim, padded, components
    cdef const double[::1] borders  # the betas half way between anchors, falling
    cdef const double[:, ::1] odds  # [anchor, column]
    cdef const double[:, ::1] heights, shares  # [anchor, component]: log peak; cumulative weight
    cdef const double[:, :, ::1] means  # [anchor, component, coordinate]
    cdef const double[:, :, :, ::1] roots, whiteners  # of the covariance, and their inverses
    cdef const double[::1] period, extent
    cdef bint periodic
    cdef double[::1] work

    def __init__(self, borders, odds, heights, shares, means, roots, whiteners, period, extent):
        self.borders, self.odds, self.heights, self.shares = borders, odds, heights, shares
        self.means, self.roots, self.whiteners = means, roots, whiteners
        self.period, self.extent, self.periodic = period, extent, period.any()
        _, self.components, self.dim, self.padded = roots.shape
        self.work = aligned_zeros([self.padded], float)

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

    cdef double log_density(self, Py_ssize_t anchor, const double *x) noexcept nogil:
        """Of the mixture. Along a periodic axis, a component ends half a period from its mean."""
        cdef double terms[MOST_COMPONENTS]
        cdef double *offset = &self.work[0]
        cdef const double *mean
        cdef Py_ssize_t k, i
        cdef vd z, squares
        for k in range(self.components):
            mean = &self.means[anchor, k, 0]
            for i in range(self.padded // DOUBLES):
                store_doubles(offset + i * DOUBLES,
                              load_doubles(x + i * DOUBLES) - load_doubles(mean + i * DOUBLES))
            for i in range(self.dim if self.periodic else 0):
                if self.period[i]:
                    offset[i] -= self.period[i] * rint(offset[i] / self.period[i])
            squares = zero_doubles()
            for i in range(self.padded // DOUBLES):
                z = rows_times(&self.whiteners[anchor, k, 0, 0], offset, self.dim, self.padded, i)
                squares = squares + z * z
            terms[k] = self.heights[anchor, k] - 0.5 * sum_doubles(squares)
        return log_sum_exp(terms, self.components)

    cdef inline int propose(self, Py_ssize_t anchor, const double *x, const double *z,
                            const float *dice, Py_ssize_t row, double *y) noexcept nogil:
        """Put in y a proposal from x, given normals z; return the column that scores it."""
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
        transform(&self.roots[anchor, k, 0, 0], z, self.dim, self.padded, y)
        if score == JUMPS:
            x, size = &self.means[anchor, k, 0], 1
            for i in range(self.dim if self.periodic else 0):
                if self.period[i] and fabs(y[i]) > 0.5 * self.period[i]:
                    y[i] = INFINITY
        for i in range(self.padded // DOUBLES):
            store_doubles(y + i * DOUBLES,
                          load_doubles(x + i * DOUBLES) + load_doubles(y + i * DOUBLES) * size)
        return score


@cython.final
cdef class Draws:
    """The points at one temperature, at every `stride`-th sweep. When full, the stride doubles."""
    cdef readonly double[:, ::1] rows  # the sweep, the chain, the log density and the point
    cdef public int64_t count, stride
    cdef public double beta

    def __init__(self, limit, dim):
        self.rows, self.stride = np.zeros((limit, 3 + dim)), 1

    cdef void add(self, int64_t sweep, Py_ssize_t chain, double value,
                  const double *x) noexcept nogil:
        cdef Py_ssize_t i, kept
        while self.count == self.rows.shape[0] and sweep & (self.stride - 1) == 0:
            self.stride, kept = 2 * self.stride, 0
            for i in range(self.count):
                if <int64_t>self.rows[i, 0] & (self.stride - 1) == 0:
                    memmove(&self.rows[kept, 0], &self.rows[i, 0], self.rows.strides[0])
                    kept += 1
            self.count = kept
        if sweep & (self.stride - 1) == 0:
            i, self.count = self.count, self.count + 1
            self.rows[i, 0], self.rows[i, 1], self.rows[i, 2] = sweep, chain, value
            memcpy(&self.rows[i, 3], x, self.rows.strides[0] - 24)


cdef class Points(Walkers):
    """A point in each slot. A sweep is one proposal for each, evaluated in one batch."""
    cdef Landscape landscape
    cdef Draws draws
    cdef Proposals proposals
    cdef Py_ssize_t slots, dim, padded, batch
    cdef readonly double[:, ::1] points  # [slot, padded coordinates, the log prior, the energy]
    cdef double[:, ::1] stashed, proposed, found  # found: [(log prior, energy), slot]
    cdef double[:, ::1] scores  # [anchor, column]
    cdef readonly double[:, ::1] bridges  # [(coldest, hottest), side], since the last measurement
    cdef Py_ssize_t[:, ::1] moves  # [slot, (anchor, column)]
    cdef double[:, ::1] known  # [slot, (anchor or -1, the log density of its mixture here)]
    cdef double[::1] anchored  # [slot]: the beta that its anchor was found for
    cdef double[::1] normals  # random numbers for `batch` sweeps
    cdef float[:, ::1] dice
    cdef int64_t drawn
    cdef uint32_t purpose

    def __init__(self, seed, chains, rungs, Landscape landscape, Draws draws):
        super().__init__(seed, chains, rungs, 1, 0)
        self.landscape, self.draws, self.slots = landscape, draws, chains * rungs
        self.dim, self.padded = landscape.dim, (landscape.dim + DOUBLES - 1) // DOUBLES * DOUBLES
        self.points, self.stashed, self.proposed = aligned_zeros(
            (3, self.slots, self.padded + DOUBLES), float)
        self.found, self.bridges = np.zeros((2, self.slots)), np.zeros((2, 2))
        self.moves, self.anchored = np.zeros((self.slots, 2), np.intp), np.zeros(self.slots)
        self.batch, self.drawn, self.purpose = (63 + self.slots) // self.slots, -1, PROPOSAL
        self.normals = aligned_zeros([(self.batch * self.slots * self.dim + 31) // 32 * 32], float)
        self.dice = np.zeros((4, self.batch * self.slots + LANES), np.float32)
        landscape.reserve(self.slots)

    def use(self, Proposals proposals, scores):
        self.proposals, self.scores = proposals, scores
        self.anchored[:] = -1
        self.forget()

    def forget(self):
        """Call this after changing `points`."""
        self.known = np.full((self.slots, 2), -1.0)

    cdef void draw(self, int64_t batch) noexcept nogil:
        cdef vu words[4]
        cdef float pair[2][LANES]
        cdef Py_ssize_t vector, k, i, count = self.batch * self.slots
        cdef Py_ssize_t half = self.normals.shape[0] // 2
        cdef double *normals = &self.normals[0]
        for vector in range(vectors_for(count)):
            philox(key_of(self.seed, batch, self.purpose), places_from(vector * LANES), splat(0),
                   words)
            store(&self.dice[ACCEPT, vector * LANES], as_bits(minus_log(words[ACCEPT])))
            for k in range(1, 4):
                store(&self.dice[k, vector * LANES],
                      as_bits(to_float(words[k] >> 8) * <float>(1.0 / (1 << 24))))
        for vector in range(half // LANES):
            philox(key_of(self.seed, batch, self.purpose + PART), places_from(vector * LANES),
                   splat(0), words)
            for k in range(2):
                store(pair[k], as_bits(normal(words[2 * k], words[2 * k + 1])))
            for k in range(2):
                for i in range(LANES):
                    normals[k * half + vector * LANES + i] = pair[k][i]

    cdef int step(self, int64_t sweep) except -1 nogil:
        cdef const double *betas = &self.beta[0, 0]
        cdef Py_ssize_t slot, first = sweep % self.batch * self.slots
        if self.drawn != 2 * (sweep // self.batch) + (self.purpose == PROPOSAL):
            self.drawn = 2 * (sweep // self.batch) + (self.purpose == PROPOSAL)
            self.draw(sweep // self.batch)
        for slot in range(self.slots):
            if self.anchored[slot] != betas[slot]:
                self.anchored[slot] = betas[slot]
                self.moves[slot, 0] = self.proposals.anchor(betas[slot])
            self.moves[slot, 1] = self.proposals.propose(
                self.moves[slot, 0], &self.points[slot, 0],
                &self.normals[(first + slot) * self.dim], &self.dice[0, first + slot],
                self.dice.shape[1], &self.proposed[slot, 0])
        self.landscape.evaluate(&self.proposed[0, 0], self.slots, self.padded + DOUBLES,
                                &self.found[0, 0], &self.found[1, 0])
        for slot in range(self.slots):
            self.decide(slot, betas[slot], self.dice[ACCEPT, first + slot])
        return 0

    cdef inline void decide(self, Py_ssize_t slot, double beta, float noise) noexcept nogil:
        cdef double *x = &self.points[slot, 0]
        cdef double *y = &self.proposed[slot, 0]
        cdef Py_ssize_t anchor = self.moves[slot, 0], column = self.moves[slot, 1]
        cdef double old = x[self.padded] - beta * x[self.padded + 1]
        cdef double new = self.found[0, slot] - beta * self.found[1, slot]
        cdef bint scored = beta == self.proposals.odds[anchor, BETA]
        cdef double *known = &self.known[slot, 0]
        cdef double drawn = 0
        if column == JUMPS:
            if known[0] != anchor:
                known[0], known[1] = anchor, self.proposals.log_density(anchor, x)
            drawn = self.proposals.log_density(anchor, y) if new > -INFINITY else 0
            old, new = old - known[1], new - drawn
            if scored and self.purpose == PROPOSAL and anchor in (0, self.scores.shape[0] - 1):
                self.add_to_bridge(anchor, new, old)
        cdef bint accepted = new - old + noise >= 0
        self.scores[anchor, column] += scored
        self.scores[anchor, column + 1] += scored & accepted
        if accepted:
            copy_point(x, y, self.padded)
            x[self.padded], x[self.padded + 1] = self.found[0, slot], self.found[1, slot]
            known[0], known[1] = anchor if column == JUMPS else -1, drawn

    cdef void add_to_bridge(self, Py_ssize_t anchor, double drawn, double held) noexcept nogil:
        """Bennett's (1976) two sums, whose ratio is Z over its guess."""
        cdef double guess = self.proposals.odds[anchor, LOG_Z]
        cdef double terms[2]
        cdef int side
        terms[0], terms[1] = guess - drawn, held - guess
        for side in range(2):
            terms[side] = 1 / (1 + fast_exp(terms[side]))
            self.scores[anchor, BRIDGE + side] += terms[side]
            self.bridges[<Py_ssize_t>(anchor > 0), side] += terms[side]

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t chain, rung
        cdef int64_t sweep
        cdef const double *x
        for sweep in range(start, stop):
            self.step(sweep)
            for chain in range(self.chains if (sweep + 1) & (self.draws.stride - 1) == 0 else 0):
                for rung in range(self.rungs):
                    if self.beta[chain, rung] == self.draws.beta:
                        x = &self.points[chain * self.rungs + rung, 0]
                        self.draws.add(sweep + 1, chain, x[self.padded] - x[self.padded + 1], x)
        return 0

    cdef int tally(self, bint observing) except -1 nogil:
        cdef double *energy = &self.energy[0, 0, 0]
        cdef Py_ssize_t slot
        for slot in range(self.slots):
            energy[slot] = self.points[slot, self.padded + 1]
        return 0

    cdef void observe(self, Recorder recorder) noexcept nogil:
        """The two sums of the bridge, at the ends of the ladder, then each coordinate."""
        cdef Py_ssize_t chain, rung, i, end
        cdef double *sums
        for end in range(2):
            sums = recorder.observables(end * (recorder.betas.shape[0] - 1))
            for i in range(2):
                sums[i] += self.bridges[end, i]
                self.bridges[end, i] = 0
        for chain in range(self.chains):
            for rung in range(self.rungs):
                sums = recorder.observables(self.level[chain, rung]) + 2
                for i in range(self.dim):
                    sums[i] += self.points[chain * self.rungs + rung, i]

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef Py_ssize_t slot, i, size = self.padded + DOUBLES
        cdef double *x
        cdef vd held
        for slot in range(self.slots):
            if swapped[slot]:
                self.known[slot, 0] = self.known[slot + 1, 0] = -1
                x = &self.points[slot, 0]
                for i in range(size // DOUBLES):
                    held = load_doubles(x)
                    store_doubles(x, load_doubles(x + size))
                    store_doubles(x + size, held)
                    x += DOUBLES

    cdef void stash(self) noexcept nogil:
        memcpy(&self.stashed[0, 0], &self.points[0, 0], self.slots * self.points.strides[0])

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        self.known[chain * self.rungs:(chain + 1) * self.rungs, 0] = -1
        memcpy(&self.points[chain * self.rungs, 0], &self.stashed[chain * self.rungs, 0],
               self.rungs * self.points.strides[0])

    cdef int excursion(self, int64_t number) except -1 nogil:
        self.purpose = EXCURSION
        self.step(number)
        self.purpose = PROPOSAL
        return 0
