"""A model, a move and a method from outside the package, as docs/architecture.md shows them."""

from dataclasses import dataclass, replace

import numpy as np

from pytemper.extend import Capability, Method, PlainModel, PlainMove, Sampler

# A model


@dataclass(frozen=True)
class Recolour(PlainMove):
    """Metropolis steps that each give a random site a random colour."""

    kind = "recolour"
    reversible = True

    def update(self, model, state, beta, rng):
        sites, colours = rng.integers([model.sites, model.colours], size=(model.sites, 2)).T
        for i, new, noise in zip(sites, colours, rng.exponential(size=model.sites), strict=True):
            left, old, right = state[i - 1], state[i], state[(i + 1) % model.sites]
            rise = (left, right).count(old) - (left, right).count(new)
            if rise <= 0 or beta * rise < noise:
                state[i] = new


@dataclass(frozen=True)
class PottsChain(PlainModel):
    """A ring of coloured sites. Each pair of like neighbours has an energy of -1."""

    kind = "potts-chain"

    sites: int
    colours: int = 3

    def start(self, rng):
        return rng.integers(self.colours, size=self.sites)

    def energy(self, state):
        return -np.count_nonzero(state == np.roll(state, 1))

    def move(self):
        return Recolour()

    def observables(self):
        return {"second_neighbours": lambda states: (states == np.roll(states, 2, 1)).mean(1)}


# A move


@dataclass(frozen=True)
class FlipAll(PlainMove):
    """Propose to reverse every spin of a lattice or a graph."""

    kind = "flip-all"

    chance: float = 0.5

    def update(self, model, state, beta, rng):
        rise = model.energy(-state) - model.energy(state)
        if rng.random() < self.chance and beta * rise < rng.exponential():
            state *= -1


# A method


@dataclass(frozen=True)
class RandomSwaps(Method):
    """Parallel tempering that tries one random pair of levels every `every` sweeps."""

    kind = "random-swaps"
    takes_ensembles = False
    needs = frozenset({Capability.EXCHANGE})

    temperatures: tuple[float, ...]  # ascending
    every: int = 2

    def sampler(self, plan, landscape, world):
        return Swapper(plan, landscape, world)


class Swapper(Sampler):
    def request(self):
        return replace(super().request(), rungs=len(self.plan.method.temperatures))

    def build(self, saved):
        self.make_walkers(self.request())
        self.begin_records(np.array(self.plan.method.temperatures, float))

    def next_event(self):
        every = self.plan.method.every
        return (self.sweep // every + 1) * every

    def on_event(self):
        rng, energy, beta = self.rng(), self.walkers.energies(), 1 / self.ladder
        r = rng.integers(len(beta) - 1)
        log_odds = (beta[r] - beta[r + 1]) * (energy[:, r] - energy[:, r + 1])
        swapped = np.zeros(energy.shape, bool)
        swapped[:, r] = log_odds + rng.exponential(size=log_odds.shape) >= 0
        self.walkers.swap(swapped)
