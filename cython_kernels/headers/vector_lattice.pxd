"""A lattice with a vector at each site, whose every bit is a spin of a different system."""
from libc.stdint cimport int32_t, uint32_t

from flips cimport (
    MAX_CLASSES, MAX_TERMS, any_gain, coefficient, needed_gain, shared_real_flips,
    shared_unit_flips, unit_descents,
)
from lanes cimport LANES, as_float, load, splat, store, vf, vu, xor3
from streams cimport xoshiro


cdef struct VectorLattice:
    uint32_t *spins  # [site, lane]
    const int32_t *neighbours  # [site, 2 * axis + backward]: LANES times its number
    const uint32_t *signs  # [site, term] and, if they differ by lane, [lane]
    const int32_t *weights  # [site, bit, limb, term], and likewise
    Py_ssize_t sites
    int bits
    uint32_t padding  # as in `SpinWalkers`


cdef inline vu site_terms(const VectorLattice *lattice, const int terms, const bint by_lane,
                          Py_ssize_t site, vu *broken) noexcept nogil:
    """Mark a site's terms that raise the energy; return its spins."""
    cdef vu spins = load(lattice.spins + site * LANES), other
    cdef int k, bonds = terms & ~1
    for k in range(terms):
        other = (load(lattice.spins + lattice.neighbours[site * bonds + k]) if k < bonds
                 else spins & splat(lattice.padding))
        broken[k] = xor3(spins, other, coefficient(lattice.signs, site * terms + k, by_lane))
    return spins


cdef inline void sweep_sites(VectorLattice lattice, const int terms, const int limbs,
                             const bint by_lane, const vu *rule, const vu *seed) noexcept nogil:
    """One sweep, in which the samples of a word share a uniform. With no `seed`, go only downhill.

    `rule` is the acceptance of each class of +-J flips or, with limbs, half the temperature.
    """
    cdef vu broken[MAX_TERMS]
    cdef vu stream[4]
    cdef vu limits[MAX_CLASSES]
    cdef vu spins, flips
    cdef vf needed
    cdef const int32_t *weights = lattice.weights
    cdef Py_ssize_t site, k
    for k in range(4):
        stream[k] = seed[k] if seed else splat(0)
    for k in range(MAX_CLASSES):
        limits[k] = rule[k]
    for site in range(lattice.sites):
        spins = site_terms(&lattice, terms, by_lane, site, broken)
        if limbs == 0:
            flips = (shared_unit_flips(broken, terms, xoshiro(stream), limits) if seed
                     else unit_descents(broken, terms))
        else:
            needed = needed_gain(xoshiro(stream), as_float(limits[0])) if seed else any_gain()
            flips = shared_real_flips(broken, terms, limbs, lattice.bits, weights, by_lane, needed)
            weights += lattice.bits * limbs * terms * (LANES if by_lane else 1)
        store(lattice.spins + site * LANES, spins ^ flips)


cdef inline void sweep_any(VectorLattice lattice, int terms, int limbs, const bint by_lane,
                           const vu *rule, const vu *seed) noexcept nogil:
    # Each call with constant arguments is compiled into a loop of its own.
    if seed == NULL or limbs == 2 or not 4 <= terms <= 8:
        sweep_sites(lattice, terms, limbs, by_lane, rule, seed)
    elif limbs == 0 and terms == 4:
        sweep_sites(lattice, 4, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 6:
        sweep_sites(lattice, 6, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 5:
        sweep_sites(lattice, 5, 0, by_lane, rule, seed)
    elif limbs == 0 and terms == 7:
        sweep_sites(lattice, 7, 0, by_lane, rule, seed)
    elif limbs == 0:
        sweep_sites(lattice, 8, 0, by_lane, rule, seed)
    elif terms == 4:
        sweep_sites(lattice, 4, 1, by_lane, rule, seed)
    elif terms == 6:
        sweep_sites(lattice, 6, 1, by_lane, rule, seed)
    else:
        sweep_sites(lattice, terms, 1, by_lane, rule, seed)
