"""What the two kinds of lattice walkers share. Their compiled half is spins.pxi."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.models.base import Request, Scales, Walkers
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.models.lattice import Lattice

OVERLAP_BINS = 41
# Arrays with a value for every site are made for this many sites at a time.
PIECE_SITES = 2**16


def check_spins(state: Any, shape: tuple[int, ...]) -> NDArray[np.int8]:
    """A user's initial state, or a stack of them, as a stack."""
    states = checks.array("initial_state", state)
    if shape not in (states.shape, states.shape[1:]) or not states.size:
        raise ValueError(f"initial_state has shape {states.shape}, not {shape}")
    if not (np.abs(states) == 1).all():
        raise ValueError("initial_state must hold only +1 and -1")
    return states.reshape(-1, *shape).astype(np.int8)


def ladder_length(sites: int, scales: Scales, t_min: float, t_max: float) -> float:
    """As if the energy kept its spread at infinite temperature down to the glassy range."""
    spread = scales.cold / 0.4 * math.sqrt(sites / 2)
    return spread * (1 / max(t_min, min(scales.cold, t_max / 1.5)) - 1 / t_max)


def _lacks_unit_bonds(lattice: "Lattice") -> bool:
    return not lattice.fixed_point.limbs and not all(lattice.periodic)


def term_count(lattice: "Lattice") -> int:
    return 2 * lattice.ndim + (lattice.has_field or _lacks_unit_bonds(lattice))


def site_terms(
    lattice: "Lattice", box: Sequence[range], samples: range, axes: Iterable[int]
) -> NDArray[Any]:
    """[term, sample, *box]: the forward and backward bond along each of `axes`, then any field.

    At an open end a site is its own neighbour, so a bond's sign alone says if it is broken. Unit
    bonds cannot be 0; the missing ones are kept and broken in turn, forward ones first, so that
    they cancel. A last term, broken whatever the spin, cancels an odd one out.
    """
    bonds = lattice.bonds([range(r.start - 1, r.stop) for r in box], samples)
    terms = []
    for axis in axes:
        index = [slice(None)] + [slice(1, None)] * lattice.ndim
        terms.append(bonds[axis][tuple(index)])
        index[axis + 1] = slice(None, -1)
        terms.append(bonds[axis][tuple(index)])
    if not _lacks_unit_bonds(lattice):
        return np.array([*terms, lattice.fields(box, samples)] if lattice.has_field else terms)
    signs = np.array([*terms, np.ones_like(terms[0])])
    for term in (*signs[:-1:2], *signs[1::2]):
        missing = term == 0
        term[missing] = signs[-1][missing]
        signs[-1][missing] *= -1
    return signs


