"""How much a chain keeps of a density, and the memory that this takes, in bytes."""

from pytemper.densities.climb import STENCIL_NUMBERS
from pytemper.densities.proposals import MOST_ANCHORS, MOST_FIXED_ANCHORS
from pytemper.kernels import density_proposals

MOST_FITTED = 4000  # draws that a mixture is fitted to


def most_components(dim: int) -> int:
    """Of the mixture that jumps are drawn from."""
    return min(max(2**17 // (dim * dim), 2), density_proposals.most_components // 2)


def most_modes(dim: int) -> int:
    return max(128 // dim, most_components(dim))


def most_draws(draw_limit: int, batch: int) -> int:
    return max(draw_limit, 4 * batch)


def climb_cost(dim: int) -> int:
    """The most evaluations that a climb makes."""
    return max(8 * dim * (dim + 3), 1500)


def walkers_memory(dim: int, slots: int, adapts: bool) -> int:
    """Of walkers and their proposals."""
    anchors, components = (
        (MOST_ANCHORS, most_components(dim)) if adapts else (MOST_FIXED_ANCHORS, 1)
    )
    return 8 * (dim + 16) * (12 * (slots + 64) + components * (3 * anchors + 2 * dim))


def chain_memory(dim: int, draws: int, adapts: bool) -> int:
    """Of a landscape. A checkpoint and a result each make copies of its draws."""
    mixtures = 8 * 3 * (most_modes(dim) + most_components(dim)) * dim * (dim + 1)
    # A round of scouting seldom makes a hundred climbs, or a million evaluations.
    journal = 32 * min(100 * climb_cost(dim), 2**20)
    return 8 * 4 * draws * (dim + 3) + (mixtures + journal) * adapts


def working_memory(dim: int) -> int:
    """Of the climbs and fits of whichever chain is tuning."""
    fit = (most_components(dim) + 4) * MOST_FITTED * (dim + 4) + 4 * most_modes(dim) * 4096
    return 8 * (8 * STENCIL_NUMBERS + fit + (8 * most_components(dim) + 16) * dim * dim)
