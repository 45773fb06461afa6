"""Small runs that between them take every path, for the checks of bit-for-bit equality.

As a script, prints a digest of the result of each spin model.
"""

import dataclasses
import hashlib

import numpy as np
from extensions import FlipAll, PottsChain, RandomSwaps
from harness import fingerprint

import pytemper as pt
from pytemper.core.sampler import Sampler
from pytemper.densities.variational.run import VariationalRun
from pytemper.methods.population_annealing import PopulationRun
from pytemper.running.chains import Chains
from pytemper.running.stopping import Alarm

RNG = np.random.default_rng(5)
ARRAY, FIELD = RNG.integers(-999, 999, (67, 9, 2)) / 700, RNG.integers(-99, 99, (67, 9)) / 300
PINNED = np.where(RNG.random((6, 70)) < 0.1, 1e9, 0.0)
ENDS = RNG.integers(1, 150, 400)
GRAPH = pt.Graph(np.arange(400) % 150, (np.arange(400) + ENDS) % 150, RNG.choice([-1, 1, 0.3], 400))
PT, ST, L = pt.ParallelTempering, pt.SimulatedTempering, pt.Lattice

CASES = {
    "metropolis": (L((256, 12)), pt.Metropolis(1.5), {"sweeps": 70}),
    "chain": (L((517,), "gaussian"), pt.Metropolis(0.7), {"sweeps": 20, "chains": 3}),
    "odd annealing": (L((131, 65)), pt.Annealing(), {"sweeps": 30}),
    "open 4D": (
        L((3, 4, 5, 66), periodic=[True, False, True, False]),
        pt.Annealing(),
        {"sweeps": 9},
    ),
    "open 3D": (L((67, 5, 4), periodic=[False, True, False]), None, {"sweeps": 100}),
    "field": (L((131, 7), field=0.3), None, {"sweeps": 100}),
    "open ensemble": (L((4, 5), samples=70, periodic=False), PT(1, 2), {"sweeps": 300}),
    "3D tempering": (L((5, 130, 6), negative_share=0.3), ST(1.5, 2), {"sweeps": 120}),
    "array tempering": (L((67, 9), ARRAY, FIELD), ST(1, 2, reversible=True), {"sweeps": 90}),
    "solve": (L((129, 30)), None, {"sweeps": 200}),
    "solve pinned": (L((6, 70), "gaussian", PINNED, periodic=[False, True]), None, {"sweeps": 100}),
    "replicas": (L((20, 17), seed=3), PT(1, 2, swap_every=2), {"sweeps": 200, "tune_sweeps": 150}),
    "replicas on tori": (
        L((70, 5), "gaussian", periodic=[True, False]),
        PT(temperatures=[1.4, 1.5, 1.6], swap_every=3),
        {"sweeps": 25},
    ),
    "small ladder": (L((4, 4, 4)), PT(1, 2, replicas=3), {"sweeps": 3000}),
    "ensemble": (L((5, 4), samples=300), PT(0.6, 2), {"sweeps": 2500}),
    "real ensemble": (L((3, 4, 4), "gaussian", 0.3, 33), PT(1, 3, levels=19), {"sweeps": 500}),
    "annealed ensemble": (
        L((6, 6), "ferro", samples=21, random_field=1.5),
        pt.Annealing(),
        {"sweeps": 300},
    ),
}
CASES |= {
    "cool walking": (L((67, 6)), pt.CoolWalking(1.5, 1.7, levels=5), {"sweeps": 60, "chains": 2}),
    "graph": (GRAPH, PT(1, 2, replicas=3), {"sweeps": 1500}),
    "cool graph": (GRAPH, pt.CoolWalking(1.5, 2, levels=4), {"sweeps": 60}),
    "solved graph": (GRAPH, None, {"sweeps": 1500, "chains": 3}),
    "density": (
        pt.Density(lambda x: -np.abs(x * x - 1).sum(1), [(-3, 3)] * 2, vectorized=True),
        PT(),
        {"sweeps": 1500, "chains": 5},
    ),
    "levels on ranks": (
        pt.Density(lambda x: -x @ x, start=[1, 2], log_prior=lambda x: -abs(x).sum()),
        PT(levels=4),
        {"sweeps": 60, "chains": 1},
    ),
    "fitted density": (
        pt.Density(
            lambda x: (-x @ x if x[0] < 2 else np.nan, x.sum()),
            prior={"a": "norm(0, 2)", "b": 1, "k": "poisson(2)"},
            derived=["sum"],
            reject_nan=True,
        ),
        PT(levels=4),
        {"sweeps": 60, "chains": 1},
    ),
    "accelerated density": (
        pt.Density("mixture"),
        pt.AcceleratedTempering(),
        {"sweeps": 900, "chains": 4},
    ),
    "cool density": (pt.Density("periodic"), pt.CoolWalking(), {"sweeps": 500, "chains": 4}),
    "annealed density": (
        pt.Density("funnel", step=0.3),
        pt.Annealing(),
        {"sweeps": 500, "chains": 4},
    ),
    "solved density": (pt.Density("funnel"), None, {"sweeps": 500, "chains": 4}),
}


class Partition:
    """Split some weights into two equal heaps."""

    weights = np.array([3.0, 1.1, 4.2, 1.5, 0.9, 2.6])

    def start(self, rng):
        return rng.choice([-1, 1], len(self.weights))

    def move(self, signs, rng):
        signs[rng.integers(len(signs))] *= rng.choice([-1, 1], p=[0.9, 0.1])

    def cost(self, signs):
        return abs((signs * self.weights).sum())


