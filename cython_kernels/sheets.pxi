# Sweeps and energies of one sheet of an ensemble: a vector for each site.
from libc.stdint cimport int32_t, int64_t, uint32_t

from flips cimport (
    MAX_CLASSES, MAX_TERMS, any_gain, broken_weight, coefficient, needed_gain, shared_real_flips,
    shared_unit_flips, unit_descents,
)
from lanes cimport (
    LANES, Totals, add_totals, as_float, clear_totals, load, splat, store, total_of, vf, vu, xor3,
)
from streams cimport xoshiro


cdef struct Sheet:
    # One vector for each site, and the coefficients of the samples in it.
    uint32_t *spins  # [site, lane]
    const int32_t *neighbours  # [site, 2 * axis + backward]: LANES times the site
    const uint32_t *signs  # [site, term] and, if they differ by lane, [lane]
    const int32_t *weights  # [site, bit, limb, term], and likewise
    Py_ssize_t sites
    int bits
    uint32_t inert  # as in `SpinWalkers`


cdef inline vu sheet_terms(const Sheet *sheet, const int terms, const bint by_lane,
                           Py_ssize_t site, vu *broken) noexcept nogil:
    """Mark a site's terms that raise the energy; return its spins."""
    cdef vu spins = load(sheet.spins + site * LANES), other
    cdef int k, bonds = terms & ~1
    for k in range(terms):
        other = (load(sheet.spins + sheet.neighbours[site * bonds + k]) if k < bonds
                 else spins & splat(sheet.inert))
        broken[k] = xor3(spins, other, coefficient(sheet.signs, site * terms + k, by_lane))
    return spins


cdef inline void sweep_sheet(Sheet sheet, const int terms, const int limbs, const bint by_lane,
                             const vu *rule, const vu *seed) noexcept nogil:
    """One sweep; the samples of a word share a uniform. Without a `seed`, only descend.

    `rule` is the acceptance of each class of +-J flips or, with limbs, the warmth.
    """
    cdef vu broken[MAX_TERMS]
    cdef vu stream[4]
    cdef vu limits[MAX_CLASSES]
    cdef vu spins, flips
    cdef vf needed
    cdef const int32_t *weights = sheet.weights
    cdef Py_ssize_t site, k
    for k in range(4):
        stream[k] = seed[k] if seed else splat(0)
    for k in range(MAX_CLASSES):
        limits[k] = rule[k]
    for site in range(sheet.sites):
        spins = sheet_terms(&sheet, terms, by_lane, site, broken)
        if limbs == 0:
            flips = (shared_unit_flips(broken, terms, xoshiro(stream), limits) if seed
                     else unit_descents(broken, terms))
        else:
            needed = needed_gain(xoshiro(stream), as_float(limits[0])) if seed else any_gain()
            flips = shared_real_flips(broken, terms, limbs, sheet.bits, weights, by_lane, needed)
            weights += sheet.bits * limbs * terms * (LANES if by_lane else 1)
        store(sheet.spins + site * LANES, spins ^ flips)


cdef inline void sweep_any(Sheet sheet, int terms, int limbs, const bint by_lane, const vu *rule,
                           const vu *seed) noexcept nogil:
    # Each call with constant arguments is compiled into a loop of its own.
    if seed == NULL or limbs == 2 or not 4 <= terms <= 8:
        sweep_sheet(sheet, terms, limbs, by_lane, rule, seed)
    elif limbs == 0 and terms == 4:
        sweep_sheet(sheet, 4, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 6:
        sweep_sheet(sheet, 6, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 5:
        sweep_sheet(sheet, 5, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 7:
        sweep_sheet(sheet, 7, 0, by_lane, rule, seed)
    elif limbs == 0:
        sweep_sheet(sheet, 8, 0, by_lane, rule, seed)
    elif terms == 4:
        sweep_sheet(sheet, 4, 1, by_lane, rule, seed)
    elif terms == 6:
        sweep_sheet(sheet, 6, 1, by_lane, rule, seed)
    else:
        sweep_sheet(sheet, terms, 1, by_lane, rule, seed)


cdef inline void count_broken(Sheet sheet, const int terms, const int limb, const bint by_lane,
                              Counter *counter) noexcept nogil:
    """The forward bonds or, as the low limb, the last term."""
    cdef vu broken[MAX_TERMS]
    cdef Py_ssize_t site, k
    for site in range(sheet.sites):
        sheet_terms(&sheet, terms, by_lane, site, broken)
        if limb:
            push(counter, broken[terms - 1])
        for k in range(0 if limb else terms // 2):
            push(counter, broken[2 * k])


cdef inline void weigh_broken(Sheet sheet, const int terms, int limbs, int limb,
                              const bint by_lane, int64_t *out) noexcept nogil:
    cdef vu broken[MAX_TERMS]
    cdef Totals totals[32]
    cdef Py_ssize_t site, row = terms * (LANES if by_lane else 1)
    cdef const int32_t *weights = sheet.weights + limb * row
    cdef vu mask
    cdef int bit, i
    for bit in range(sheet.bits):
        clear_totals(&totals[bit])
    for site in range(sheet.sites):
        sheet_terms(&sheet, terms, by_lane, site, broken)
        mask = splat(1)
        for bit in range(sheet.bits):
            add_totals(&totals[bit], broken_weight(broken, terms, 2, mask, weights, by_lane))
            mask = mask + mask
            weights += limbs * row
    for bit in range(sheet.bits):
        for i in range(LANES):
            out[bit * LANES + i] = total_of(&totals[bit], i)
