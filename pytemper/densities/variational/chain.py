"""One chain's independent walkers, each a ladder from the reference to the target.

Level i samples reference^(1 - beta_i) target^beta_i, and level 0 is drawn afresh for every swap
(Surjanovic et al., 2022). With one more level, a swap is an independence Metropolis jump.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pytemper.core.arrays import Floats, Ints
from pytemper.densities.numerics import accepted, choose
from pytemper.densities.variational import moves
from pytemper.densities.variational.flows.layers import Affine
from pytemper.densities.variational.flows.reference import Reference
from pytemper.densities.variational.moves import Menu
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Target

DIFFERENCE, LATENT, HAMILTONIAN, SWAP = range(4)
LEAST_LOG_Q = -1e100  # so that a point which the reference cannot reach has a finite weight


@dataclass
class Kernel(Record):
    """All that a round holds fixed."""

    reference: Reference
    betas: Floats  # of the levels above 0; the last is 1
    differences: Floats  # between draws
    metric: Affine  # the shape of a typical mode
    schedule: Ints  # the moves of one step
    menus: list[Menu]  # of the local moves

    def cost(self, target: Target, walkers: int) -> int:
        """The most evaluations in one step of one chain."""
        counts = np.bincount(self.schedule, minlength=SWAP + 1)
        local = counts[:SWAP].sum() + counts[HAMILTONIAN] * (moves.LEAPFROG_STEPS + 1)
        batch = target.cost(walkers * len(self.betas))
        return int(local * batch + target.cost(int(counts[SWAP]) * walkers))


@dataclass
class Trace(Record):
    """Rows at even intervals. When it is full, every other one is dropped."""

    limit: int
    rows: list[Floats]
    stride: int = 1
    seen: int = 0

    def __deepcopy__(self, memo: Any) -> "Trace":
        return replace(self, rows=list(self.rows))  # a row never changes

    def add(self, *parts: Floats) -> None:
        if self.seen % self.stride == 0:
            self.rows.append(np.column_stack(parts))
            if len(self.rows) > self.limit:
                self.rows, self.stride = self.rows[::2], 2 * self.stride
        self.seen += 1


@dataclass
class Measurements(Record):
    """What a chain has seen since the round's burn-in."""

    draws: Trace  # of [walker, (parameters, log density, log likelihood)]
    log_weights: Trace  # of [walker, level]: target over reference, before each swap
    swaps: Floats  # accepted, into each level from the one below
    renewals: Ints  # for each walker, how many draws of the reference have reached the top
    idle: Ints  # swaps since the last did
    longest_idle: Ints

    @staticmethod
    def empty(walkers: int, levels: int, draws: int, weights: int) -> "Measurements":
        counts = (np.zeros(walkers, int) for _ in range(3))
        return Measurements(Trace(draws, []), Trace(weights, []), np.zeros(levels), *counts)


@dataclass
class Chain(Record):
    states: Floats  # [level and walker, (parameters, log density, log likelihood, log q, is new)]
    menus: list[Menu]
    measured: Measurements

    @staticmethod
    def begin(kernel: Kernel, rows: Floats, measured: Measurements) -> "Chain":
        """From rows as in `Measurements.draws`, one for each level and walker."""
        log_q = np.maximum(kernel.reference.log_density(rows[:, :-2]), LEAST_LOG_Q)
        menus = [Menu(menu.shares, 0 * menu.tries, 0 * menu.gains) for menu in kernel.menus]
        return Chain(np.column_stack([rows, log_q, np.zeros(len(rows))]), menus, measured)

    def ladder(self, walkers: int) -> Floats:
        """[level, walker, (parameters, log density, log likelihood)]."""
        return self.states.reshape(-1, walkers, self.states.shape[1])[..., :LOG_Q]

    def step(self, rng: np.random.Generator, target: Target, kernel: Kernel, count: bool) -> None:
        """Make the moves of the schedule, and measure if `count`."""
        walk = _Walk(rng, target, kernel, self)
        swaps = (kernel.schedule == SWAP).sum()
        for slot, move in enumerate(kernel.schedule):
            if move == SWAP:
                walk.swap(count)
            else:
                walk.move(move)
            if count and (move in (SWAP, HAMILTONIAN) or (swaps < 8 and slot % 4 == 3)):
                self.measured.draws.add(walk.ladder[-1, :, :LOG_Q])
        walk.refresh()


LOG_P, LOG_Q, IS_NEW = -4, -2, -1  # columns of the states


