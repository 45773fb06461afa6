# Spins on any graph. A node's word holds 16 walkers' spins, and each has a lane for its sums.
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from flips cimport any_gain, needed_gain, warmth_of
from lanes cimport (
    LANES, Totals, add_if, add_totals, as_bits, as_float, clear_totals, iota, lane, lanes_at_most,
    load, splat, store, to_float, total_of, vf, vu,
)
from streams cimport EXCURSION, NOISE, key_of, philox, xoshiro


cdef enum:
    GROUP = 16  # walkers in a word
    PARTS = GROUP // LANES
    NOISES = 4096
    # Where thresholds come from.
    EXACT = 0  # a uniform for every flip
    TABLE = 1  # a random stretch of a fixed table: three times faster, but only for searches
    DESCENT = 2

group_size = GROUP


cdef struct Net:
    Py_ssize_t nodes
    const int64_t *starts
    const int32_t *near
    const int32_t *weights  # [edge, limb]: -2 J
    const int32_t *bases  # [node, (local field if all spins are up, own field), limb]
    float fine  # a low limb's worth
    const float *noise
    uint32_t *spins  # [node], of one group
    int32_t *fields  # [node, limb, walker]: the cached local fields, or NULL


cdef struct Dice:
    vu stream[PARTS][4]
    vf warmth[PARTS]
    uint64_t place


cdef inline vu lane_bits(int part) noexcept nogil:
    return splat(1) << (iota() + splat(part * LANES))


cdef inline vu down_sign(uint32_t word, int part) noexcept nogil:
    return splat(word) << (splat(31 - part * LANES) - iota()) & splat(0x80000000U)


