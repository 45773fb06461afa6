# Many small systems at once: a disorder sample in each bit, and a temperature in each lane.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from flips cimport MAX_CLASSES, acceptance, classes_of, warmth_of
from lanes cimport LANES, any_bit, lane, load, next_lanes, previous_lanes, splat, store, vu, xor3
from streams cimport CLUSTER, Key, key_of, philox


ctypedef fused count_t:
    int32_t
    int64_t


cdef class Ensemble(SpinWalkers):
    """Walkers in bits and lanes. A swap moves spins between lanes, since a lane has one beta.

    A word holds `bits` samples. A tile is `pack` words at every rung: lane number
    `word * rungs + rung` of its vectors. Either it has one word, whose coefficients serve all
    lanes, or it is one vector, with coefficients by lane.
    """
    cdef int bits, pack
    cdef Py_ssize_t words, first_word
    cdef uint32_t[:, :, :, :, ::1] spins  # [tile, chain, vector, site, lane]
    cdef uint32_t[:, ::1] best  # [word, site]
    cdef const int32_t[:, ::1] neighbours
    cdef const uint32_t[:, ::1] signs  # [tile, ...]
    cdef const int32_t[:, ::1] weights  # [tile, ...]
    cdef const int32_t[:, ::1] plane_sites  # [wave axis, site], plane after plane
    cdef uint32_t[:, :, :, ::1] rules  # [chain, vector, class, lane]
    cdef uint32_t[:, ::1] columns  # [(word in tile, rung), lane of a tile]
    cdef uint32_t[::1] masks  # [lane of a tile]
    cdef uint32_t[:, :, ::1] scratch  # [(unlike, cluster), site, lane]

    def attach(self, bits, pack, spins, best, neighbours, signs, weights, plane_sites):
        """Take the arrays that the kernels work on."""
        self.bits, self.pack, self.spins, self.best = bits, pack, spins, best
        self.words, self.first_word = len(best), self.first_sample // bits
        self.neighbours, self.signs, self.weights = neighbours, signs, weights
        self.plane_sites = plane_sites
        _, chains, vectors, sites, _ = spins.shape
        self.rules = np.zeros((chains, vectors, MAX_CLASSES, LANES), np.uint32)
        self.columns = np.array(divmod(np.arange(vectors * LANES), self.rungs), np.uint32)
        self.masks = np.zeros(vectors * LANES, np.uint32)
        self.scratch = np.zeros((2, sites, LANES), np.uint32)

    cdef inline Sheet sheet(self, Py_ssize_t tile, Py_ssize_t chain,
                            Py_ssize_t vector) noexcept nogil:
        return Sheet(&self.spins[tile, chain, vector, 0, 0], &self.neighbours[0, 0],
                     &self.signs[tile, 0], &self.weights[tile, 0], self.spins.shape[3], self.bits,
                     self.inert)

    cdef inline void draw(self, Key key, Py_ssize_t tile, Py_ssize_t chain, Py_ssize_t vector,
                          vu *out) noexcept nogil:
        philox(key,
               load(&self.columns[0, vector * LANES]) + splat(self.first_word + tile * self.pack),
               load(&self.columns[1, vector * LANES]) + splat(chain * self.rungs), out)

    cdef void set_rules(self) noexcept nogil:
        cdef Py_ssize_t chain, column, k
        cdef uint32_t *rule
        cdef double beta
        for chain in range(self.chains):
            for column in range(self.pack * self.rungs):
                rule = &self.rules[chain, column // LANES, 0, column % LANES]
                beta = self.beta[chain, column % self.rungs]
                if self.limbs:
                    (<float *>rule)[0] = warmth_of(beta, self.unit)
                else:
                    for k in range(classes_of(self.terms)):
                        rule[k * LANES] = <uint32_t>(acceptance(beta, self.class_costs[k]) * 2.**32)

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        cdef vu stream[4]
        cdef const vu *seed = NULL if self.descending else &stream[0]
        cdef const vu *rule
        cdef Py_ssize_t tile, chain, vector
        cdef int64_t sweep
        cdef Sheet sheet
        self.set_rules()
        for tile in range(self.spins.shape[0]):
            for chain in range(self.chains):
                for vector in range(self.spins.shape[2]):
                    sheet = self.sheet(tile, chain, vector)
                    rule = <const vu *>&self.rules[chain, vector, 0, 0]
                    for sweep in range(start, stop):
                        self.draw(key_of(self.seed, sweep, self.purpose), tile, chain, vector,
                                  stream)
                        if self.pack > 1:
                            sweep_any(sheet, self.terms, self.limbs, True, rule, seed)
                        else:
                            sweep_any(sheet, self.terms, self.limbs, False, rule, seed)
        return 0

    cdef int tally(self, bint observing) except -1 nogil:
        cdef Py_ssize_t tile, chain, vector
        for tile in range(self.spins.shape[0]):
            for vector in range(self.spins.shape[2]):
                for chain in range(self.chains):
                    self.tally_energy(tile, chain, vector)
                    if observing:
                        self.tally_spins(tile, chain, vector)
                    if observing and self.paired and chain & 1:
                        self.tally_overlap(tile, chain - 1, vector)
        self.set_energies()
        self.keep_best()
        return 0

    cdef void report(self, const count_t *values, Py_ssize_t tile, Py_ssize_t chain,
                     Py_ssize_t vector, int tally) noexcept nogil:
        """Set a tally of the samples in a vector to values[bit, lane]."""
        cdef Py_ssize_t i, bit, first
        cdef int64_t *out
        for i in range(min(<Py_ssize_t>LANES, self.pack * self.rungs - vector * LANES)):
            first = (tile * self.pack + self.columns[0, vector * LANES + i]) * self.bits
            out = &self.tallies[chain, self.columns[1, vector * LANES + i], tally, 0] + first
            for bit in range(min(<Py_ssize_t>self.bits, self.samples - first)):
                out[bit] = values[bit * LANES + i]

    cdef void report_counts(self, Counter *counter, Py_ssize_t tile, Py_ssize_t chain,
                            Py_ssize_t vector, int tally) noexcept nogil:
        cdef int32_t counts[32 * LANES]
        read_counts(counter, self.bits, counts)
        self.report(&counts[0], tile, chain, vector, tally)

    cdef void tally_energy(self, Py_ssize_t tile, Py_ssize_t chain,
                           Py_ssize_t vector) noexcept nogil:
        cdef Sheet sheet = self.sheet(tile, chain, vector)
        cdef int64_t totals[32 * LANES]
        cdef Counter counter
        cdef int limb
        for limb in range(self.limbs):
            if self.pack == 1 and self.terms == 4:
                weigh_broken(sheet, 4, self.limbs, limb, False, totals)
            elif self.pack == 1 and self.terms == 6:
                weigh_broken(sheet, 6, self.limbs, limb, False, totals)
            else:
                weigh_broken(sheet, self.terms, self.limbs, limb, self.pack > 1, totals)
            self.report(&totals[0], tile, chain, vector, BROKEN + limb)
        for limb in range(0 if self.limbs else 1 + (self.terms & 1)):
            reset(&counter)
            if self.pack == 1 and self.terms == 4:
                count_broken(sheet, 4, 0, False, &counter)
            elif self.pack == 1 and self.terms == 6:
                count_broken(sheet, 6, 0, False, &counter)
            else:
                count_broken(sheet, self.terms, limb, self.pack > 1, &counter)
            self.report_counts(&counter, tile, chain, vector, BROKEN + limb)

    cdef void tally_spins(self, Py_ssize_t tile, Py_ssize_t chain,
                          Py_ssize_t vector) noexcept nogil:
        cdef Sheet sheet = self.sheet(tile, chain, vector)
        cdef Counter counter
        cdef Py_ssize_t site
        reset(&counter)
        for site in range(sheet.sites):
            push(&counter, load(sheet.spins + site * LANES))
        self.report_counts(&counter, tile, chain, vector, DOWN)

    cdef uint32_t *compare(self, Py_ssize_t tile, Py_ssize_t chain,
                           Py_ssize_t vector) noexcept nogil:
        """Where a vector differs from the same one of the next chain."""
        cdef const uint32_t *a = &self.spins[tile, chain, vector, 0, 0]
        cdef const uint32_t *b = &self.spins[tile, chain + 1, vector, 0, 0]
        cdef uint32_t *unlike = &self.scratch[0, 0, 0]
        cdef Py_ssize_t at
        for at in range(self.spins.shape[3] * LANES):
            unlike[at] = a[at] ^ b[at]
        return unlike

    cdef void tally_overlap(self, Py_ssize_t tile, Py_ssize_t chain,
                            Py_ssize_t vector) noexcept nogil:
        cdef const uint32_t *unlike = self.compare(tile, chain, vector)
        cdef const int32_t *near = &self.neighbours[0, 0]
        cdef Py_ssize_t site, k, plane, i, sites = self.spins.shape[3], side = self.waves.shape[2]
        cdef int32_t counts[32 * LANES]
        cdef int64_t sums[3][32 * LANES]
        cdef int32_t cosine, sine
        cdef int axes = self.axes
        cdef Counter counter
        reset(&counter)
        for site in range(sites):
            for k in range(axes):
                push(&counter,
                     load(unlike + site * LANES) ^ load(unlike + near[2 * (site * axes + k)]))
        self.report_counts(&counter, tile, chain, vector, UNLIKE_LINKS)
        for k in range(self.wave_axes.shape[0]):
            memset(sums, 0, sizeof(sums))
            for plane in range(side):
                near = &self.plane_sites[k, plane * (sites // side)]
                for site in range(sites // side):
                    push(&counter, load(unlike + near[site]))
                read_counts(&counter, self.bits, counts)
                cosine, sine = self.waves[k, 0, plane], self.waves[k, 1, plane]
                for i in range(self.bits * LANES):
                    sums[0][i] += <int64_t>counts[i] * cosine
                    sums[1][i] += <int64_t>counts[i] * sine
                    sums[2][i] += counts[i]
            self.report(&sums[0][0], tile, chain, vector, WAVES + 2 * k)
            self.report(&sums[1][0], tile, chain, vector, WAVES + 2 * k + 1)
        self.report(&sums[2][0], tile, chain, vector, UNLIKE)

    cdef void keep_best(self) noexcept nogil:
        cdef Py_ssize_t chain, rung, s, word, column, site
        cdef double *lowest = &self.best_energy[0]
        cdef const double *energy
        cdef const uint32_t *spins
        cdef uint32_t *best
        cdef int64_t better
        cdef uint32_t mask
        for chain in range(self.chains):
            for rung in range(self.rungs):
                energy, better = &self.energy[chain, rung, 0], 0
                for s in range(self.samples):
                    better += energy[s] < lowest[s]
                for word in range(self.words if better else 0):
                    mask = 0
                    for s in range(word * self.bits, min((word + 1) * self.bits, self.samples)):
                        if energy[s] < lowest[s]:
                            lowest[s] = energy[s]
                            mask |= 1U << (s - word * self.bits)
                    column = word % self.pack * self.rungs + rung
                    spins = &self.spins[word // self.pack, chain, column // LANES, 0, 0]
                    spins, best = spins + column % LANES, &self.best[word, 0]
                    for site in range(self.best.shape[1] if mask else 0):
                        best[site] ^= (best[site] ^ spins[site * LANES]) & mask

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef Py_ssize_t tile, chain, column, first, vector, site, at
        cdef Py_ssize_t vectors = self.spins.shape[2], sheet = self.spins.shape[3] * LANES
        cdef uint32_t *masks = &self.masks[0]
        cdef const uint8_t *flags
        cdef uint32_t *spins
        cdef uint32_t mask, bit
        cdef vu here, after, change, before
        for tile in range(self.spins.shape[0]):
            for chain in range(self.chains):
                for column in range(self.pack * self.rungs):
                    first = (tile * self.pack + self.columns[0, column]) * self.bits
                    flags = swapped + (chain * self.rungs + self.columns[1, column]) * self.samples
                    mask = 0
                    for bit in range(<uint32_t>max(0, min(self.bits, self.samples - first))):
                        mask |= <uint32_t>flags[first + bit] << bit
                    masks[column] = mask
                spins = &self.spins[tile, chain, 0, 0, 0]
                for site in range(self.spins.shape[3]):
                    at = site * LANES
                    before, after = splat(0), load(spins + at)
                    for vector in range(vectors):
                        here = after
                        if vector + 1 < vectors:
                            after = load(spins + (vector + 1) * sheet + at)
                        change = (here ^ next_lanes(here, after)) & load(masks + vector * LANES)
                        store(spins + vector * sheet + at,
                              xor3(here, change, previous_lanes(before, change)))
                        before = change

    cdef int mix(self, int64_t sweep) except -1 nogil:
        """Flip in both replicas the unlike cluster at a random site (Houdayer, 2001)."""
        cdef uint32_t *cluster = &self.scratch[1, 0, 0]
        cdef const uint32_t *unlike
        cdef uint32_t *spins
        cdef vu words[4]
        cdef Py_ssize_t tile, chain, vector, side, at, sites = self.spins.shape[3]
        cdef int i
        for tile in range(self.spins.shape[0]):
            for chain in range(0, self.chains - 1, 2):
                for vector in range(self.spins.shape[2]):
                    unlike = self.compare(tile, chain, vector)
                    self.draw(key_of(self.seed, sweep, CLUSTER), tile, chain, vector, words)
                    memset(cluster, 0, 4 * sites * LANES)
                    for i in range(min(<Py_ssize_t>LANES, self.pack * self.rungs - vector * LANES)):
                        at = lane(words[0], i) % sites * LANES + i
                        cluster[at] = unlike[at]
                    self.flood(unlike, cluster)
                    for side in range(chain, chain + 2):
                        spins = &self.spins[tile, side, vector, 0, 0]
                        for at in range(sites * LANES):
                            spins[at] ^= cluster[at]
        return 0

    cdef void flood(self, const uint32_t *unlike, uint32_t *cluster) noexcept nogil:
        """Grow `cluster` over `unlike`, in passes to and fro, until it stops."""
        cdef const int32_t *near = &self.neighbours[0, 0]
        cdef Py_ssize_t site = 0, step = 1, sites = self.spins.shape[3], k, bonds = 2 * self.axes
        cdef vu reached, old, grown = splat(1)
        while any_bit(grown):
            grown = splat(0)
            for _ in range(sites):
                reached = old = load(cluster + site * LANES)
                for k in range(bonds):
                    reached = reached | load(cluster + near[site * bonds + k])
                reached = reached & load(unlike + site * LANES)
                grown = grown | (reached ^ old)
                store(cluster + site * LANES, reached)
                site += step
            site, step = site - step, -step
