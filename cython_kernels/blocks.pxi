# Checkerboard sweeps of one block of a lattice. pytemper/models/block.py describes the layout.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from flips cimport (
    DRAWS, MAX_AXES, MAX_TERMS, Thresholds, any_gain, broken_weight, fetch_next, real_flips,
    set_thresholds, shared_real_flips, unit_descents, unit_flips, warmth_of,
)
from lanes cimport (
    LANES, Totals, add_bytes, add_totals, byte_counts, clear_totals, grand_total, load,
    or_lanes, pick, splat, store, vu, xor3,
)
from streams cimport EXCURSION, FLIP, KEPT_FLIP, PART, QUENCH, Key, key_of, philox, xoshiro


cdef enum:
    EPOCH = 64  # sweeps between reseedings of a kept stream


cdef struct Grid:
    int axes
    int bits  # that are in use in a word
    uint32_t inert  # as in `SpinWalkers`
    Py_ssize_t words  # of one parity, ghosts included
    Py_ssize_t vectors
    Py_ssize_t strides[MAX_AXES]
    const int64_t *starts  # [vector]: its first word
    const uint32_t *places  # [vector, lane]: twice the word's global number, plus its row's parity
    const uint32_t *masks  # [parity, vector, lane]: the bits that are sites of this block
    const uint32_t *signs  # [parity, vector, term, lane]
    const int32_t *weights  # [parity, vector, bit, limb, term, lane]


cdef struct Pass:
    # Sites of one parity, no two of them neighbours.
    int parity
    Py_ssize_t count
    const int32_t *vectors
    const uint32_t *masks  # [count, lane]


cdef inline void neighbours(const Grid *grid, const int axes, const uint32_t *block,
                            Py_ssize_t vector, int parity, vu *out) noexcept nogil:
    """The forward and backward neighbours of a vector's sites along each axis."""
    cdef const uint32_t *other = block + (1 - parity) * grid.words + grid.starts[vector]
    cdef vu odd = splat(0) - ((load(grid.places + vector * LANES) ^ splat(parity)) & splat(1))
    cdef vu same = load(other)
    cdef int a
    out[0] = pick(odd, (same >> 1) | (load(other + grid.strides[0]) << 31), same)
    out[1] = pick(odd, same, (same << 1) | (load(other - grid.strides[0]) >> 31))
    for a in range(1, axes):
        out[2 * a] = load(other + grid.strides[a])
        out[2 * a + 1] = load(other - grid.strides[a])


