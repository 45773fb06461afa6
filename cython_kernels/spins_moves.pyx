"""Moves of Ising spins: Metropolis sweeps for each engine, and Houdayer's cluster move."""
import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from blocks cimport Acceptance, Grid, Pass, update_pass
from flips cimport (
    DRAWS, MAX_CLASSES, acceptance, classes_of, half_temperature, needed_gain, set_thresholds,
)
from graph_nodes cimport (
    DESCENT, EXACT, GROUP, NOISES, PARTS, TABLE, Draws, GraphView, accepted, flip_node, lane_bits,
    local_fields, sweep_nodes,
)
from lanes cimport LANES, add_if, as_bits, as_float, lane, load, splat, store, to_float, vu
from streams cimport PART, Key, key_of, philox, places_from, xoshiro
from vector_lattice cimport VectorLattice, sweep_any

from .core cimport Move, Temperatures
from .purposes cimport CLUSTER, EXCURSION, FLIP, KEPT_FLIP, NOISE, QUENCH
from .spins cimport DOWN, ReplicaPairs, SpinWalkers
from .spins_ensemble cimport Ensemble, Position
from .spins_graph cimport Groups
from .spins_torus cimport Blocks


cdef enum:
    EPOCH = 64  # sweeps between reseedings of a kept stream


cdef class Houdayer(Move):
    """In both replicas of a pair, flip a cluster of sites where they differ (Houdayer, 2001).

    The cluster is the one at a random site. The pair's total energy does not change, so the move
    is always accepted, if the two are at one temperature.
    """
    cdef ReplicaPairs pairs
    cdef uint64_t seed

    def __init__(self, ReplicaPairs pairs not None, seed):
        self.pairs, self.seed = pairs, seed

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t batch
        cdef int64_t sweep
        for sweep in range(start, stop):
            self.pairs.prepare()
            for batch in range(self.pairs.batches):
                if self.pairs.compare(batch):
                    self.pairs.seed_cluster(key_of(self.seed, sweep, CLUSTER))
                    while self.pairs.grow_cluster():
                        pass
                    self.pairs.flip_cluster()
        return 0


cdef class SingleFlips(Move):
    """Metropolis sweeps, which try each spin in a fixed order. A subclass gives `sweep`."""
    cdef SpinWalkers spins
    cdef Temperatures frozen
    cdef uint32_t purpose  # of the streams that `sweep` draws from
    cdef bint descending  # `sweep` takes only the flips that lower the energy

    def __init__(self, SpinWalkers walkers not None):
        self.spins, self.purpose = walkers, FLIP
        self.frozen = Temperatures(walkers.replicas, walkers.rungs, INFINITY)

    cdef int check(self, Temperatures slots) except -1 nogil:
        if slots.beta.shape[0] != self.spins.replicas or slots.beta.shape[1] != self.spins.rungs:
            with gil:
                raise ValueError("there must be one temperature for each replica and rung")
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        self.purpose = EXCURSION
        self.sweep(slots, number, number + 1)
        self.purpose = FLIP
        return 0

    def descend(self, int64_t sweep, int neutral=0, int most=1 << 30):
        """Take the walkers of rung 0, at least, to a local minimum, and update the energies.

        First come up to 16 `neutral` sweeps at T = 0, which also take flips that cost nothing.
        Then come at `most` so many downhill sweeps, until the energies stop changing.
        """
        self.purpose = QUENCH
        with nogil:
            self.sweep(self.frozen, 16 * sweep, 16 * sweep + neutral)
        self.descending = True
        broken = np.asarray(self.spins.counts)[:, :, :DOWN]
        before, after = None, b""
        while before != after and most:
            most -= 1
            with nogil:
                self.sweep(self.frozen, 0, 1)
                self.spins.update_energies()
            before, after = after, broken.tobytes()
        self.purpose, self.descending = FLIP, False


