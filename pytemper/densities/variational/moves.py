"""Local Metropolis moves. Each offers a menu of step kinds and sizes, and learns which pay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats, Ints
from pytemper.densities.numerics import choose
from pytemper.densities.variational.records import Record

EVEN_SHARE = 0.25  # of proposals are spread evenly over a menu, whatever its items gained

# Multiples of a difference between two draws. A whole one hops between modes of equal shape.
DIFFERENCE_SCALES = np.array([1, 1, 0.4, 0.15, 0.05, 0.015, 3e-3, 1e-4])
DIFFERENCE_ITEMS = 3 * len(DIFFERENCE_SCALES)  # for one coordinate, a few, or all
# The share of latent coordinates that move; how much of each is drawn afresh; or how far it walks.
LATENT_STEPS = np.array(
    [(1, 0.6, 0), (1, 0.3, 0), (1, 0.1, 0), (0.3, 1, 0), (0.1, 1, 0), (0, 0, 1.5), (0, 0, 5)]
)
LEAPFROG_SIZES = np.array([0.65, 0.5, 0.4, 0.3, 0.15, 0.04])
LEAPFROG_STEPS = 4


@dataclass
class Menu(Record):
    """The probability of each item, and what it has gained since those were last set."""

    shares: Floats
    tries: Floats
    gains: Floats  # squared jump distances, in units of the target's spread

    @staticmethod
    def even(items: int) -> "Menu":
        return Menu(np.full(items, 1 / items), np.zeros(items), np.zeros(items))

    def credit(self, items: Ints, jumps: Floats) -> None:
        """`jumps` are [walker, coordinate] displacements, zero where refused."""
        gains = np.minimum(jumps * jumps, 4).sum(1) / jumps.shape[1]
        self.tries += np.bincount(items, minlength=len(self.shares))
        self.gains += np.bincount(items, gains, len(self.shares))

    def tuned(self) -> "Menu":
        rates = self.gains / (self.tries + 1) + 1e-300
        shares = (1 - EVEN_SHARE) * rates / rates.sum() + EVEN_SHARE / len(rates)
        return Menu(shares, np.zeros(len(rates)), np.zeros(len(rates)))

    @staticmethod
    def pooled(menus: Sequence["Menu"]) -> "Menu":
        tries, gains = np.sum([(menu.tries, menu.gains) for menu in menus], 0)
        return Menu(menus[0].shares, tries, gains)


def difference_steps(
    rng: np.random.Generator, menu: Menu, differences: Floats, count: int
) -> tuple[Ints, Floats]:
    """Menu items and symmetric steps along stored differences (ter Braak and Vrugt, 2008)."""
    dim = differences.shape[1]
    items = choose(rng, menu.shares, count)
    kinds, sizes = np.divmod(items, len(DIFFERENCE_SCALES))
    uniform = rng.random((4, count))
    moving = rng.random((count, dim)) < np.array([0, min(2 / dim, 0.4), 1])[kinds, None]
    moving[np.arange(count), (uniform[0] * dim).astype(int)] = True
    # All but whole differences are jittered, so that steps are not confined to a lattice.
    factors = DIFFERENCE_SCALES[sizes] * np.where(sizes, 0.5 + uniform[1], 1)
    factors = np.copysign(factors, uniform[2] - 0.5)
    rows = (uniform[3] * len(differences)).astype(int)
    return items, differences.take(rows, 0) * moving * factors[:, None]


def latent_steps(
    rng: np.random.Generator, menu: Menu, count: int, influence: Floats
) -> tuple[Ints, Floats, Floats]:
    """Menu items, and the noise and shifts for `Flow.perturb`, which favour leading coordinates."""
    items = choose(rng, menu.shares, count)
    shares, noise, strides = LATENT_STEPS[items].T
    moving = rng.random((count, len(influence))) < shares[:, None]
    moving[np.arange(count), choose(rng, influence + influence.mean() / 2, count)] = True
    return items, moving * noise[:, None], moving * (strides * rng.standard_normal(count))[:, None]


def leapfrog(
    rng: np.random.Generator, menu: Menu, x: Floats, root: Floats, force: Callable[[Floats], Floats]
) -> tuple[Ints, Floats, Floats]:
    """Hamiltonian trajectories: menu items, end points, and the fall in kinetic energy.

    `root.T @ root` is the inverse mass matrix. Any force that depends on position alone gives a
    reversible map that keeps volume, so a wrong gradient costs acceptance but causes no bias.
    """
    items = choose(rng, menu.shares, len(x))
    size = (LEAPFROG_SIZES[items] * rng.uniform(0.7, 1.2, len(x)))[:, None]
    first = rng.standard_normal(x.shape)
    momentum = first + size / 2 * (force(x) @ root.T)
    for step in range(1, LEAPFROG_STEPS + 1):
        x = x + size * (momentum @ root)
        momentum += size / (1 + (step == LEAPFROG_STEPS)) * (force(x) @ root.T)
    return items, x, (first * first - momentum * momentum).sum(1) / 2
