"""One chain's way from the origin to the target, by sequential Monte Carlo.

It finds broad modes, which climbs miss, and gives a rough log Z that owes nothing to the
reference. Each step in inverse temperature keeps a fixed share of the effective sample, so floors
and plateaus need no special care (Del Moral, Doucet and Jasra, 2012).
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.numerics import (
    accepted,
    log_mean_exp,
    normalised,
    resample,
    spread,
)
from pytemper.densities.variational.moves import DIFFERENCE_ITEMS, Menu, difference_steps
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search.origin import Origin

KEPT_SHARE = 0.4  # of the effective sample, at each step
COLDEST = 16.0  # the inverse temperature at which the search for a spike ends
TRAIL_POINTS = 8  # kept from each temperature
MOST_TRAIL = 512


@dataclass
class Annealing(Record):
    points: Floats
    log_origin: Floats
    log_ratio: Floats  # of the target to the origin
    trail: Floats  # a few points from each temperature, hottest first
    menu: Menu
    beta: float = 0.0
    log_z: float = 0.0
    last_beta: float = 1.0

    @staticmethod
    def begin(
        rng: np.random.Generator, origin: Origin, x: Floats, values: Floats, tried: int
    ) -> "Annealing":
        """From those of `tried` draws, with `values` from `origin.evaluate`, that have density."""
        log_weights = origin.log_corrections(x, values[0])
        rows = resample(rng, normalised(log_weights), len(x))
        log_z = float(log_mean_exp(log_weights)) + math.log(len(x) / tried)
        menu = Menu.even(DIFFERENCE_ITEMS)
        return Annealing(
            x[rows], values[0, rows], values[1, rows], x[rows[:TRAIL_POINTS]], menu, 0.0, log_z
        )

    @property
    def log_densities(self) -> Floats:
        return self.log_origin + self.log_ratio

    def chilled(self, size: int) -> "Annealing":
        """A small copy that cools on past the target, into any spike that is hidden there."""
        parts = self.points[:size], self.log_origin[:size], self.log_ratio[:size]
        return Annealing(*parts, self.trail[:0], copy.deepcopy(self.menu), 1.0, 0.0, COLDEST)

    def cool(
        self, rng: np.random.Generator, origin: Origin, size: int, moves: int, allowance: int
    ) -> None:
        """Resample `size` points at the next temperature, and make up to `moves` moves of each.

        It makes fewer, or cools faster, so as to reach `last_beta` in `allowance` evaluations.
        """
        last = self.last_beta
        support = origin.target.support
        sweeps_left = max(allowance, 0) // origin.target.cost(size)
        rise = _next_rise(self.log_ratio, last - self.beta)
        if self.beta > 0:
            steps_left = 1 + math.log(self.beta / last) / -math.log1p(max(rise / self.beta, 1e-9))
            moves = int(np.clip(sweeps_left / min(steps_left, 200), min(moves, 3), moves))
            # With too few sweeps for so many steps, take longer ones.
            rise = max(
                rise, self.beta * ((last / self.beta) ** (moves / max(sweeps_left, moves)) - 1)
            )
        if sweeps_left <= moves:
            rise, moves = last - self.beta, sweeps_left
        self.beta = last if rise >= last - self.beta else self.beta + rise
        self.log_z += float(log_mean_exp(rise * self.log_ratio))

        pairs = self.points[rng.integers(len(self.points), size=(2, 2 * size))]
        differences = support.nearest_image(pairs[0], pairs[1]) - pairs[1]
        scale = spread(self.points)
        if (stuck := ~differences.any(0)).any():  # all descend from one draw, so borrow a scale
            scale = np.where(stuck, spread(origin.draw(rng, 16)) / 100, scale)
            differences += stuck * scale * rng.standard_normal(differences.shape)
        rows = resample(rng, normalised(rise * self.log_ratio), size)
        x, log_origin, log_ratio = self.points[rows], self.log_origin[rows], self.log_ratio[rows]
        items, steps = difference_steps(rng, self.menu, differences, moves * size)
        for step in steps.reshape(moves, size, support.dim):
            proposed = support.wrap(x + step)
            new_origin, new_ratio = origin.evaluate(proposed)
            moved = accepted(rng, new_origin - log_origin + self.beta * (new_ratio - log_ratio))
            x[moved] = proposed[moved]
            log_origin[moved], log_ratio[moved] = new_origin[moved], new_ratio[moved]
            step[~moved] = 0
        self.menu.credit(items, steps / scale)
        self.menu = self.menu.tuned()
        self.points, self.log_origin, self.log_ratio = x, log_origin, log_ratio
        stride = 1 + (len(self.trail) > MOST_TRAIL)
        self.trail = np.vstack([self.trail[::stride], x[:TRAIL_POINTS]])


def _next_rise(log_ratios: Floats, most: float) -> float:
    """The rise in beta that keeps KEPT_SHARE of the effective sample, by bisecting its log."""
    drops = log_ratios - log_ratios.max()

    def is_gentle(rise: float) -> bool:
        weights = np.exp(np.maximum(rise * drops, -300))
        return bool(weights.sum() ** 2 >= KEPT_SHARE * len(drops) * (weights @ weights))

    if is_gentle(most):
        return most
    low, high = -708.0, math.log(most)
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (middle, high) if is_gentle(math.exp(middle)) else (low, middle)
    return math.exp(low)
