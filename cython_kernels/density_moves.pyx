"""The Metropolis-Hastings move of a density's walkers."""
import numpy as np

from .numerics import aligned_zeros

from libc.math cimport exp as fast_exp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from arithmetic cimport minus_log, normal
from density_math cimport DOUBLES, copy_point
from lanes cimport LANES, as_bits, splat, store, to_float, vectors_for, vu
from streams cimport PART, key_of, philox, places_from

from .core cimport Move, Temperatures
from .density_proposals cimport ACCEPT, BRIDGE, JUMPS, LOG_Z, Proposals, Trial
from .density_targets cimport Evaluator
from .density_walkers cimport Draws, Points
from .purposes cimport EXCURSION, PROPOSAL


cdef class MetropolisHastings(Move):
    """A sweep is one proposal for each slot, evaluated in one batch. It is its own reverse."""
    cdef Points points
    cdef Evaluator evaluator
    cdef Draws draws
    cdef Proposals proposals
    cdef uint64_t seed
    cdef Py_ssize_t count, dim, padded, batch
    cdef double[:, ::1] proposed  # laid out like the walkers' points
    cdef double[:, ::1] found  # [(log prior, energy), slot] of the proposals
    cdef double[:, ::1] scores  # [anchor, column]
    cdef readonly double[:, ::1] bridges  # [(coldest, hottest), side], since the last measurement
    cdef uint8_t[:, ::1] trials  # a `Trial` for each slot
    cdef Py_ssize_t[::1] jumpers
    cdef double[::1] normals  # random numbers for `batch` sweeps
    cdef float[:, ::1] randoms
    cdef int64_t drawn  # which batch and purpose they are of
    cdef uint32_t purpose

    def __init__(self, Points points not None, Evaluator evaluator not None, Draws draws not None):
        self.points, self.evaluator, self.draws, self.seed = points, evaluator, draws, points.seed
        self.count, self.dim, self.padded = points.count, points.dim, points.padded
        self.proposed = aligned_zeros((self.count, self.padded + DOUBLES), float)
        self.found, self.bridges = np.zeros((2, self.count)), np.zeros((2, 2))
        self.trials = np.zeros((self.count, sizeof(Trial)), np.uint8)
        self.jumpers = np.zeros(self.count, np.intp)
        self.batch, self.drawn = (63 + self.count) // self.count, -1
        size = (self.batch * self.count * self.dim + 31) // 32 * 32
        self.normals = aligned_zeros([size + DOUBLES], float)[:size]  # read in whole vectors
        self.randoms = np.zeros((4, self.batch * self.count + LANES), np.float32)
        evaluator.reserve(self.count)

    def use(self, Proposals proposals not None, scores):
        """Make these proposals from now on, and count their outcomes in `scores`."""
        cdef Py_ssize_t slot
        self.proposals, self.scores = proposals, scores
        for slot in range(self.count):
            (<Trial *>&self.trials[slot, 0]).beta = self.points.cached[slot] = -1

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t replica, rung, rungs = self.points.rungs
        cdef int64_t sweep
        cdef const double *x
        self.purpose = PROPOSAL
        for sweep in range(start, stop):
            self.step(&slots.beta[0, 0], sweep)
            if (sweep + 1) & (self.draws.stride - 1):
                continue
            for replica in range(self.points.replicas):
                for rung in range(rungs):
                    if slots.beta[replica, rung] == self.draws.beta:
                        x = &self.points.points[replica * rungs + rung, 0]
                        self.draws.add(sweep + 1, replica, x[self.padded] - x[self.padded + 1], x)
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        self.purpose = EXCURSION
        return self.step(&slots.beta[0, 0], number)

    cdef void draw(self, int64_t batch) noexcept nogil:
        """Draw the random numbers of one batch of sweeps."""
        cdef vu words[4]
        cdef float pair[2][LANES]
        cdef Py_ssize_t vector, k, i, count = self.batch * self.count
        cdef Py_ssize_t half = self.normals.shape[0] // 2
        cdef double *normals = &self.normals[0]
        for vector in range(vectors_for(count)):
            philox(key_of(self.seed, batch, self.purpose), places_from(vector * LANES), splat(0),
                   words)
            store(&self.randoms[ACCEPT, vector * LANES], as_bits(minus_log(words[ACCEPT])))
            for k in range(1, 4):
                store(&self.randoms[k, vector * LANES],
                      as_bits(to_float(words[k] >> 8) * <float>(1.0 / (1 << 24))))
        for vector in range(half // LANES):
            philox(key_of(self.seed, batch, self.purpose + PART), places_from(vector * LANES),
                   splat(0), words)
            for k in range(2):
                store(pair[k], as_bits(normal(words[2 * k], words[2 * k + 1])))
            for k in range(2):
                for i in range(LANES):
                    normals[k * half + vector * LANES + i] = pair[k][i]

    cdef int step(self, const double *betas, int64_t sweep) except -1 nogil:
        cdef Py_ssize_t slot, i, jumps, first = sweep % self.batch * self.count
        cdef Py_ssize_t size = self.padded + DOUBLES
        cdef Trial *trials = <Trial *>&self.trials[0, 0]
        cdef Py_ssize_t *jumpers = &self.jumpers[0]
        cdef double *points = &self.points.points[0, 0]
        cdef double *proposed = &self.proposed[0, 0]
        cdef int64_t *cached = &self.points.cached[0]
        if self.proposals is None:
            with gil:
                raise ValueError("a density's move must be told its ladder before it sweeps")
        if self.drawn != 2 * (sweep // self.batch) + (self.purpose == PROPOSAL):
            self.drawn = 2 * (sweep // self.batch) + (self.purpose == PROPOSAL)
            self.draw(sweep // self.batch)
        jumps = self.proposals.propose_all(
            self.points, betas, trials, &self.normals[first * self.dim], &self.randoms[0, first],
            self.randoms.shape[1], proposed, jumpers)
        self.evaluator.evaluate(proposed, self.count, size, &self.found[0, 0], &self.found[1, 0])
        for slot in range(self.count):
            i = slot * size + self.padded
            trials[slot].before = points[i] - betas[slot] * points[i + 1]
            trials[slot].after = self.found[0, slot] - betas[slot] * self.found[1, slot]
        self.proposals.weigh_jumps(self.points, trials, proposed, jumpers, jumps)
        for i in range(jumps):
            correct_jump(self, trials + jumpers[i])
        for slot in range(self.count):
            decide(self, slot, trials + slot, points + slot * size, proposed + slot * size,
                   cached + slot, self.randoms[ACCEPT, first + slot])
        return 0


cdef inline void correct_jump(MetropolisHastings move, Trial *trial) noexcept nogil:
    """Apply the Hastings factor, and at the ends of the ladder add to the estimate of Z."""
    trial.before, trial.after = trial.before - trial.here, trial.after - trial.there
    if trial.scored and move.purpose == PROPOSAL:
        if trial.anchor in (0, move.scores.shape[0] - 1):
            add_to_bridge(move, trial.anchor, trial.after, trial.before)


cdef inline void decide(MetropolisHastings move, Py_ssize_t slot, Trial *trial, double *point,
                        double *proposal, int64_t *cached, float noise) noexcept nogil:
    """Accept or reject, without a branch, which would often be mispredicted."""
    cdef double *ends[2]
    cdef double densities[2]
    cdef Py_ssize_t padded = move.padded
    cdef bint accepted = trial.after - trial.before + noise >= 0
    ends[0], ends[1] = point, proposal
    densities[0], densities[1] = trial.here, trial.there
    move.scores[trial.anchor, trial.column] += trial.scored
    move.scores[trial.anchor, trial.column + 1] += trial.scored & accepted
    proposal[padded], proposal[padded + 1] = move.found[0, slot], move.found[1, slot]
    copy_point(point, ends[accepted], padded)
    point[padded] = ends[accepted][padded]
    point[padded + 1] = ends[accepted][padded + 1]
    trial.here = densities[accepted]
    cached[0] |= -(accepted & (trial.column != JUMPS))


cdef void add_to_bridge(MetropolisHastings move, Py_ssize_t anchor, double drawn,
                        double held) noexcept nogil:
    """Bennett's (1976) two sums, whose ratio is Z over its guess."""
    cdef double guess = move.proposals.settings[anchor, LOG_Z]
    cdef double terms[2]
    cdef int side
    terms[0], terms[1] = guess - drawn, held - guess
    for side in range(2):
        terms[side] = 1 / (1 + fast_exp(terms[side]))
        move.scores[anchor, BRIDGE + side] += terms[side]
        move.bridges[<Py_ssize_t>(anchor > 0), side] += terms[side]
