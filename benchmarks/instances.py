"""`solve` on public spin instances, on one core, and its speed beside dwave-samplers' annealer.

    python benchmarks/instances.py FOLDER {quality,speed} [FILE ...]

FOLDER holds the instances and a best_known.tsv with the columns file, format, sense, nodes, best.

quality: the objective after 10 s, or the time to the best known value if that comes sooner.
speed: the annealer keeps the best of several sweep counts. With each of 5 seeds it then notes
when it first had what it has after 10 s, and `solve` is timed to that same value. Neither is
charged for reading the file.
"""

import csv
import math
import sys
import time
from pathlib import Path
from typing import Any

import dimod
import numpy as np
from common import against, heading, row, seconds
from dwave.samplers import SimulatedAnnealingSampler

import pytemper as pt
from pytemper.ocean import TemperingSampler

SECONDS, SEEDS = 10, 5
PLANAR_TORI = ("G48.txt", "G57.txt", "G81.txt")


def load(folder: Path, entry: dict[str, str]) -> tuple[Any, float]:
    """The model, and the energy of its best known value, which may be rounded."""
    model = pt.read(folder / entry["file"], entry["format"], entry["sense"] == "max")
    return model, model.energy_at(float(entry["best"])) + 0.005 * ("." in entry["best"])


def timed_solve(model: Any, target: float, seed: int) -> tuple[Any, float]:
    fresh = pt.Graph(model.i, model.j, model.couplings, model.field)
    began = time.perf_counter()
    result = pt.solve(fresh, time_limit=SECONDS, target=target, seed=seed)
    return result, time.perf_counter() - began


def quality(folder: Path, entries: list[dict[str, str]]) -> None:
    heading("Within 10 s", "instance", "nodes", "best known", "found", "s", "short by (allowed)")
    for entry in entries:
        model, target = load(folder, entry)
        result, took = timed_solve(model, target, seed=1)
        best, found = float(entry["best"]), model.objective(result.best_state)
        share = 0.0005 if entry["file"] in PLANAR_TORI else 0.0015
        allowed = (
            int(share * abs(best))
            if int(entry["nodes"]) > 2000
            else int(entry["file"] == "G14.txt")
        )
        short = 0 if result.best_energy <= target else abs(best - found)
        cells = entry["best"], f"{found:.10g}", f"{took:.3f}", against(short, allowed, most=True)
        row(entry["file"], entry["nodes"], *cells)


def anneal(
    bqm: dimod.BQM, sweeps: int, target: float, seed: int, budget: float = SECONDS
) -> tuple[float, float]:
    """The lowest energy of the reads that fit the budget, and when it first came.

    Reads are made in doubling batches, but the annealer is charged for its set-up only once.
    """
    lowest, when, spent, reads = math.inf, budget, None, 1
    while reads and lowest > target:
        began = time.perf_counter()
        options = {"num_sweeps": sweeps, "num_reads": reads, "seed": 1000 * seed + reads}
        found = SimulatedAnnealingSampler().sample(bqm, **options)
        each = found.info["timing"]["sampling_ns"] / 1e9 / reads
        spent = time.perf_counter() - began - each if spent is None else spent
        energies = np.maximum(found.record.energy, target)
        if energies.min() < lowest:
            lowest, when = energies.min(), spent + each * (1 + energies.argmin())
        spent += each * reads
        reads = max(0, min(2 * reads, int((budget - spent) / each)))
    return lowest, when


def best_sweep_count(bqm: dimod.BQM, target: float) -> int:
    """From trials of a tenth of the time. Short of the target, reads then get 10 times longer."""
    trial = SimulatedAnnealingSampler().sample(bqm, num_sweeps=500)
    longest = 0.095 * SECONDS * 500e9 / trial.info["timing"]["sampling_ns"]
    counts = [count for k in range(6) if (count := int(longest / 6**k)) >= 50]
    found = {}
    for count in reversed(counts[:3] if len(bqm) > 1500 else counts):
        energy, when = min(found.values(), default=(math.inf, 0))
        if energy > target or count / longest < when:
            found[count] = anneal(bqm, count, target, 99, SECONDS / 10)
    count = min(found, key=found.get)
    return count if found[count][0] <= target else 10 * count


def speed(folder: Path, entries: list[dict[str, str]]) -> None:
    columns = "sweeps a read", "dwave-samplers, s", "pytemper, s", "ratio (target)"
    heading("Time to the same value, median of 5 seeds", "instance", *columns)
    ratios = []
    for entry in entries:
        model, target = load(folder, entry)
        bqm = dimod.BQM.from_numpy_vectors(
            -model.field, (model.i, model.j, -model.couplings), 0, "SPIN"
        )
        sweeps, times = best_sweep_count(bqm, target), []
        for seed in range(SEEDS):
            energy, theirs = anneal(bqm, sweeps, target, seed)
            result, ours = timed_solve(model, energy + 1e-9 * abs(energy), seed)
            times.append(
                (theirs, ours if result.best_energy <= energy + 1e-9 * abs(energy) else math.inf)
            )
        theirs, ours = np.median(times, 0)
        ratios.append(theirs / ours)
        ratio = against(ratios[-1], 2, ",.1f") if theirs > 0.1 else f"{ratios[-1]:.1f}"
        row(entry["file"], f"{sweeps:,}", f"{theirs:.4f}", f"{ours:.4f}", ratio)
    row("geometric mean", "", "", "", against(np.exp(np.log(ratios).mean()), 20, ".1f"))


def small_calls() -> None:
    heading(
        "A dimod call on 20 variables, ms", "model", "reads", "dwave-samplers", "pytemper (target)"
    )
    for density, reads in ((0.2, 1), (1.0, 1), (1.0, 100)):
        rng = np.random.default_rng(1)
        pairs = np.triu(rng.normal(size=(20, 20)) * (rng.random((20, 20)) < density), 1)
        bqm = dimod.BQM(rng.normal(size=20), pairs, 0, "BINARY")
        theirs, ours = (
            1000 * seconds(sampler().sample, bqm, num_reads=reads, repeats=30)
            for sampler in (SimulatedAnnealingSampler, TemperingSampler)
        )
        row(f"density {density}", reads, f"{theirs:.2f}", against(ours, theirs, ".2f", most=True))


def main(folder: str, task: str, *files: str) -> None:
    with Path(folder, "best_known.tsv").open() as table:
        entries = [e for e in csv.DictReader(table, delimiter="\t") if e["format"] != "tsplib"]
    {"quality": quality, "speed": speed}[task](
        Path(folder), [e for e in entries if e["file"] in files or not files]
    )
    if task == "speed":
        small_calls()


if __name__ == "__main__":
    main(*sys.argv[1:])