cdef inline void sum_fields(const Net *net, const int limbs, Py_ssize_t node,
                            vu *fields) noexcept nogil:
    """A node's local fields, as [limb, part]."""
    cdef int64_t edge
    cdef int k
    for k in range(limbs * PARTS):
        fields[k] = splat(net.bases[2 * node * limbs + k // PARTS])
    for edge in range(net.starts[node], net.starts[node + 1]):
        for k in range(limbs * PARTS):
            fields[k] = add_if(fields[k], splat(net.spins[net.near[edge]]), lane_bits(k % PARTS),
                               splat(net.weights[edge * limbs + k // PARTS]))


cdef inline void local_fields(const Net *net, const int limbs, const bint cached, Py_ssize_t node,
                              vu *fields) noexcept nogil:
    cdef int k
    if not cached:
        sum_fields(net, limbs, node, fields)
    for k in range(limbs * PARTS if cached else 0):
        fields[k] = load(net.fields + node * limbs * GROUP + k * LANES)


cdef inline void flip_node(const Net *net, const int limbs, const bint cached, Py_ssize_t node,
                           uint32_t flips) noexcept nogil:
    cdef uint32_t word = net.spins[node] ^ flips
    cdef vu turns[PARTS]
    cdef int32_t *field
    cdef int64_t edge
    cdef int k
    net.spins[node] = word
    if cached and flips:
        for k in range(PARTS):
            turns[k] = add_if(add_if(splat(0), splat(flips & word), lane_bits(k), splat(1)),
                              splat(flips & ~word), lane_bits(k), splat(0xFFFFFFFFU))
        for edge in range(net.starts[node], net.starts[node + 1]):
            field = net.fields + <Py_ssize_t>net.near[edge] * limbs * GROUP
            for k in range(limbs * PARTS):
                store(field + k * LANES, load(field + k * LANES)
                      + turns[k % PARTS] * splat(net.weights[edge * limbs + k // PARTS]))


cdef inline uint32_t accepted(const Net *net, const int limbs, const int source, Dice *dice,
                              const vu *fields, uint32_t word) noexcept nogil:
    """The walkers that take a flip of spins `word` in these local fields."""
    cdef uint32_t flips = 0
    cdef vf gain, needed
    cdef int k
    dice.place = dice.place * 6364136223846793005ULL + 1442695040888963407ULL
    for k in range(PARTS):
        gain = to_float(fields[k])
        if limbs == 2:
            gain = gain + to_float(fields[PARTS + k]) * net.fine
        if source == EXACT:
            needed = needed_gain(xoshiro(dice.stream[k]), dice.warmth[k])
        elif source == TABLE:
            needed = as_float(load(net.noise + (dice.place >> 52) + k * LANES)) * dice.warmth[k]
        else:
            needed = any_gain()
        gain = as_float(as_bits(gain) ^ down_sign(~word, k))
        flips |= lanes_at_most(needed, gain) << k * LANES
    return flips


cdef inline void sweep_nodes(Net net, const int limbs, const bint cached, const int source,
                             Dice dice, uint32_t mask, bint backwards) noexcept nogil:
    cdef vu fields[2 * PARTS]
    cdef Py_ssize_t node = net.nodes - 1 if backwards else 0, step = -1 if backwards else 1
    for _ in range(net.nodes):
        local_fields(&net, limbs, cached, node, fields)
        flip_node(&net, limbs, cached, node,
                  accepted(&net, limbs, source, &dice, fields, net.spins[node]) & mask)
        node += step


cdef void sweep_pairs(Net net, int limbs, int source, Dice dice) noexcept nogil:
    """Try each node together with a random neighbour, which keeps one-hot and like constraints."""
    cdef vu fields[2 * PARTS]
    cdef vu other[2 * PARTS]
    cdef vu weight
    cdef Py_ssize_t node, partner, k
    cdef int64_t edge
    cdef uint32_t flips, unlike
    dice.place = ~dice.place
    for node in range(net.nodes):
        if net.starts[node] == net.starts[node + 1]:
            continue
        edge = net.starts[node] + (dice.place >> 20) % (net.starts[node + 1] - net.starts[node])
        partner = net.near[edge]
        unlike = net.spins[node] ^ net.spins[partner]
        local_fields(&net, limbs, True, node, fields)
        local_fields(&net, limbs, True, partner, other)
        for k in range(limbs * PARTS):
            # As the first node sees it: both local fields, less the bond that stays as it is.
            weight = splat(net.weights[edge * limbs + k // PARTS])
            weight = add_if(weight, splat(net.spins[partner]), lane_bits(k % PARTS),
                            splat(0) - weight - weight)
            fields[k] = add_if(fields[k] + other[k] + weight, splat(unlike), lane_bits(k % PARTS),
                               splat(0) - other[k] - other[k])
        flips = accepted(&net, limbs, source, &dice, fields, net.spins[node])
        flip_node(&net, limbs, True, node, flips)
        flip_node(&net, limbs, True, partner, flips)


cdef inline void sum_energies(Net net, const int limbs, const bint cached,
                              Totals *totals) noexcept nogil:
    """For [limb, part], twice the energy, plus 2^31 a node to keep the terms positive."""
    cdef vu fields[2 * PARTS]
    cdef vu term
    cdef Py_ssize_t node, k
    for k in range(limbs * PARTS):
        clear_totals(&totals[k])
    for node in range(net.nodes):
        local_fields(&net, limbs, cached, node, fields)
        for k in range(limbs * PARTS):
            term = fields[k] + splat(net.bases[(2 * node + 1) * limbs + k // PARTS])
            add_totals(&totals[k], add_if(splat(0x80000000U) - term, splat(net.spins[node]),
                                          lane_bits(k % PARTS), term + term))


cdef class Nets(SpinWalkers):
    """Walkers of a graph, in groups of 16. They swap labels, never spins."""
    cdef Net net
    cdef readonly uint32_t[:, ::1] words  # [group, node]
    cdef uint32_t[:, ::1] stashed
    cdef int32_t[:, ::1] fields  # [group, ...], or None
    cdef readonly int32_t[:, ::1] walker_at  # [chain, rung]
    cdef readonly uint8_t[:, ::1] best  # [group, node]: ranks must not decide which of two wins
    cdef readonly double[::1] lowest  # [group]: its energy
    cdef float[::1] warmths  # [walker]
    cdef uint32_t[::1] unlike  # [node]
    cdef Py_ssize_t first_group
    cdef bint searching, pairs
    cdef object arrays

    def attach(self, const int64_t[::1] starts, const int32_t[::1] near,
               const int32_t[::1] weights, const int32_t[::1] bases, fine, words, cached,
               first_group, searching, pairs):
        """Take the arrays that the kernels work on."""
        cdef float[::1] noise = np.zeros(NOISES + GROUP if searching else 0, np.float32)
        cdef vu draws[4]
        cdef Py_ssize_t i
        for i in range(noise.shape[0] // LANES):
            philox(key_of(self.seed, 0, NOISE), places_from(i * LANES), splat(0), draws)
            store(&noise[i * LANES], as_bits(needed_gain(draws[0], to_float(splat(1)))))
        self.arrays = starts, near, weights, bases, noise
        self.net = Net(words.shape[1], &starts[0], &near[0], &weights[0], &bases[0], fine,
                       &noise[0], NULL, NULL)
        self.words, self.stashed, self.first_group = words, words.copy(), first_group
        self.searching, self.pairs, self.fine = searching, pairs, fine
        self.fields = None
        if cached:
            self.fields = aligned_zeros((len(words), self.net.nodes * self.limbs * GROUP), np.int32)
        self.walker_at = np.arange(self.chains * self.rungs, dtype="i4").reshape(self.chains, -1)
        self.best, self.unlike = np.zeros(words.shape, np.uint8), np.zeros_like(words[0])
        self.lowest = np.full(len(words), np.inf)
        self.warmths = np.zeros(len(words) * GROUP, np.float32)
        self.changed()

    def changed(self):
        """Call this after changing `words`."""
        self.recache()

    cdef inline Net net_of(self, Py_ssize_t group) noexcept nogil:
        cdef Net net = self.net
        net.spins = &self.words[group, 0]
        net.fields = NULL if self.fields is None else &self.fields[group, 0]
        return net

    cdef void recache(self) noexcept nogil:
        cdef Py_ssize_t group, node
        cdef Net net
        for group in range(0 if self.fields is None else self.words.shape[0]):
            net = self.net_of(group)
            for node in range(net.nodes):
                if self.limbs == 1:
                    sum_fields(&net, 1, node, <vu *>(net.fields + node * GROUP))
                else:
                    sum_fields(&net, 2, node, <vu *>(net.fields + 2 * node * GROUP))

    cdef int sweep(self, int64_t start, int64_t stop) except -1 nogil:
        cdef Py_ssize_t chain, slot, group, walker, k
        cdef const double *betas = &self.beta[0, 0]
        cdef const int32_t *walker_at = &self.walker_at[0, 0]
        cdef float *warmths = &self.warmths[0]
        cdef float warmth = 0
        cdef int64_t sweep
        cdef uint32_t cold
        cdef Dice dice
        for slot in range(self.chains * self.rungs):
            if slot == 0 or betas[slot] != betas[slot - 1]:
                warmth = warmth_of(betas[slot], 4 * self.unit)
            warmths[walker_at[slot]] = warmth
        for group in range(self.words.shape[0]):
            for sweep in range(start, stop):
                for k in range(PARTS):
                    dice.warmth[k] = as_float(load(&self.warmths[group * GROUP + k * LANES]))
                    philox(key_of(self.seed, sweep, self.purpose), splat(0),
                           places_from((self.first_group + group) * GROUP + k * LANES),
                           dice.stream[k])
                dice.place = lane(dice.stream[0][0], 0) | <uint64_t>lane(dice.stream[0][1], 0) << 32
                cold = 0
                for chain in range(self.chains if self.purpose == EXCURSION else 0):
                    walker = self.walker_at[chain, 0]
                    cold |= <uint32_t>(walker // GROUP == group) << walker % GROUP
                if cold:
                    self.sweep_group(self.net_of(group), dice, cold, True)
                self.sweep_group(self.net_of(group), dice, ~cold, False)
        return 0

    cdef void sweep_group(self, Net net, Dice dice, uint32_t mask, bint backwards) noexcept nogil:
        # Each call with constant arguments is compiled into a loop of its own.
        cdef int source = DESCENT if self.descending else TABLE if self.searching else EXACT
        cdef bint cached = net.fields != NULL
        if self.limbs == 2:
            sweep_nodes(net, 2, cached, source, dice, mask, backwards)
        elif cached:
            sweep_nodes(net, 1, True, source, dice, mask, backwards)
        elif source == TABLE:
            sweep_nodes(net, 1, False, TABLE, dice, 0xFFFF, False)
        else:
            sweep_nodes(net, 1, False, source, dice, mask, backwards)
        if self.pairs:
            sweep_pairs(net, self.limbs, source, dice)

    cdef int tally(self, bint observing) except -1 nogil:
        cdef Totals totals[2 * PARTS]
        cdef int32_t down[GROUP]
        cdef Py_ssize_t group, slot, walker, k
        cdef const int32_t *walker_at = &self.walker_at[0, 0]
        cdef int64_t *tallies
        cdef Net net
        for group in range(self.words.shape[0]):
            net = self.net_of(group)
            if self.limbs == 1 and net.fields == NULL:
                sum_energies(net, 1, False, totals)
            else:
                sum_energies(net, self.limbs, net.fields != NULL, totals)
            count_lanes(net.spins, net.nodes if observing else 0, down)
            for slot in range(self.chains * self.rungs):
                if walker_at[slot] // GROUP == group:
                    walker, tallies = walker_at[slot] % GROUP, self.tallies_of(slot)
                    tallies[DOWN] = down[walker]
                    for k in range(self.limbs):
                        tallies[k] = (total_of(&totals[k * PARTS + walker // LANES], walker % LANES)
                                      - (net.nodes << 31))
        self.set_energies()
        for slot in range(self.chains * self.rungs):
            if (&self.energy[0, 0, 0])[slot] < self.lowest[walker_at[slot] // GROUP]:
                self.keep_best(walker_at[slot], (&self.energy[0, 0, 0])[slot])
        for k in range(0, self.chains // 2 * self.rungs if observing and self.paired else 0, 16):
            self.tally_overlaps(k)
        return 0

    cdef void keep_best(self, uint32_t walker, double energy) noexcept nogil:
        cdef const uint32_t *words = &self.words[walker // GROUP, 0]
        cdef uint8_t *best = &self.best[walker // GROUP, 0]
        cdef Py_ssize_t node
        self.lowest[walker // GROUP] = energy
        for node in range(self.net.nodes):
            best[node] = words[node] >> walker % GROUP & 1

    cdef inline int64_t *tallies_of(self, Py_ssize_t slot) noexcept nogil:
        return &self.tallies[0, 0, 0, 0] + slot * self.tallies.shape[2]

    cdef void tally_overlaps(self, Py_ssize_t first) noexcept nogil:
        """Of up to 16 pairs of walkers, each in a bit of `unlike`."""
        cdef uint32_t *unlike = &self.unlike[0]
        cdef Py_ssize_t count = min(GROUP, self.chains // 2 * self.rungs - first), pair, node, k
        cdef Py_ssize_t slots[GROUP]
        cdef int32_t sites[GROUP]
        cdef vu links[PARTS]
        cdef const uint32_t *a
        cdef const uint32_t *b
        cdef uint32_t i, j
        cdef int64_t edge
        memset(unlike, 0, 4 * self.net.nodes)
        memset(links, 0, sizeof(links))
        for pair in range(count):
            k = slots[pair] = (first + pair) // self.rungs * self.rungs + first + pair
            i, j = (&self.walker_at[0, 0])[k], (&self.walker_at[0, 0])[k + self.rungs]
            a, b = &self.words[i // GROUP, 0], &self.words[j // GROUP, 0]
            for node in range(self.net.nodes):
                unlike[node] |= ((a[node] >> i % GROUP ^ b[node] >> j % GROUP) & 1) << pair
        count_lanes(unlike, self.net.nodes, sites)
        for node in range(self.net.nodes):
            for edge in range(self.net.starts[node], self.net.starts[node + 1]):
                for k in range(PARTS):
                    links[k] = add_if(links[k], splat(unlike[node] & ~unlike[self.net.near[edge]]),
                                      lane_bits(k), splat(1))
        for pair in range(count):
            self.tallies_of(slots[pair])[UNLIKE] = sites[pair]
            self.tallies_of(slots[pair])[UNLIKE_LINKS] = lane(links[pair // LANES], pair % LANES)

    cdef void exchange(self, const uint8_t *swapped) noexcept nogil:
        cdef int32_t *at = &self.walker_at[0, 0]
        cdef Py_ssize_t slot
        for slot in range(self.chains * self.rungs):
            if swapped[slot]:
                at[slot], at[slot + 1] = at[slot + 1], at[slot]

    cdef void stash(self) noexcept nogil:
        memcpy(&self.stashed[0, 0], &self.words[0, 0], self.words.shape[0] * self.words.strides[0])

    cdef void unstash(self, Py_ssize_t chain) noexcept nogil:
        cdef Py_ssize_t rung, node, group
        cdef Net net
        for rung in range(self.rungs):
            group = self.walker_at[chain, rung] // GROUP
            net = self.net_of(group)
            for node in range(net.nodes):
                flip_node(&net, self.limbs, net.fields != NULL, node,
                          (net.spins[node] ^ self.stashed[group, node])
                          & 1U << self.walker_at[chain, rung] % GROUP)


cdef inline void count_lanes(const uint32_t *words, Py_ssize_t count, int32_t *out) noexcept nogil:
    """For each of the 16 bits, how many of the words have it."""
    cdef Py_ssize_t i, k
    cdef vu total
    for k in range(PARTS):
        total = splat(0)
        for i in range(count):
            total = add_if(total, splat(words[i]), lane_bits(k), splat(1))
        store(out + k * LANES, total)


def lane_counts(const uint32_t[::1] words):
    counts = np.empty(GROUP, np.int32)
    cdef int32_t[::1] out = counts
    count_lanes(&words[0], words.shape[0], &out[0])
    return counts