class _Walk:
    """The work of one step."""

    def __init__(self, rng: np.random.Generator, target: Target, kernel: Kernel, chain: Chain):
        self.rng, self.target, self.kernel, self.chain = rng, target, kernel, chain
        self.states = chain.states
        self.ladder = self.states.reshape(len(kernel.betas), -1, self.states.shape[1])
        walkers = self.ladder.shape[1]
        self.betas = np.repeat(kernel.betas, walkers)
        self.stale = np.zeros(len(self.states), bool)  # moved since log q was computed
        self.scale = np.linalg.norm(kernel.metric.root, axis=0)
        if swaps := int((kernel.schedule == SWAP).sum()):
            fresh = self._evaluated(kernel.reference.draw(rng, swaps * walkers), True)
            fresh[:, IS_NEW] = 1
            fresh[fresh[:, LOG_Q] == LEAST_LOG_Q, LOG_P] = -np.inf  # rounded onto a bound
            self.fresh = iter(fresh.reshape(swaps, walkers, -1))

    def _evaluated(self, x: Floats, with_reference: bool) -> Floats:
        log_prior, log_likelihood = self.target.evaluate(x)
        states = np.zeros((len(x), x.shape[1] - LOG_P))
        states[:, :LOG_P] = x
        states[:, LOG_P], states[:, LOG_P + 1] = log_prior + log_likelihood, log_likelihood
        if with_reference:
            states[:, LOG_Q] = self._log_q(x)
        return states

    def _log_q(self, x: Floats) -> Floats:
        return np.maximum(self.kernel.reference.log_density(x), LEAST_LOG_Q)

    def refresh(self) -> None:
        if self.stale.any():
            self.states[self.stale, LOG_Q] = self._log_q(self.states[self.stale, :LOG_P])
            self.stale[:] = False

    def swap(self, count: bool) -> None:
        """Offer a fresh draw to level 1, what level 1 then holds to level 2, and so on up."""
        self.refresh()
        levels, measured = [next(self.fresh), *self.ladder], self.chain.measured
        weights = [level[:, LOG_P] - level[:, LOG_Q] for level in levels]
        if count:
            measured.log_weights.add(*weights)
        lower, below = weights[0], 0.0
        for i, beta in enumerate(self.kernel.betas):
            swapped = accepted(self.rng, (beta - below) * (lower - weights[i + 1]))
            rising = levels[i][swapped]
            levels[i][swapped] = levels[i + 1][swapped]
            levels[i + 1][swapped] = rising
            lower, below = np.where(swapped, lower, weights[i + 1]), beta
            measured.swaps[i] += swapped.sum() * count
        if count:
            arrived = levels[-1][:, IS_NEW] > 0
            measured.renewals += arrived
            measured.idle = (measured.idle + 1) * ~arrived
            measured.longest_idle = np.maximum(measured.longest_idle, measured.idle)
        levels[-1][:, IS_NEW] = 0

    def move(self, kind: int) -> None:
        rng, kernel, menu = self.rng, self.kernel, self.chain.menus[kind]
        x = np.ascontiguousarray(self.states[:, :LOG_P])
        has_ladder = len(kernel.betas) > 1
        if kind == DIFFERENCE:
            items, steps = moves.difference_steps(rng, menu, kernel.differences, len(x))
            proposed, log_ratios = x + steps, np.zeros(len(x))
        elif kind == LATENT:
            flow = kernel.reference.flows[choose(rng, kernel.reference.weights, 1)[0]]
            items, noise, shifts = moves.latent_steps(rng, menu, len(x), flow.influence)
            proposed, log_ratios = flow.perturb(rng, x, noise, shifts)
        else:
            items, proposed, log_ratios = moves.leapfrog(
                rng, menu, x, kernel.metric.root, self._force
            )
        new = self._evaluated(self.target.support.wrap(proposed), has_ladder)
        log_ratios += self.betas * (new[:, LOG_P] - self.states[:, LOG_P])
        if has_ladder:
            log_ratios += (1 - self.betas) * (new[:, LOG_Q] - self.states[:, LOG_Q])
        moved = accepted(rng, log_ratios)
        self.states[moved, :IS_NEW] = new[moved, :IS_NEW]
        self.stale[moved] = not has_ladder
        menu.credit(items, np.where(moved[:, None], proposed - x, 0) / self.scale)

    def _force(self, x: Floats) -> Floats:
        """The gradient of each level's log density, with a normal standing in for the reference."""
        slopes, metric = self.target.slopes(x), self.kernel.metric
        if len(self.kernel.betas) == 1 or len(self.kernel.reference.flows) > 1:
            return slopes
        normal = -metric.forward(self.target.support.nearest_image(x, metric.mean))[0]
        return slopes + (1 - self.betas[:, None]) * (normal @ metric.whitener.T - slopes)
