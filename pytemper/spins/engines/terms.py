"""Each site's terms of the energy, in the form that both lattice engines take them."""

from collections.abc import Iterable, Sequence

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.spins.couplings import Hamiltonian

# Arrays with a value for every site are made for this many sites at a time.
PIECE_SITES = 2**16


def _needs_padding(hamiltonian: Hamiltonian) -> bool:
    return not hamiltonian.fixed_point.limbs and not all(hamiltonian.geometry.periodic)


def term_count(hamiltonian: Hamiltonian) -> int:
    return 2 * hamiltonian.geometry.ndim + (hamiltonian.has_field or _needs_padding(hamiltonian))


def site_terms(
    hamiltonian: Hamiltonian, box: Sequence[range], samples: range, axes: Iterable[int]
) -> Array:
    """[term, sample, *box]: the forward and backward bond along each of `axes`, then any field.

    At an open end a site is its own neighbour, so the sign of the missing bond alone says
    whether it counts as broken. The +-J kernel has no bond of size 0, so a site's missing bonds
    get alternate signs, forward ones first, and cancel in every flip. If their number is odd, the
    spare term is the padding that cancels the last.
    """
    bonds = hamiltonian.bonds([range(r.start - 1, r.stop) for r in box], samples)
    terms = []
    for axis in axes:
        index = [slice(None)] + [slice(1, None)] * hamiltonian.geometry.ndim
        terms.append(bonds[axis][tuple(index)])
        index[axis + 1] = slice(None, -1)
        terms.append(bonds[axis][tuple(index)])
    if not _needs_padding(hamiltonian):
        return np.array(
            [*terms, hamiltonian.fields(box, samples)] if hamiltonian.has_field else terms
        )
    signs = np.array([*terms, np.ones_like(terms[0])])
    for term in (*signs[:-1:2], *signs[1::2]):
        missing = term == 0
        term[missing] = signs[-1][missing]
        signs[-1][missing] *= -1
    return signs


def unit_weights(hamiltonian: Hamiltonian) -> Ints:
    """For the +-J kernel, the [limb, 1] `total_weight`: it offsets any missing bonds."""
    lacking = np.ones(1, np.int64)  # the sites, by their number of missing forward bonds
    for side, wraps in zip(hamiltonian.geometry.shape, hamiltonian.geometry.periodic, strict=True):
        lacking = np.convolve(lacking, [side] if wraps else [side - 1, 1])
    broken = lacking @ (np.arange(len(lacking)) // 2)
    return np.array([[hamiltonian.geometry.links + 2 * broken], [hamiltonian.geometry.sites]])


def class_costs(hamiltonian: Hamiltonian) -> Floats:
    """For the +-J kernel, the cost of a flip in each class of `classify` in flips.pxd."""
    unit, classes = hamiltonian.fixed_point.unit, np.arange(term_count(hamiltonian))
    if len(classes) % 2 == 0:
        return 4.0 * (classes + 1) * unit
    field = hamiltonian.fixed_point.fine
    return 2.0 * (classes + (np.where(classes % 2, 1 - field, field) if field else 0)) * unit
