"""How the built-in methods move temperatures between sweeps."""
import numpy as np

from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from lanes cimport LANES, load, splat, store, vectors_for
from streams cimport exponentials, key_of, places_from

from .core cimport Move, Rule, Temperatures, Walkers
from .purposes cimport COOL_JUMP, LEVEL, SWAP

cdef double LN2 = 0.6931471805599453


cdef class Schedule(Rule):
    """Sweep number `first` + k runs at betas[k], and is recorded at level levels[k]."""
    cdef int64_t first
    cdef const int64_t[::1] levels

    def __init__(self, betas, levels, first):
        super().__init__(betas, 1)
        self.levels, self.first = levels, first

    cdef void place(self, Temperatures slots, int64_t sweep) noexcept nogil:
        cdef Py_ssize_t replica
        for replica in range(slots.beta.shape[0]):
            slots.beta[replica, 0] = self.betas[sweep - self.first]
            slots.level[replica, 0] = self.levels[sweep - self.first]


cdef enum:
    # The end of the ladder that a walker is heading for; 0 until it first reaches the hot end.
    COOLING = 1
    WARMING = 2


cdef class LadderRule(Rule):
    """Counts the traffic on a ladder, in the arrays of a `Traffic`."""
    cdef int64_t[:, ::1] moves  # [(tried, accepted), gap]
    cdef int64_t[:, ::1] flow  # [(cooling, warming), level]
    cdef int64_t[::1] trips  # [sample]
    cdef uint8_t[:, :, ::1] heading  # [replica, rung, sample]

    def __init__(self, betas, every, moves, flow, trips, heading):
        super().__init__(betas, every)
        self.reads_energy = True
        self.moves, self.flow, self.trips, self.heading = moves, flow, trips, heading

    cdef void follow(self, uint8_t *heading, Py_ssize_t n, Py_ssize_t level) noexcept nogil:
        """Count the flow and round trips of one slot's n walkers, which are at `level`."""
        cdef int64_t *trips = &self.trips[0]
        cdef uint32_t cooling = 0, warming = 0
        cdef Py_ssize_t s
        if level == self.betas.shape[0] - 1:
            for s in range(n):
                trips[s] += heading[s] == WARMING
                heading[s] = COOLING
        elif level == 0:
            for s in range(n):
                heading[s] = WARMING if heading[s] else 0
        for s in range(n):
            cooling += heading[s] & 1
            warming += heading[s] >> 1
        self.flow[0, level] += cooling
        self.flow[1, level] += warming