TOUR, PROBLEM = pt.Tour(RNG.random((30, 2))), pt.Problem(Partition, moves=2)
CASES |= {
    "tour": (TOUR, PT(), {"sweeps": 1500, "chains": 4}),
    "tempered tour": (TOUR, ST(), {"sweeps": 900, "chains": 4}),
    "cool tour": (TOUR, pt.CoolWalking(levels=6), {"sweeps": 200, "chains": 4}),
    "solved tour": (pt.Tour(RNG.random((2100, 2))), None, {"sweeps": 110, "chains": 2}),
    "problem": (PROBLEM, PT(levels=3), {"sweeps": 90, "chains": 4}),
    "cool problem": (PROBLEM, pt.CoolWalking(levels=3), {"sweeps": 40, "chains": 4}),
    "annealed problem": (PROBLEM, pt.Annealing(), {"sweeps": 60, "chains": 4}),
    "solved problem": (PROBLEM, None, {"sweeps": 200, "chains": 4}),
}
CASES |= {
    "new model": (PottsChain(5), PT(levels=3), {"sweeps": 80, "chains": 4}),
    "new model and method": (PottsChain(5), RandomSwaps((1, 2)), {"sweeps": 40, "chains": 4}),
    "new move": (L((70, 5), field=0.01), ST(1, 2, levels=3), {"sweeps": 40, "moves": [FlipAll()]}),
    "new move and method": (
        L((70, 5), field=0.01),
        RandomSwaps((1.4, 1.5, 1.6)),
        {"sweeps": 30, "moves": [FlipAll()]},
    ),
}

PA, FEW = pt.PopulationAnnealing, {"sweeps": 30, "chains": 4}
CASES |= {
    "annealed population": (L((5, 4), "gaussian", 0.2), PA(population=21), FEW),
    "annealed population of tori": (L((70, 30)), PA(8, 16), FEW),
    "annealed graph population": (GRAPH, PA(2, 19), FEW),
    "annealed density population": (
        pt.Density(lambda x: -x @ x, [(-9, 9)] * 2, log_prior=lambda x: -abs(x).sum()),
        PA(population=16),
        FEW,
    ),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Brief(L):
    """A lattice whose first round is too short."""

    @property
    def traits(self):
        return dataclasses.replace(super().traits, default_sweeps=100)


class BriefTour(pt.Tour):
    traits = dataclasses.replace(TOUR.traits, default_evaluations=20_000)


# They are given no budget, and take every round.
ROUNDS = {
    "parallel": (Brief((70, 5)), PT(0.5, 2), {}),
    "simulated": (Brief((70, 5)), ST(0.5, 2), {}),
    "ensemble": (Brief((6, 6), samples=70), PT(0.3, 2), {}),
    "tour": (BriefTour(TOUR.coordinates), PT(), {"chains": 4}),
}

VT = pt.VariationalTempering


def two_ridges(x):
    return (
        -2 * (x[..., 0] ** 2 - 2) ** 2 - 8 * (x[..., 1] - x[..., 0] ** 2) ** 2 + np.cos(x[..., 2])
    )


RIDGES = {"bounds": [(-4, 4), (0, None), None], "start": [1, 1, 1], "periods": [0, 0, 2 * np.pi]}
VARIATIONAL = {
    "rounds, with a prior to learn": (
        pt.Density(two_ridges, **RIDGES, vectorized=True, log_prior=lambda x: -x[:, 1]),
        VT(),
        {"ess": 300, "chains": 5, "draw_limit": 1024},
    ),
    "a fit with derived values": (
        pt.Density(
            lambda x: (two_ridges(x) if x[1] < 3 else np.nan, x.sum()),
            prior_transform=lambda u: 4 * u - [2, 0, 2],
            names=list("abc"),
            derived=["sum"],
            reject_nan=True,
        ),
        VT(),
        {"evaluations": 4000, "chains": 1},
    ),
    "a budget, shared out": (
        pt.Density(two_ridges, **RIDGES),
        VT(),
        {"evaluations": 9000, "chains": 2},
    ),
}


def run(name, **changes):
    model, method, options = CASES[name]
    options = {"seed": 11, **options, **changes}
    return pt.run(model, method, **options) if method else pt.solve(model, **options)


def run_until(name, sweep, monkeypatch, **changes):
    """As if a signal came at this very sweep."""
    sampler = Chains if CASES[name][0].independent_chains else Sampler
    sampler = PopulationRun if isinstance(CASES[name][1], PA) else sampler
    sampler = VariationalRun if isinstance(CASES[name][1], VT) else sampler
    advance, alarms = sampler.advance, []

    def advance_until(self, stop):
        event = advance(self, min(stop, sweep))
        if self.sweep == sweep:
            alarms[-1].ring()
        return event

    with monkeypatch.context() as patch:
        listening = Alarm.listening
        patch.setattr(Alarm, "listening", lambda self: alarms.append(self) or listening(self))
        patch.setattr(sampler, "advance", advance_until)
        return run(name, **changes)


if __name__ == "__main__":
    for case, (model, *_) in CASES.items():
        if isinstance(model, L | pt.Graph):
            print(case, hashlib.sha256(repr(fingerprint(run(case))).encode()).hexdigest())