cdef class TorusFlips(SingleFlips):
    """Checkerboard sweeps. `class_costs` are those of +-J flips, as `classify` sorts them."""
    cdef Blocks walkers
    cdef const double[::1] class_costs
    cdef uint32_t[:, ::1] streams  # [walker held here, word], or None to reseed at every pass
    cdef int64_t[::1] stream_sweeps  # the sweep that each walker's streams stand at

    def __init__(self, Blocks walkers not None, class_costs, streams):
        super().__init__(walkers)
        self.walkers, self.class_costs, self.streams = walkers, class_costs, streams
        self.stream_sweeps = np.full(walkers.count, -1)

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef const Pass *passes = self.walkers.passes
        cdef Acceptance rule
        cdef Py_ssize_t i
        cdef int64_t sweep
        cdef uint32_t *streams
        cdef double beta
        cdef int turn, p, rung, pass_count = self.walkers.pass_count
        cdef bint backwards
        self.check(slots)
        for i in range(self.walkers.count):
            rung = self.walkers.slot_of[self.walkers.first + i, 1]
            if self.purpose == QUENCH and rung > 0:
                continue
            beta = slots.beta[self.walkers.slot_of[self.walkers.first + i, 0], rung]
            backwards = self.purpose == EXCURSION and rung == 0
            if self.walkers.limbs:
                rule.half_t = half_temperature(beta, self.walkers.unit)
            else:
                set_thresholds(&rule.limits, beta, &self.class_costs[0], self.walkers.terms)
            for sweep in range(start, stop):
                streams = self.streams_at(i, sweep)
                for turn in range(pass_count):
                    p = pass_count - 1 - turn if backwards else turn
                    self.update(i, passes[p], NULL if self.descending else &rule,
                                streams if p < 2 else NULL,
                                key_of(self.walkers.seed, sweep, self.purpose + p * PART))
                    self.walkers.halo.refresh(&self.walkers.spins[i, 0], passes[p].parity)
        return 0

    cdef uint32_t *streams_at(self, Py_ssize_t i, int64_t sweep) noexcept nogil:
        """The kept streams of a walker, made ready for `sweep`, which uses them up."""
        if self.streams is None or self.purpose != FLIP:
            return NULL
        cdef const Grid *grid = &self.walkers.grid
        cdef uint32_t *streams = &self.streams[i, 0]
        cdef vu stream[4]
        cdef Py_ssize_t vector, k
        if sweep % EPOCH == 0 or sweep != self.stream_sweeps[i]:
            for vector in range(grid.vectors):
                philox(key_of(self.walkers.seed, sweep // EPOCH, KEPT_FLIP),
                       load(grid.places + vector * LANES), splat(self.walkers.first + i), stream)
                for _ in range(sweep % EPOCH * 2 * (grid.bits + 1 if grid.weights else DRAWS)):
                    xoshiro(stream)
                for k in range(4):
                    store(streams + (4 * vector + k) * LANES, stream[k])
        self.stream_sweeps[i] = sweep + 1
        return streams

    cdef void update(self, Py_ssize_t i, Pass sites, const Acceptance *rule, uint32_t *streams,
                     Key key) noexcept nogil:
        # Each call with constant arguments is compiled into a loop of its own.
        cdef const Grid *grid = &self.walkers.grid
        cdef uint32_t *block = &self.walkers.spins[i, 0]
        cdef uint32_t walker = self.walkers.first + i
        cdef int terms = self.walkers.terms, limbs = self.walkers.limbs
        if rule == NULL or limbs == 2 or not 4 <= terms <= 8:
            update_pass(grid[0], terms, limbs, sites, block, rule, streams, key, walker)
        elif limbs == 0 and terms == 4:
            update_pass(grid[0], 4, 0, sites, block, rule, streams, key, walker)
        elif limbs == 0 and terms == 6:
            update_pass(grid[0], 6, 0, sites, block, rule, streams, key, walker)
        elif limbs == 0 and terms == 5:
            update_pass(grid[0], 5, 0, sites, block, rule, streams, key, walker)
        elif limbs == 0 and terms == 7:
            update_pass(grid[0], 7, 0, sites, block, rule, streams, key, walker)
        elif limbs == 0:
            update_pass(grid[0], 8, 0, sites, block, rule, streams, key, walker)
        elif terms == 4:
            update_pass(grid[0], 4, 1, sites, block, rule, streams, key, walker)
        elif terms == 5:
            update_pass(grid[0], 5, 1, sites, block, rule, streams, key, walker)
        elif terms == 6:
            update_pass(grid[0], 6, 1, sites, block, rule, streams, key, walker)
        elif terms == 7:
            update_pass(grid[0], 7, 1, sites, block, rule, streams, key, walker)
        else:
            update_pass(grid[0], 8, 1, sites, block, rule, streams, key, walker)


cdef class EnsembleFlips(SingleFlips):
    """Sweeps in the order of the sites. `class_costs` are as for `TorusFlips`."""
    cdef Ensemble walkers
    cdef const double[::1] class_costs
    cdef uint32_t[:, :, :, ::1] rules  # [replica, vector, class, lane], for `sweep_sites`

    def __init__(self, Ensemble walkers not None, class_costs):
        super().__init__(walkers)
        self.walkers, self.class_costs = walkers, class_costs
        shape = walkers.replicas, walkers.spins.shape[2], MAX_CLASSES, LANES
        self.rules = np.zeros(shape, np.uint32)

    cdef void set_rules(self, Temperatures slots) noexcept nogil:
        cdef Py_ssize_t replica, column, k
        cdef uint32_t *rule
        cdef double beta
        for replica in range(self.walkers.replicas):
            for column in range(self.walkers.pack * self.walkers.rungs):
                rule = &self.rules[replica, column // LANES, 0, column % LANES]
                beta = slots.beta[replica, column % self.walkers.rungs]
                if self.walkers.limbs:
                    (<float *>rule)[0] = half_temperature(beta, self.walkers.unit)
                else:
                    for k in range(classes_of(self.walkers.terms)):
                        rule[k * LANES] = <uint32_t>(acceptance(beta, self.class_costs[k]) * 2.**32)

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef vu stream[4]
        cdef const vu *seed = NULL if self.descending else &stream[0]
        cdef const vu *rule
        cdef Py_ssize_t tile, replica, vector
        cdef int terms = self.walkers.terms, limbs = self.walkers.limbs
        cdef int64_t sweep
        cdef Position at
        cdef VectorLattice lattice
        self.check(slots)
        self.set_rules(slots)
        for tile in range(self.walkers.spins.shape[0]):
            for replica in range(self.walkers.replicas):
                for vector in range(self.walkers.spins.shape[2]):
                    at = Position(tile, replica, vector)
                    lattice = self.walkers.lattice(at)
                    rule = <const vu *>&self.rules[replica, vector, 0, 0]
                    for sweep in range(start, stop):
                        self.walkers.draw(key_of(self.walkers.seed, sweep, self.purpose), at,
                                          stream)
                        if self.walkers.pack > 1:
                            sweep_any(lattice, terms, limbs, True, rule, seed)
                        else:
                            sweep_any(lattice, terms, limbs, False, rule, seed)
        return 0

    cdef int excursion(self, Temperatures slots, int64_t number) except -1 nogil:
        """Refused, since the lanes of a vector cannot take their sites in different orders."""
        return Move.excursion(self, slots, number)


cdef void sweep_pairs(GraphView graph, int limbs, int source, Draws draws) noexcept nogil:
    """Try to flip each node with a random neighbour, which can keep a constraint between them."""
    cdef vu fields[2 * PARTS]
    cdef vu other[2 * PARTS]
    cdef vu weight
    cdef Py_ssize_t node, partner, k
    cdef int64_t edge, degree
    cdef uint32_t flips, unlike
    draws.place = ~draws.place
    for node in range(graph.nodes):
        degree = graph.starts[node + 1] - graph.starts[node]
        if degree == 0:
            continue
        edge = graph.starts[node] + (draws.place >> 20) % degree
        partner = graph.near[edge]
        unlike = graph.spins[node] ^ graph.spins[partner]
        local_fields(&graph, limbs, True, node, fields)
        local_fields(&graph, limbs, True, partner, other)
        for k in range(limbs * PARTS):
            # The field on the pair: both local fields, less the bond between the two.
            weight = splat(graph.weights[edge * limbs + k // PARTS])
            weight = add_if(weight, splat(graph.spins[partner]), lane_bits(k % PARTS),
                            splat(0) - weight - weight)
            fields[k] = add_if(fields[k] + other[k] + weight, splat(unlike), lane_bits(k % PARTS),
                               splat(0) - other[k] - other[k])
        flips = accepted(&graph, limbs, source, &draws, fields, graph.spins[node])
        flip_node(&graph, limbs, True, node, flips)
        flip_node(&graph, limbs, True, partner, flips)


cdef class GraphFlips(SingleFlips):
    """Sweeps in the order of the nodes.

    For a search, thresholds may be `tabulated`, which does not sample exactly, and each sweep may
    be followed by one that flips `in_pairs`, which needs cached local fields.
    """
    cdef Groups walkers
    cdef float[::1] half_t  # [walker]
    cdef float[::1] noise
    cdef bint tabulated, in_pairs

    def __init__(self, Groups walkers not None, tabulated, in_pairs):
        super().__init__(walkers)
        if in_pairs and walkers.fields is None:
            raise ValueError("flips in pairs need cached local fields")
        self.walkers, self.tabulated, self.in_pairs = walkers, tabulated, in_pairs
        self.half_t = np.zeros(walkers.words.shape[0] * GROUP, np.float32)
        self.noise = np.zeros(NOISES + GROUP if tabulated else 1, np.float32)
        cdef vu words[4]
        cdef Py_ssize_t i
        for i in range(self.noise.shape[0] // LANES):
            philox(key_of(walkers.seed, 0, NOISE), places_from(i * LANES), splat(0), words)
            store(&self.noise[i * LANES], as_bits(needed_gain(words[0], to_float(splat(1)))))

    cdef int sweep(self, Temperatures slots, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t replica, slot, group, walker, k, first = self.walkers.first_group
        cdef const double *betas = &slots.beta[0, 0]
        cdef const int32_t *walker_at = &self.walkers.walker_at[0, 0]
        cdef float half_t = 0
        cdef int64_t sweep
        cdef uint32_t cold
        cdef GraphView graph
        cdef Draws draws
        self.check(slots)
        for slot in range(self.walkers.replicas * self.walkers.rungs):
            if slot == 0 or betas[slot] != betas[slot - 1]:
                half_t = half_temperature(betas[slot], 4 * self.walkers.unit)
            self.half_t[walker_at[slot]] = half_t
        for group in range(self.walkers.words.shape[0]):
            graph = self.walkers.view_of(group)
            graph.noise = &self.noise[0]
            for sweep in range(start, stop):
                for k in range(PARTS):
                    draws.half_t[k] = as_float(load(&self.half_t[group * GROUP + k * LANES]))
                    philox(key_of(self.walkers.seed, sweep, self.purpose), splat(0),
                           places_from((first + group) * GROUP + k * LANES), draws.stream[k])
                draws.place = (lane(draws.stream[0][0], 0)
                               | <uint64_t>lane(draws.stream[0][1], 0) << 32)
                cold = 0
                for replica in range(self.walkers.replicas if self.purpose == EXCURSION else 0):
                    walker = self.walkers.walker_at[replica, 0]
                    cold |= <uint32_t>(walker // GROUP == group) << walker % GROUP
                if cold:
                    self.sweep_group(graph, draws, cold, True)
                self.sweep_group(graph, draws, ~cold, False)
        return 0

    cdef void sweep_group(self, GraphView graph, Draws draws, uint32_t mask,
                          bint backwards) noexcept nogil:
        # Each call with constant arguments is compiled into a loop of its own.
        cdef int source = DESCENT if self.descending else TABLE if self.tabulated else EXACT
        cdef bint cached = graph.fields != NULL
        if self.walkers.limbs == 2:
            sweep_nodes(graph, 2, cached, source, draws, mask, backwards)
        elif cached:
            sweep_nodes(graph, 1, True, source, draws, mask, backwards)
        elif source == TABLE:
            sweep_nodes(graph, 1, False, TABLE, draws, 0xFFFF, False)
        else:
            sweep_nodes(graph, 1, False, source, draws, mask, backwards)
        if self.in_pairs:
            sweep_pairs(graph, self.walkers.limbs, source, draws)
