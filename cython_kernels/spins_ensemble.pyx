"""Many small systems at once: a disorder sample in each bit, and a temperature in each lane."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from flips cimport MAX_TERMS, broken_weight
from lanes cimport (
    LANES, Totals, add_if, add_totals, clear_totals, load, majority, next_lanes, previous_lanes,
    splat, store, total_of, vu, xor3,
)
from streams cimport Key, philox
from vector_lattice cimport VectorLattice, site_terms

from .spins cimport BROKEN, DOWN, SpinWalkers


cdef inline vu carry_save(vu *digit, vu a, vu b) noexcept nogil:
    """Add two bits to `digit`, and return the carry."""
    cdef vu carry = majority(digit[0], a, b)
    digit[0] = xor3(digit[0], a, b)
    return carry


cdef void absorb(Counter *counter) noexcept nogil:
    """Add the waiting items to the planes, through Harley and Seal's tree of adders."""
    cdef vu digits[8]
    cdef vu twos, fours, carry
    cdef const vu *x
    cdef int i, k
    for k in range(8):
        digits[k] = splat(0)
    for i in range(counter.waiting, (counter.waiting + 7) // 8 * 8):
        counter.items[i] = splat(0)
    for i in range(0, counter.waiting, 8):
        x = counter.items + i
        twos = carry_save(digits, x[0], x[1])
        fours = carry_save(digits + 1, twos, carry_save(digits, x[2], x[3]))
        twos = carry_save(digits, x[4], x[5])
        carry = carry_save(digits + 2, fours,
                           carry_save(digits + 1, twos, carry_save(digits, x[6], x[7])))
        for k in range(3, 8):
            carry = carry_save(digits + k, carry, splat(0))
    counter.total += counter.waiting
    counter.waiting = 0
    while counter.total >> counter.depth:
        counter.planes[counter.depth] = splat(0)
        counter.depth += 1
    carry = splat(0)
    for k in range(counter.depth):
        carry = carry_save(counter.planes + k, digits[k] if k < 8 else splat(0), carry)


cdef void read_counts(Counter *counter, int bits, int32_t *out) noexcept nogil:
    """Write the counts as out[bit, lane], and reset the counter."""
    cdef vu count, mask, value
    cdef int bit, k
    absorb(counter)
    for bit in range(bits):
        count, mask, value = splat(0), splat(1U << bit), splat(1)
        for k in range(counter.depth):
            count = add_if(count, counter.planes[k], mask, value)
            value = value + value
        store(out + bit * LANES, count)
    reset(counter)


cdef inline void count_broken(VectorLattice lattice, const int terms, const int limb,
                              const bint by_lane, Counter *counter) noexcept nogil:
    """For +-J bonds: count the broken forward bonds or, as the low limb, the spare term."""
    cdef vu broken[MAX_TERMS]
    cdef Py_ssize_t site, k
    for site in range(lattice.sites):
        site_terms(&lattice, terms, by_lane, site, broken)
        if limb:
            push(counter, broken[terms - 1])
        for k in range(0 if limb else terms // 2):
            push(counter, broken[2 * k])


cdef inline void weigh_broken(VectorLattice lattice, const int terms, int limbs, int limb,
                              const bint by_lane, int64_t *out) noexcept nogil:
    """For real coefficients: one limb of the total size of the broken terms, by [bit, lane]."""
    cdef vu broken[MAX_TERMS]
    cdef Totals totals[32]
    cdef Py_ssize_t site, row = terms * (LANES if by_lane else 1)
    cdef const int32_t *weights = lattice.weights + limb * row
    cdef vu mask
    cdef int bit, i
    for bit in range(lattice.bits):
        clear_totals(&totals[bit])
    for site in range(lattice.sites):
        site_terms(&lattice, terms, by_lane, site, broken)
        mask = splat(1)
        for bit in range(lattice.bits):
            add_totals(&totals[bit], broken_weight(broken, terms, 2, mask, weights, by_lane))
            mask = mask + mask
            weights += limbs * row
    for bit in range(lattice.bits):
        for i in range(LANES):
            out[bit * LANES + i] = total_of(&totals[bit], i)


cdef class Ensemble(SpinWalkers):
    """Walkers in bits and lanes. A swap moves spins between lanes, since a lane has one beta.

    A word holds `bits` samples. A tile is `pack` words at every rung: lane number
    `word * rungs + rung` of its vectors. Either it has one word, whose coefficients serve all
    lanes, or it is one vector, with coefficients by lane. The geometry is a table of `neighbours`.
    """

    def attach(self, bits, pack, spins, best, neighbours, signs, weights):
        """Take the arrays that the kernels work on."""
        self.bits, self.pack, self.spins, self.best = bits, pack, spins, best
        self.words, self.first_word = len(best), self.first_sample // bits
        self.neighbours, self.signs, self.weights = neighbours, signs, weights
        lanes = spins.shape[2] * LANES
        self.columns = np.array(divmod(np.arange(lanes), self.rungs), np.uint32)
        self.masks = np.zeros(lanes, np.uint32)

    cdef VectorLattice lattice(self, Position at) noexcept nogil:
        cdef const int32_t *weights = NULL
        if self.limbs:
            weights = &self.weights[at.tile, 0]
        return VectorLattice(&self.spins[at.tile, at.replica, at.vector, 0, 0],
                             &self.neighbours[0, 0], &self.signs[at.tile, 0], weights,
                             self.spins.shape[3], self.bits, self.padding)

    cdef void draw(self, Key key, Position at, vu *out) noexcept nogil:
        """Four random words for each lane, which depend on its word and slot alone."""
        cdef vu word = load(&self.columns[0, at.vector * LANES])
        cdef vu rung = load(&self.columns[1, at.vector * LANES])
        philox(key, word + splat(self.first_word + at.tile * self.pack),
               rung + splat(at.replica * self.rungs), out)

    cdef void scatter(self, const int64_t *values, Position at, int64_t *out,
                      Py_ssize_t rung_stride) noexcept nogil:
        """Copy one vector's values[bit, lane] to out[rung, sample]."""
        cdef Py_ssize_t i, bit, first, lane = at.vector * LANES
        cdef int64_t *row
        for i in range(min(<Py_ssize_t>LANES, self.pack * self.rungs - lane)):
            first = (at.tile * self.pack + self.columns[0, lane + i]) * self.bits
            row = out + self.columns[1, lane + i] * rung_stride + first
            for bit in range(min(<Py_ssize_t>self.bits, self.samples - first)):
                row[bit] = values[bit * LANES + i]

    cdef void scatter_counts(self, Counter *counter, Position at, int64_t *out,
                             Py_ssize_t rung_stride) noexcept nogil:
        """The same for the counts of a counter, which is then reset."""
        cdef int32_t counts[32 * LANES]
        cdef int64_t wide[32 * LANES]
        cdef int i
        read_counts(counter, self.bits, counts)
        for i in range(self.bits * LANES):
            wide[i] = counts[i]
        self.scatter(wide, at, out, rung_stride)

    cdef int update_energies(self) except -1 nogil:
        cdef Py_ssize_t tile, replica, vector
        for tile in range(self.spins.shape[0]):
            for vector in range(self.spins.shape[2]):
                for replica in range(self.replicas):
                    self.count_energy(Position(tile, replica, vector))
        self.set_energies()
        self.keep_best()
        return 0

    cdef void count_energy(self, Position at) noexcept nogil:
        cdef VectorLattice lattice = self.lattice(at)
        cdef int64_t totals[32 * LANES]
        cdef Counter counter
        cdef Py_ssize_t stride = self.counts.strides[1] // 8
        cdef int limb
        for limb in range(self.limbs):
            if self.pack == 1 and self.terms == 4:
                weigh_broken(lattice, 4, self.limbs, limb, False, totals)
            elif self.pack == 1 and self.terms == 6:
                weigh_broken(lattice, 6, self.limbs, limb, False, totals)
            else:
                weigh_broken(lattice, self.terms, self.limbs, limb, self.pack > 1, totals)
            self.scatter(totals, at, &self.counts[at.replica, 0, BROKEN + limb, 0], stride)
        for limb in range(0 if self.limbs else 1 + (self.terms & 1)):
            reset(&counter)
            if self.pack == 1 and self.terms == 4:
                count_broken(lattice, 4, 0, False, &counter)
            elif self.pack == 1 and self.terms == 6:
                count_broken(lattice, 6, 0, False, &counter)
            else:
                count_broken(lattice, self.terms, limb, self.pack > 1, &counter)
            self.scatter_counts(&counter, at, &self.counts[at.replica, 0, BROKEN + limb, 0], stride)

    cdef int count_down(self) except -1 nogil:
        cdef Py_ssize_t tile, replica, vector, site, sites = self.spins.shape[3]
        cdef const uint32_t *spins
        cdef Counter counter
        reset(&counter)
        for tile in range(self.spins.shape[0]):
            for replica in range(self.replicas):
                for vector in range(self.spins.shape[2]):
                    spins = &self.spins[tile, replica, vector, 0, 0]
                    for site in range(sites):
                        push(&counter, load(spins + site * LANES))
                    self.scatter_counts(&counter, Position(tile, replica, vector),
                                        &self.counts[replica, 0, DOWN, 0],
                                        self.counts.strides[1] // 8)
        return 0

    cdef void keep_best(self) noexcept nogil:
        cdef Py_ssize_t replica, rung, s, word, column, site
        cdef double *lowest = &self.best_energy[0]
        cdef const double *energy
        cdef const uint32_t *spins
        cdef uint32_t *best
        cdef int64_t better
        cdef uint32_t mask
        for replica in range(self.replicas):
            for rung in range(self.rungs):
                energy, better = &self.energy[replica, rung, 0], 0
                for s in range(self.samples):
                    better += energy[s] < lowest[s]
                for word in range(self.words if better else 0):
                    mask = 0
                    for s in range(word * self.bits, min((word + 1) * self.bits, self.samples)):
                        if energy[s] < lowest[s]:
                            lowest[s] = energy[s]
                            mask |= 1U << (s - word * self.bits)
                    column = word % self.pack * self.rungs + rung
                    spins = &self.spins[word // self.pack, replica, column // LANES, 0, 0]
                    spins, best = spins + column % LANES, &self.best[word, 0]
                    for site in range(self.best.shape[1] if mask else 0):
                        best[site] ^= (best[site] ^ spins[site * LANES]) & mask

    cdef int exchange(self, const uint8_t *swapped) except -1 nogil:
        cdef Py_ssize_t tile, replica, column, slot, first, vector, site, at
        cdef Py_ssize_t vectors = self.spins.shape[2], stride = self.spins.shape[3] * LANES
        cdef uint32_t *masks = &self.masks[0]
        cdef const uint8_t *flags
        cdef uint32_t *spins
        cdef uint32_t mask, bit
        cdef vu here, after, change, before
        for tile in range(self.spins.shape[0]):
            for replica in range(self.replicas):
                for column in range(self.pack * self.rungs):
                    first = (tile * self.pack + self.columns[0, column]) * self.bits
                    slot = replica * self.rungs + self.columns[1, column]
                    flags = swapped + slot * self.samples
                    mask = 0
                    for bit in range(<uint32_t>max(0, min(self.bits, self.samples - first))):
                        mask |= <uint32_t>flags[first + bit] << bit
                    masks[column] = mask
                spins = &self.spins[tile, replica, 0, 0, 0]
                for site in range(self.spins.shape[3]):
                    at = site * LANES
                    before, after = splat(0), load(spins + at)
                    for vector in range(vectors):
                        here = after
                        if vector + 1 < vectors:
                            after = load(spins + (vector + 1) * stride + at)
                        change = (here ^ next_lanes(here, after)) & load(masks + vector * LANES)
                        store(spins + vector * stride + at,
                              xor3(here, change, previous_lanes(before, change)))
                        before = change
        return 0
