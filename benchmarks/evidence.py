"""Densities with known answers, on one core: the default method, and beside nested samplers.

    python benchmarks/evidence.py CASES.py [--seeds 10] [NAME ...]
    python benchmarks/evidence.py CASES.py --peers nautilus dynesty [NAME ...]

CASES.py defines `CASES`, a dictionary of functions by name. Each gives an object with `options`
for a vectorised `Density`, the exact `log_z`, and an `event` of draws with its `probability`.
"""

import argparse
import runpy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from common import heading, row
from threadpoolctl import threadpool_limits

import pytemper as pt

LOG_Z_TOLERANCE, EVENT_TOLERANCE = 0.1, 0.03
COMPARED = ["log-gamma-10", "rosenbrock-10", "planet"]
DYNESTY = [("auto", 500), ("rwalk", 2000), ("rslice", 500), ("rslice", 2000)]  # and live points


@dataclass
class Outcome:
    log_z: float
    probability: float
    evaluations: int
    certified: bool = True
    seconds: float = 0.0

    def is_right(self, case: Any) -> bool:
        is_close = abs(self.probability - case.probability) <= EVENT_TOLERANCE
        return is_close and abs(self.log_z - case.log_z) <= LOG_Z_TOLERANCE


Sampler = Callable[[Any, int], Outcome]


def of_one_point(function: Callable[[Any], Any]) -> Callable[[Any], float]:
    return lambda x: function(x[None])[0]


def ours(case: Any, seed: int, plain: bool = False) -> Outcome:
    options = dict(case.options)
    for name in {"log_prob", "log_prior"} & options.keys() if plain else ():
        options[name] = of_one_point(options[name])
    density = pt.Density(**options, vectorized=not plain)
    result = pt.run(density, seed=seed, ess=1000 if plain else None)
    probability = case.event(result.draws.reshape(-1, density.dim)).mean()
    return Outcome(result.log_z, probability, result.evaluations, result.equilibrated)


def unit_cube(case: Any) -> tuple[Callable[[Any], Any], float, list[int] | None]:
    """The transform to the bounds, their log volume, and the periodic parameters."""
    low, high = np.transpose(case.options["bounds"])
    periodic = [i for i, period in enumerate(case.options.get("periods", ())) if period]
    return lambda u: low + u * (high - low), np.log(high - low).sum(), periodic or None


def nautilus(case: Any, seed: int) -> Outcome:
    from nautilus import Sampler

    transform, log_volume, periodic = unit_cube(case)
    options = {"n_dim": len(case.options["bounds"]), "periodic": periodic, "seed": seed}
    sampler = Sampler(transform, case.options["log_prob"], vectorized=True, **options)
    sampler.run()
    points, log_weights, _ = sampler.posterior()
    probability = np.average(case.event(points), weights=np.exp(log_weights))
    return Outcome(sampler.log_z + log_volume, probability, sampler.n_like)


def dynesty(case: Any, seed: int, sample: str, live: int) -> Outcome:
    from dynesty import NestedSampler

    transform, log_volume, periodic = unit_cube(case)
    options = {"sample": sample, "periodic": periodic, "rstate": np.random.default_rng(seed)}
    log_prob, dim = of_one_point(case.options["log_prob"]), len(case.options["bounds"])
    sampler = NestedSampler(log_prob, transform, dim, live, **options)
    sampler.run_nested(print_progress=False)
    found = sampler.results
    probability = np.average(case.event(found.samples), weights=found.importance_weights())
    return Outcome(found.logz[-1] + log_volume, probability, int(found.ncall.sum()))


def timed(sampler: Sampler, case: Any, seeds: int) -> Iterator[Outcome]:
    for seed in range(1, seeds + 1):
        began = time.process_time()
        outcome = sampler(case, seed)
        outcome.seconds = time.process_time() - began
        yield outcome


def medians(case: Any, outcomes: list[Outcome]) -> list[str]:
    values = [(abs(o.log_z - case.log_z), o.evaluations, o.seconds) for o in outcomes]
    error, evaluations, seconds = np.median(values, 0)
    return [f"{error:.3f}", f"{evaluations:,.0f}", f"{seconds:.1f}"]


def defaults(cases: dict[str, Any], seeds: int) -> None:
    columns = "right and certified", "certified wrong", "log Z off by", "evaluations", "CPU s"
    heading(f"The default method: counts and medians of {seeds} seeds", "case", *columns, "most s")
    for name, case in cases.items():
        outcomes = list(timed(ours, case, seeds))
        certified = [outcome.is_right(case) for outcome in outcomes if outcome.certified]
        longest = f"{max(outcome.seconds for outcome in outcomes):.1f}"
        row(name, certified.count(True), certified.count(False), *medians(case, outcomes), longest)


def beside(cases: dict[str, Any], peers: list[str], seeds: int, peer_seeds: int) -> None:
    samplers: dict[str, tuple[Sampler, int]] = {
        "pytemper": (ours, seeds),
        "pytemper, plain, ess=1000": (partial(ours, plain=True), seeds),
    }
    if "nautilus" in peers:
        samplers["nautilus"] = nautilus, peer_seeds
    for sample, live in DYNESTY if "dynesty" in peers else ():
        samplers[f"dynesty, {sample}, {live}"] = (
            partial(dynesty, sample=sample, live=live),
            peer_seeds,
        )
    columns = "case", "sampler", "right", "log Z off by", "evaluations", "CPU s"
    heading("Beside nested samplers, as medians", *columns)
    for name, case in cases.items():
        for label, (sampler, count) in samplers.items():
            outcomes = list(timed(sampler, case, count))
            right = sum(outcome.is_right(case) for outcome in outcomes)
            row(name, label, f"{right} of {count}", *medians(case, outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peers", nargs="*", choices=["nautilus", "dynesty"])
    parser.add_argument("--peer-seeds", type=int, default=1)
    options = parser.parse_intermixed_args()
    known = runpy.run_path(options.file)["CASES"]
    names = options.names or (known if options.peers is None else COMPARED)
    cases = {name: known[name]() for name in names}
    with threadpool_limits(1):
        if options.peers is None:
            defaults(cases, options.seeds)
        else:
            beside(cases, options.peers, options.seeds, options.peer_seeds)


if __name__ == "__main__":
    main()