def unit_weights(lattice: "Lattice") -> NDArray[np.int64]:
    """[limb, 1]: the weight of unit terms, which allows for the forward bonds that are missing."""
    lacking = np.ones(1, np.int64)  # the sites, by their number of such bonds
    for side, wraps in zip(lattice.shape, lattice.periodic, strict=True):
        lacking = np.convolve(lacking, [side] if wraps else [side - 1, 1])
    broken = lacking @ (np.arange(len(lacking)) // 2)
    return np.array([[lattice.links + 2 * broken], [lattice.sites]])


def _class_costs(lattice: "Lattice") -> NDArray[np.float64]:
    """The cost of a flip in each class of `classify` in flips.pxd."""
    unit, classes = lattice.fixed_point.unit, np.arange(term_count(lattice))
    if len(classes) % 2 == 0:
        return 4.0 * (classes + 1) * unit
    pull = lattice.fixed_point.pull
    return 2.0 * (classes + (np.where(classes % 2, 1 - pull, pull) if pull else 0)) * unit


def fine_energy(
    lattice: "Lattice", box: Sequence[range], samples: range, spins: NDArray[np.int8]
) -> NDArray[np.int64]:
    """The energy of a box by the user's own coefficients, as `FixedPoint.fine_sums`.

    `spins` is [sample, *box], with one more plane at the end of each axis.
    """
    inside = (slice(None), *(slice(len(r)) for r in box))
    local = np.array(lattice.fields(box, samples))
    for axis, bonds in enumerate(lattice.bonds(box, samples), 1):
        local += bonds * spins[(*inside[:axis], slice(1, None), *inside[axis + 1 :])]
    return lattice.fixed_point.fine_sums(-local * spins[inside])


def wave_axes(shape: Sequence[int]) -> list[int]:
    """The correlation length is measured along the longest axes."""
    return [axis for axis, side in enumerate(shape) if side == max(shape)]


def wave(side: int, coordinates: NDArray[np.int64]) -> NDArray[np.int32]:
    """The [(cosine, sine), coordinate] longest wave. Rounding hides any machine's last bits."""
    phase = 2 * np.pi / side * coordinates
    return np.rint(np.array([np.cos(phase), np.sin(phase)]) * 2**compiled.wave_bits).astype("i4")


def kernel_options(lattice: "Lattice", request: Request) -> dict[str, Any]:
    fixed = lattice.fixed_point
    return {
        **({} if fixed.limbs else {"fine": fixed.pull, "class_costs": _class_costs(lattice)}),
        "axes": lattice.ndim,
        "terms": term_count(lattice),
        "limbs": fixed.limbs,
        "unit": fixed.unit,
        "sites": lattice.sites,
        "links": lattice.links,
        "paired": request.paired,
    }


def decode(tree: Tree, name: str, shape: Sequence[int]) -> NDArray[np.int8]:
    """Stored states as [..., sample, *shape] spins."""
    packed = np.asarray(tree[name])
    lead = packed.ndim - len(shape)
    if "packed_axis" in tree:
        axis = tree["packed_axis"]
        bits = np.unpackbits(packed, lead + axis, shape[axis], "little")
        bits = np.expand_dims(bits, lead)
    else:
        bits = unpack_samples(packed, lead - 1, tree["samples_per_word"], len(tree["best_energy"]))
    spins = bits.view(np.int8)
    spins *= -2
    spins += 1
    return spins


def unpack_samples(
    words: NDArray[np.uint32], axis: int, bits: int, count: int
) -> NDArray[np.uint8]:
    """Words along `axis`, each of `bits` samples, as `count` samples of 0 or 1 along it."""
    words = np.moveaxis(words, axis, 0)
    out = np.empty((count, *words.shape[1:]), np.uint8)
    for bit in range(bits):
        out[bit::bits] = words[: len(out[bit::bits])] >> bit & 1
    return np.moveaxis(out, 0, axis)


class Spins(Walkers):
    """A mixin for subclasses of the compiled `SpinWalkers`."""

    lattice: "Lattice"
    spins: NDArray[np.uint32]
    best_energy: Any
    descend: Any
    paired: bool

    @property
    def observables(self) -> tuple[str, ...]:  # type: ignore[override]
        overlaps = ("q2", "q4", "link_overlap", "q2_wave") if self.paired else ()
        return ("magnetization", "signed_magnetization", *overlaps)

    @property
    def histogram_bins(self) -> int:  # type: ignore[override]
        return min(self.lattice.sites + 1, OVERLAP_BINS) if self.paired else 0

    def quench(self, sweep: int) -> NDArray[np.float64]:
        before = self.spins.copy()
        self.descend(sweep, 16)
        self.spins[...] = before
        return np.array(self.energy[:, 0])

    def _fine_best_energy(self) -> NDArray[np.int64]:
        raise NotImplementedError

    def true_best_energy(self) -> NDArray[np.float64]:
        """Of this rank's samples, by the user's own coefficients."""
        if self.lattice.fixed_point.exact:
            return np.array(self.best_energy)
        return self.lattice.fixed_point.from_fine_sums(self._fine_best_energy())

    def reached(self, target: float) -> bool:
        target += 1e-12 * abs(target)
        rounding = self.lattice.fixed_point.unit * self.lattice.sites * term_count(self.lattice)
        if self.spread.gather(np.array(self.best_energy)).max() > target + rounding:
            return False
        return bool(self.spread.gather(self.true_best_energy()).max() <= target)

    def _save_best(self) -> Tree:
        return {
            "best_energy": self.spread.gather(self.true_best_energy()),
            "rounded_best_energy": self.spread.gather(np.array(self.best_energy)),
        }

    def _restore_best(self, tree: Tree) -> None:
        np.asarray(self.best_energy)[:] = self.spread.mine(tree["rounded_best_energy"])
