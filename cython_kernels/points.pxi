# Metropolis-Hastings walkers of a density, and their draws.
import numpy as np

cimport cython
from libc.math cimport INFINITY, exp as fast_exp
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove

from arithmetic cimport minus_log, normal
from lanes cimport (
    LANES, as_bits, load_doubles, splat, store, store_doubles, to_float, vd, vectors_for, vu,
)
from streams cimport EXCURSION, PART, PROPOSAL, key_of, philox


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


cdef struct Slot:
    double beta  # that `anchor` was found for
    int64_t anchor, scored  # and whether that is the anchor's very beta
    int64_t column  # that scores the present move
    int64_t known  # the anchor that `here` is of, or -1
    double here, there  # the log density of the mixture, at the point and at its proposal
    double before, after  # the two sides of the move's log odds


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
    cdef uint8_t[:, ::1] notes  # a `Slot` for each
    cdef Py_ssize_t[::1] jumpers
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
        self.notes = np.zeros((self.slots, sizeof(Slot)), np.uint8)
        self.jumpers = np.zeros(self.slots, np.intp)
        self.batch, self.drawn, self.purpose = (63 + self.slots) // self.slots, -1, PROPOSAL
        count = (self.batch * self.slots * self.dim + 31) // 32 * 32
        self.normals = aligned_zeros([count + DOUBLES], float)[:count]  # read in whole vectors
        self.dice = np.zeros((4, self.batch * self.slots + LANES), np.float32)
        landscape.reserve(self.slots)

    def use(self, Proposals proposals, scores):
        self.proposals, self.scores = proposals, scores
        self.forget()

    def forget(self):
        """Call this after changing `points`."""
        for index in range(self.slots):
            self.slot(index).beta = self.slot(index).known = -1

    cdef inline Slot *slot(self, Py_ssize_t index) noexcept nogil:
        return <Slot *>&self.notes[index, 0]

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
        """Jumps and steps are sorted, and moves accepted, without branches: both are random."""
        cdef const double *betas = &self.beta[0, 0]
        cdef Py_ssize_t slot, i, jumps = 0, first = sweep % self.batch * self.slots
        cdef Slot *slots = self.slot(0)
        cdef Py_ssize_t *jumpers = &self.jumpers[0]
        if self.drawn != 2 * (sweep // self.batch) + (self.purpose == PROPOSAL):
            self.drawn = 2 * (sweep // self.batch) + (self.purpose == PROPOSAL)
            self.draw(sweep // self.batch)
        for slot in range(self.slots):
            if slots[slot].beta != betas[slot]:
                slots[slot].beta = betas[slot]
                slots[slot].anchor = self.proposals.anchor(betas[slot])
                slots[slot].scored = betas[slot] == self.proposals.odds[slots[slot].anchor, BETA]
            slots[slot].column = self.proposals.propose(
                slots[slot].anchor, &self.points[slot, 0],
                &self.normals[(first + slot) * self.dim], &self.dice[0, first + slot],
                self.dice.shape[1], &self.proposed[slot, 0])
            jumpers[jumps] = slot
            jumps += slots[slot].column == JUMPS
        self.proposals.finish()
        self.landscape.evaluate(&self.proposed[0, 0], self.slots, self.padded + DOUBLES,
                                &self.found[0, 0], &self.found[1, 0])
        for slot in range(self.slots):
            slots[slot].before = (self.points[slot, self.padded]
                                  - betas[slot] * self.points[slot, self.padded + 1])
            slots[slot].after = self.found[0, slot] - betas[slot] * self.found[1, slot]
        for i in range(jumps):
            self.weigh_jump(jumpers[i], slots + jumpers[i])
        self.proposals.finish()
        for i in range(jumps):
            self.correct_jump(slots + jumpers[i])
        for slot in range(self.slots):
            self.decide(slot, slots + slot, self.dice[ACCEPT, first + slot])
        return 0

    cdef inline void weigh_jump(self, Py_ssize_t index, Slot *slot) noexcept nogil:
        """Ask for the mixture's density at both ends."""
        if slot.known != slot.anchor:
            slot.known = slot.anchor
            self.proposals.ask(slot.anchor, &self.points[index, 0], &slot.here)
        slot.there = 0
        if slot.after > -INFINITY:
            self.proposals.ask(slot.anchor, &self.proposed[index, 0], &slot.there)

    cdef inline void correct_jump(self, Slot *slot) noexcept nogil:
        """The Hastings factor."""
        slot.before, slot.after = slot.before - slot.here, slot.after - slot.there
        if slot.scored and self.purpose == PROPOSAL:
            if slot.anchor in (0, self.scores.shape[0] - 1):
                self.add_to_bridge(slot.anchor, slot.after, slot.before)

    cdef inline void decide(self, Py_ssize_t index, Slot *slot, float noise) noexcept nogil:
        cdef double *ends[2]
        cdef double densities[2]
        cdef bint accepted = slot.after - slot.before + noise >= 0
        ends[0], ends[1] = &self.points[index, 0], &self.proposed[index, 0]
        densities[0], densities[1] = slot.here, slot.there
        self.scores[slot.anchor, slot.column] += slot.scored
        self.scores[slot.anchor, slot.column + 1] += slot.scored & accepted
        ends[1][self.padded], ends[1][self.padded + 1] = self.found[0, index], self.found[1, index]
        copy_point(ends[0], ends[accepted], self.padded)
        ends[0][self.padded] = ends[accepted][self.padded]
        ends[0][self.padded + 1] = ends[accepted][self.padded + 1]
        slot.here = densities[accepted]
        slot.known |= -(accepted & (slot.column != JUMPS))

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
                self.slot(slot).known = self.slot(slot + 1).known = -1
                x = &self.points[slot, 0]
                for i in range(size // DOUBLES):
                    held = load_doubles(x)
                    store_doubles(x, load_doubles(x + size))
                    store_doubles(x + size, held)
                    x += DOUBLES

    cdef void stash(self) noexcept nogil:
        memcpy(&self.stashed[0, 0], &self.points[0, 0], self.slots * self.points.strides[0])

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        cdef Py_ssize_t rung
        for rung in range(self.rungs):
            self.slot(chain * self.rungs + rung).known = -1
        memcpy(&self.points[chain * self.rungs, 0], &self.stashed[chain * self.rungs, 0],
               self.rungs * self.points.strides[0])

    cdef int excursion(self, int64_t number) except -1 nogil:
        self.purpose = EXCURSION
        self.step(number)
        self.purpose = PROPOSAL
        return 0