cdef class LevelWalk(LadderRule):
    """Simulated tempering: each replica's one walker steps along the ladder.

    It keeps its direction until a step is rejected (Sakai and Hukushima, 2016) or, if
    `reversible`, tosses a coin for it (Geyer and Thompson, 1995).
    """
    cdef const double[::1] weights
    cdef int8_t[::1] direction  # [replica]
    cdef bint reversible
    cdef public int64_t pause_from  # from this sweep on, pause when replica 0 is coldest

    def __init__(self, betas, every, weights, direction, reversible, **traffic):
        super().__init__(betas, every, **traffic)
        self.weights, self.direction, self.reversible = weights, direction, reversible

    cdef int step(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        cdef float noise[4 * LANES]
        cdef Py_ssize_t replica, i, old, new, top = self.betas.shape[0] - 1
        cdef double odds
        cdef bint accepted
        for replica in range(walkers.replicas):
            i = replica % LANES
            if i == 0:
                exponentials(key_of(walkers.seed, sweep, LEVEL), splat(0), places_from(replica),
                             noise)
            old = slots.level[replica, 0]
            if self.reversible:
                self.direction[replica] = (
                    1 if old == 0 else -1 if old == top else 1 - 2 * (noise[LANES + i] > LN2))
            new = old + self.direction[replica]
            accepted = False
            if 0 <= new <= top:
                odds = (self.weights[new] - self.weights[old]
                        - (self.betas[new] - self.betas[old]) * walkers.energy[replica, 0, 0])
                if self.reversible:  # an end has one way to go, and the other levels two
                    odds += LN2 * ((new == 0 or new == top) - (old == 0 or old == top))
                accepted = odds + noise[i] >= 0
                self.moves[0, min(old, new)] += 1
                self.moves[1, min(old, new)] += accepted
            if accepted:
                slots.level[replica, 0] = new
            else:
                self.direction[replica] *= -1
            self.follow(&self.heading[replica, 0, 0], 1, slots.level[replica, 0])
        self.paused = sweep >= self.pause_from and slots.level[0, 0] == 0
        return 0


cdef class Swaps(LadderRule):
    """Parallel tempering: even and odd pairs of levels swap in turn (Okabe et al., 2001).

    Any `cluster_move` is made just before each round of swaps.
    """
    cdef Move cluster_move
    cdef bint one_sample
    cdef uint8_t[:, :, ::1] swapped  # [replica, rung, sample]
    cdef float[:, ::1] noise  # [one of four pairs, sample]

    def __init__(self, betas, every, cluster_move, one_sample, **traffic):
        super().__init__(betas, every, **traffic)
        self.cluster_move, self.one_sample = cluster_move, one_sample
        self.swapped = np.zeros_like(self.heading)
        self.noise = np.zeros((4, self.heading.shape[2] + LANES), np.float32)

    cdef int prepare(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        if self.cluster_move is not None:
            self.cluster_move.sweep(slots, sweep, sweep + 1)
        return 0

    cdef int step(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        cdef Py_ssize_t replica, rung, pair = 0, n = walkers.samples
        # A draw has four numbers a lane. Lanes are samples or, with one sample, further pairs.
        cdef Py_ssize_t together = 4 * LANES if self.one_sample else 4
        memset(&self.swapped[0, 0, 0], 0, walkers.replicas * walkers.rungs * n)
        for replica in range(walkers.replicas):
            for rung in range(sweep // self.every & 1, walkers.rungs - 1, 2):
                if pair & (together - 1) == 0:
                    self.draw(walkers, sweep, pair // 4)
                self.swap_pair(walkers, replica, rung,
                               &self.noise[pair % 4, (pair & (together - 1)) // 4])
                pair += 1
            for rung in range(walkers.rungs):
                self.follow(&self.heading[replica, rung, 0], n, rung)
        return walkers.exchange(&self.swapped[0, 0, 0])

    cdef void draw(self, Walkers walkers, int64_t sweep, uint32_t pair) noexcept nogil:
        cdef float noise[4 * LANES]
        cdef Py_ssize_t vector, s, k
        for vector in range(vectors_for(walkers.samples)):
            s = vector * LANES
            exponentials(key_of(walkers.seed, sweep, SWAP),
                         splat(0) if self.one_sample else places_from(walkers.first_sample + s),
                         places_from(pair) if self.one_sample else splat(pair), noise)
            for k in range(4):
                store(&self.noise[k, s], load(noise + k * LANES))

    cdef void swap_pair(self, Walkers walkers, Py_ssize_t replica, Py_ssize_t rung,
                        const float *noise) noexcept nogil:
        cdef Py_ssize_t s, n = walkers.samples
        cdef const double *energy = &walkers.energy[replica, rung, 0]
        cdef uint8_t *heading = &self.heading[replica, rung, 0]
        cdef uint8_t *swapped = &self.swapped[replica, rung, 0]
        cdef double gap = self.betas[rung] - self.betas[rung + 1]
        cdef uint32_t accepted = 0
        cdef uint8_t change
        for s in range(n):
            swapped[s] = gap * (energy[s] - energy[n + s]) + noise[s] >= 0
        for s in range(n):
            accepted += swapped[s]
            change = (heading[s] ^ heading[n + s]) & -swapped[s]
            heading[s] ^= change
            heading[n + s] ^= change
        self.moves[0, rung] += n
        self.moves[1, rung] += accepted


cdef class CoolJumps(LadderRule):
    """Cool walking: rung 0 stays at the cold end and rung 1 at the hot, but for jumps.

    A jump cools the hot walker to a level k while it heats the cold one from there. If it is
    accepted the two change places, and otherwise both are put back.
    """
    cdef Move move
    cdef double start_noise, stop_noise  # -ln P(a jump starts), -ln P(it cools one level more)
    cdef double[::1] odds  # [replica]
    cdef uint8_t[:, ::1] swapped

    def __init__(self, betas, every, move, start_noise, stop_noise, **traffic):
        super().__init__(betas, every, **traffic)
        self.move = move
        self.start_noise, self.stop_noise, self.reads_energy = start_noise, stop_noise, False
        self.odds = np.zeros(self.heading.shape[0])
        self.swapped = np.zeros((self.heading.shape[0], 2), np.uint8)

    cdef void place(self, Temperatures slots, int64_t sweep) noexcept nogil:
        self.set_levels(slots, 0, self.betas.shape[0] - 1)

    cdef void set_levels(self, Temperatures slots, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        cdef Py_ssize_t replica
        for replica in range(slots.beta.shape[0]):
            slots.beta[replica, 0], slots.beta[replica, 1] = self.betas[low], self.betas[high]

    cdef void add_to_odds(self, Walkers walkers, Py_ssize_t rung, double factor) noexcept nogil:
        """Add `factor` times the energy at `rung` to the log odds of the jump."""
        cdef Py_ssize_t replica
        for replica in range(walkers.replicas):
            self.odds[replica] += factor * walkers.energy[replica, rung, 0]

    cdef int prepare(self, Walkers walkers, Temperatures slots, int64_t sweep) except -1 nogil:
        cdef float noise[4 * LANES]
        cdef Py_ssize_t replica, stage, up, down, stop = 0, hot = self.betas.shape[0] - 1
        cdef const double *b = &self.betas[0]
        exponentials(key_of(walkers.seed, sweep, COOL_JUMP), splat(0), places_from(0), noise)
        if noise[LANES] < self.start_noise:
            return 0
        if noise[2 * LANES] < self.stop_noise * (hot - 1):
            stop = hot - 1 - <Py_ssize_t>(noise[2 * LANES] / self.stop_noise)
        walkers.update_energies()
        walkers.stash()
        self.odds[:] = 0
        self.add_to_odds(walkers, 0, b[0] - b[stop])
        for stage in range(hot - stop):
            up, down = stop + stage, hot - 1 - stage
            self.add_to_odds(walkers, 1, b[down + 1] - b[down])
            self.set_levels(slots, up, down)
            self.move.excursion(slots, sweep // self.every * hot + stage)
            walkers.update_energies()
            self.add_to_odds(walkers, 0, b[up] - b[up + 1])
        self.add_to_odds(walkers, 1, b[stop] - b[0])
        for replica in range(walkers.replicas):
            if replica % LANES == 0:
                exponentials(key_of(walkers.seed, sweep, COOL_JUMP), splat(0),
                             places_from(replica), noise)
            self.swapped[replica, 0] = self.odds[replica] + noise[replica % LANES] >= 0
            self.moves[0, 0] += 1
            self.moves[1, 0] += self.swapped[replica, 0]
            self.trips[0] += self.swapped[replica, 0]
            if not self.swapped[replica, 0]:
                walkers.unstash(replica)
        walkers.exchange(&self.swapped[0, 0])
        self.place(slots, sweep)
        return 0