cdef inline vu broken_terms(const Grid *grid, const int terms, const uint32_t *block,
                            Py_ssize_t vector, int parity, vu *broken) noexcept nogil:
    """Mark the terms that raise the energy; return the spins."""
    cdef const uint32_t *signs = grid.signs + (parity * grid.vectors + vector) * terms * LANES
    cdef vu spins = load(block + parity * grid.words + grid.starts[vector])
    cdef int k
    neighbours(grid, terms // 2, block, vector, parity, broken)
    if terms & 1:
        broken[terms - 1] = spins & splat(grid.inert)
    for k in range(terms):
        broken[k] = xor3(broken[k], spins, load(signs + k * LANES))
    return spins


cdef struct Heat:
    Thresholds limits  # for +-J bonds
    float warmth  # for real coefficients


cdef inline void update_pass(Grid grid, const int terms, const int limbs, Pass sites,
                             uint32_t *block, const Heat *heat, uint32_t *streams, Key key,
                             uint32_t walker) noexcept nogil:
    """Update sites, on kept `streams` if there are any. Without `heat`, only descend."""
    cdef vu broken[MAX_TERMS]
    cdef vu stream[4]
    cdef vu spins, mask, place, flips
    cdef const int32_t *weights
    cdef Py_ssize_t i, vector, k, row = grid.bits * limbs * terms * LANES
    for i in range(sites.count):
        vector = sites.vectors[i]
        spins = broken_terms(&grid, terms, block, vector, sites.parity, broken)
        weights = grid.weights + (sites.parity * grid.vectors + vector) * row
        mask = load(sites.masks + i * LANES)
        place = load(grid.places + vector * LANES)
        if heat == NULL:
            flips = (shared_real_flips(broken, terms, limbs, grid.bits, weights, True, any_gain())
                     if limbs else unit_descents(broken, terms))
        else:
            if streams == NULL:
                philox(key, place, splat(walker), stream)
            else:
                for k in range(4):
                    stream[k] = load(streams + (4 * vector + k) * LANES)
            if limbs:
                flips = real_flips(broken, terms, limbs, grid.bits, weights, mask, stream,
                                   heat.warmth)
            else:
                flips = unit_flips(broken, terms, mask, &heat.limits, stream, key, place,
                                   splat(walker))
            if streams != NULL:
                for k in range(4):
                    store(streams + (4 * vector + k) * LANES, stream[k])
        store(block + sites.parity * grid.words + grid.starts[vector], spins ^ (flips & mask))


cdef inline void tally_block(Grid grid, const int terms, const int limbs, const int parities,
                             const uint32_t *block, int64_t *tallies) noexcept nogil:
    """Count each term once: the even ones of both parities or, if those alternate, all of one."""
    cdef vu broken[MAX_TERMS]
    cdef vu mask, counts, bit
    cdef Totals totals[DOWN + 1]
    cdef const int32_t *weights
    cdef Py_ssize_t vector, row = grid.bits * limbs * terms
    cdef uint32_t used
    cdef int parity, k
    for k in range(DOWN + 1):
        clear_totals(&totals[k])
    for vector in range(grid.vectors):
        counts = splat(0)
        for parity in range(2):
            counts = counts + byte_counts(
                load(block + parity * grid.words + grid.starts[vector])
                & load(grid.masks + (parity * grid.vectors + vector) * LANES))
        add_totals(&totals[DOWN], add_bytes(counts))
    for parity in range(2 - parities, 2):
        for vector in range(grid.vectors):
            broken_terms(&grid, terms, block, vector, parity, broken)
            mask = load(grid.masks + (parity * grid.vectors + vector) * LANES)
            if limbs == 0:
                counts = splat(0)
                for k in range((terms & ~1) // parities):
                    counts = counts + byte_counts(broken[parities * k] & mask)
                add_totals(&totals[BROKEN], add_bytes(counts))
                if terms & 1:
                    counts = byte_counts(broken[terms - 1] & mask)
                    add_totals(&totals[BROKEN + 1], add_bytes(counts))
                continue
            weights = grid.weights + (parity * grid.vectors + vector) * row * LANES
            bit, used = splat(1), or_lanes(mask)
            while used:  # what is not a site has no weight
                for k in range(limbs):
                    add_totals(&totals[k],
                               broken_weight(broken, terms, parities, bit, weights, True))
                    fetch_next(weights, row, terms, parities)
                    weights += terms * LANES
                bit, used = bit + bit, used >> 1
    for k in range(DOWN + 1):
        tallies[k] = grand_total(&totals[k])


cdef inline void tally_any(Grid grid, int terms, int limbs, const int parities,
                           const uint32_t *block, int64_t *tallies) noexcept nogil:
    # Each call with constant arguments is compiled into a loop of its own.
    if limbs == 0 and terms == 4:
        tally_block(grid, 4, 0, parities, block, tallies)
    elif limbs == 0 and terms == 6:
        tally_block(grid, 6, 0, parities, block, tallies)
    elif limbs == 0 and terms == 5:
        tally_block(grid, 5, 0, 2, block, tallies)
    elif limbs == 0 and terms == 7:
        tally_block(grid, 7, 0, 2, block, tallies)
    elif limbs == 0:
        tally_block(grid, terms, 0, parities, block, tallies)
    elif limbs == 1 and terms == 4:
        tally_block(grid, 4, 1, parities, block, tallies)
    elif limbs == 1 and terms == 5:
        tally_block(grid, 5, 1, 2, block, tallies)
    elif limbs == 1 and terms == 6:
        tally_block(grid, 6, 1, parities, block, tallies)
    elif limbs == 1 and terms == 7:
        tally_block(grid, 7, 1, 2, block, tallies)
    else:
        tally_block(grid, terms, limbs, parities, block, tallies)


def scatter_weights(const int32_t[:, :, ::1] table, const int64_t[:, ::1] slots,
                    const uint8_t[::1] odd_rows, int32_t[:, :, :, :, ::1] weights):
    """Copy table[entry, row, site] to weights[parity, vector, bit, entry, lane]."""
    cdef Py_ssize_t row, chunk, x, entry, slot
    with nogil:
        for chunk in range(slots.shape[1]):
            for row in range(slots.shape[0]):
                slot = slots[row, chunk]
                for x in range(min(64, table.shape[2] - 64 * chunk)):
                    for entry in range(table.shape[0]):
                        weights[(x ^ odd_rows[row]) & 1, slot // LANES, x >> 1, entry,
                                slot % LANES] = table[entry, row, 64 * chunk + x]


cdef class Blocks(SpinWalkers):
    """This rank's block of each walker that it holds. Walkers swap labels, never spins.

    If they are `shared` between ranks, a subclass gives a `tally_board` or `sum_tallies()`.
    """
    cdef Grid grid
    cdef Pass passes[4]
    cdef int pass_count
    cdef Ghosts ghosts
    cdef bint shared
    cdef public Board tally_board
    cdef readonly Py_ssize_t first, count  # the walkers held here
    cdef readonly int32_t[:, ::1] slot_of  # [walker, (chain, rung)]
    cdef readonly int32_t[:, ::1] walker_at  # [chain, rung]
    cdef uint32_t[:, ::1] spins  # [walker held here, word]
    cdef public uint32_t[:, ::1] stashed
    cdef uint32_t[::1] best
    cdef public Py_ssize_t best_walker  # whose ranks hold `best`
    cdef uint32_t[:, ::1] streams  # [walker held here, word], or None to reseed at every pass
    cdef int64_t[::1] stream_sweeps  # the sweep that each walker's streams stand at
    cdef object arrays

    def attach(self, block, Ghosts ghosts, held, shared, spins, best, streams,
               const uint32_t[::1] signs, const int32_t[::1] weights):
        """Take the arrays that the kernels work on."""
        cdef const int64_t[::1] starts = block.starts
        cdef const uint32_t[::1] places = block.places.ravel(), masks = block.masks.ravel()
        cdef const int32_t[::1] vectors
        self.grid.axes, self.grid.bits, self.grid.words = self.axes, block.bits, block.words
        self.grid.vectors, self.grid.starts, self.grid.places = len(starts), &starts[0], &places[0]
        self.grid.masks, self.grid.signs, self.grid.weights = &masks[0], &signs[0], &weights[0]
        self.grid.inert = self.inert
        for a, stride in enumerate(block.strides):
            self.grid.strides[a] = stride
        self.pass_count = len(block.passes)
        for i, (parity, numbers, bits) in enumerate(block.passes):
            vectors, masks = numbers, bits.ravel()
            self.passes[i] = Pass(parity, len(vectors), &vectors[0], &masks[0])
        self.arrays = block, signs, weights
        self.ghosts, self.shared = ghosts, shared
        self.first, self.count = held.start, len(held)
        self.spins, self.best, self.streams = spins, best, streams
        self.stream_sweeps = np.full(len(held), -1)
        walkers = np.arange(self.chains * self.rungs, dtype=np.int32)
        self.slot_of = np.stack([walkers % self.chains, walkers // self.chains], 1)
        self.walker_at = walkers.reshape(self.rungs, self.chains).T.copy()

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        cdef Heat heat
        cdef Py_ssize_t i
        cdef int64_t sweep
        cdef uint32_t *streams
        cdef double beta
        cdef int turn, p, rung
        cdef bint backwards
        for i in range(self.count):
            rung = self.slot_of[self.first + i, 1]
            if self.purpose == QUENCH and rung > 0:
                continue
            beta = self.beta[self.slot_of[self.first + i, 0], rung]
            backwards = self.purpose == EXCURSION and rung == 0
            if self.limbs:
                heat.warmth = warmth_of(beta, self.unit)
            else:
                set_thresholds(&heat.limits, beta, &self.class_costs[0], self.terms)
            for sweep in range(start, stop):
                streams = self.streams_at(i, sweep)
                for turn in range(self.pass_count):
                    p = self.pass_count - 1 - turn if backwards else turn
                    self.update(i, self.passes[p], NULL if self.descending else &heat,
                                streams if p < 2 else NULL,
                                key_of(self.seed, sweep, self.purpose + p * PART))
                    self.ghosts.refresh(&self.spins[i, 0], self.passes[p].parity)
        return 0

    cdef uint32_t *streams_at(self, Py_ssize_t i, int64_t sweep) noexcept nogil:
        """The kept streams of a walker, made ready for `sweep`, which uses them up."""
        if self.streams is None or self.purpose != FLIP:
            return NULL
        cdef uint32_t *streams = &self.streams[i, 0]
        cdef vu stream[4]
        cdef Py_ssize_t vector, k
        if sweep % EPOCH == 0 or sweep != self.stream_sweeps[i]:
            for vector in range(self.grid.vectors):
                philox(key_of(self.seed, sweep // EPOCH, KEPT_FLIP),
                       load(self.grid.places + vector * LANES), splat(self.first + i), stream)
                for _ in range(sweep % EPOCH * 2 * (self.grid.bits + 1 if self.limbs else DRAWS)):
                    xoshiro(stream)
                for k in range(4):
                    store(streams + (4 * vector + k) * LANES, stream[k])
        self.stream_sweeps[i] = sweep + 1
        return streams

    cdef void update(self, Py_ssize_t i, Pass sites, const Heat *heat, uint32_t *streams,
                     Key key) noexcept nogil:
        # Each call with constant arguments is compiled into a loop of its own.
        cdef uint32_t *block = &self.spins[i, 0]
        cdef uint32_t walker = self.first + i
        cdef int terms = self.terms, limbs = self.limbs
        if heat == NULL or limbs == 2 or not 4 <= terms <= 8:
            update_pass(self.grid, terms, limbs, sites, block, heat, streams, key, walker)
        elif limbs == 0 and terms == 4:
            update_pass(self.grid, 4, 0, sites, block, heat, streams, key, walker)
        elif limbs == 0 and terms == 6:
            update_pass(self.grid, 6, 0, sites, block, heat, streams, key, walker)
        elif limbs == 0 and terms == 5:
            update_pass(self.grid, 5, 0, sites, block, heat, streams, key, walker)
        elif limbs == 0 and terms == 7:
            update_pass(self.grid, 7, 0, sites, block, heat, streams, key, walker)
        elif limbs == 0:
            update_pass(self.grid, 8, 0, sites, block, heat, streams, key, walker)
        elif terms == 4:
            update_pass(self.grid, 4, 1, sites, block, heat, streams, key, walker)
        elif terms == 5:
            update_pass(self.grid, 5, 1, sites, block, heat, streams, key, walker)
        elif terms == 6:
            update_pass(self.grid, 6, 1, sites, block, heat, streams, key, walker)
        elif terms == 7:
            update_pass(self.grid, 7, 1, sites, block, heat, streams, key, walker)
        else:
            update_pass(self.grid, 8, 1, sites, block, heat, streams, key, walker)

    cdef int tally(self, bint observing) except -1 nogil:
        cdef Py_ssize_t i, chain, rung
        cdef const uint32_t *block
        cdef int64_t *tallies
        memset(&self.tallies[0, 0, 0, 0], 0, self.chains * self.tallies.strides[0])
        if observing and self.paired:
            self.tally_pairs()
        for i in range(self.count):
            chain, rung = self.slot_of[self.first + i, 0], self.slot_of[self.first + i, 1]
            block, tallies = &self.spins[i, 0], &self.tallies[chain, rung, 0, 0]
            if self.pass_count > 2 or self.terms & 1:
                tally_any(self.grid, self.terms, self.limbs, 2, block, tallies)
            else:
                tally_any(self.grid, self.terms, self.limbs, 1, block, tallies)
        if self.tally_board is not None:
            self.tally_board.add(&self.tallies[0, 0, 0, 0],
                                 self.chains * self.tallies.strides[0] // 8)
        elif self.shared:
            with gil:
                self.sum_tallies()
        self.set_energies()
        for chain in range(self.chains):
            for rung in range(self.rungs):
                if self.energy[chain, rung, 0] < self.best_energy[0]:
                    self.best_energy[0] = self.energy[chain, rung, 0]
                    self.best_walker = self.walker_at[chain, rung]
                    i = self.best_walker - self.first
                    if 0 <= i < self.count:
                        memcpy(&self.best[0], &self.spins[i, 0], 8 * self.grid.words)
        return 0

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef Py_ssize_t chain, rung
        cdef int32_t *at
        for chain in range(self.chains):
            at = &self.walker_at[chain, 0]
            for rung in range(self.rungs - 1):
                if swapped[chain * self.rungs + rung]:
                    at[rung], at[rung + 1] = at[rung + 1], at[rung]
                    self.slot_of[at[rung], 1] = rung
                    self.slot_of[at[rung + 1], 1] = rung + 1

    cdef void stash(self) noexcept nogil:
        memcpy(&self.stashed[0, 0], &self.spins[0, 0], self.count * self.spins.strides[0])

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.slot_of[self.first + i, 0] == chain:
                memcpy(&self.spins[i, 0], &self.stashed[i, 0], self.spins.strides[0])

    cdef int tally_pairs(self) except -1 nogil:
        raise NotImplementedError
