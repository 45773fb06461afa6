"""Two ranks on one job beside two one-rank jobs side by side, and the memory of a huge lattice."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import against, heading, row

import pytemper as pt
from pytemper.parallel.world import World

LADDER = pt.ParallelTempering(temperatures=np.linspace(1, 2, 16), cluster_moves=False)
CASES = {
    "4096 x 4096, annealing": (0.9, pt.Lattice((4096, 4096)), pt.Annealing(0.2, 3), 16_000),
    "4096 x 4096, simulated tempering": (
        *(0.9, pt.Lattice((4096, 4096)), pt.SimulatedTempering(1, 2.5), 10_000),
    ),
    "8 x 8 x 8, 1,024 samples": (0.95, pt.Lattice((8, 8, 8), samples=1024), LADDER, 50_000),
}


def launch(ranks: int, *arguments: str) -> list[float]:
    command = ["mpirun", "-n", str(ranks), sys.executable, __file__, *arguments]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def work(case: str, mode: str) -> None:
    """On each rank; prints sweeps per second, or peak memory in bytes."""
    world = World.of()
    if case == "huge":
        pt.run(pt.Lattice((32768, 32768)), pt.Annealing(), sweeps=32, output=Path(mode, "huge.h5"))
        value = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024.0
    else:
        _, lattice, method, sweeps = CASES[case]
        comm = world.comm.Split(world.rank if mode == "apart" else 0)
        sweeps = sweeps * comm.size // 2
        world.doze()
        began = time.perf_counter()
        pt.run(lattice, method, sweeps, seed=1, comm=comm)
        value = sweeps / (time.perf_counter() - began)
    values = world.gather(value)
    if world.rank == 0:
        print(values)


def main() -> None:
    heading("Sweeps per second", "job", "two runs side by side", "two ranks", "share (target)")
    for case, (target, *_) in CASES.items():
        rates = [(sum(launch(2, case, "apart")), min(launch(2, case, "one"))) for _ in range(3)]
        apart, together = np.median(rates, 0)
        row(case, f"{apart:,.0f}", f"{together:,.0f}", against(together / apart, target, ".0%"))
    heading("32768 x 32768 +-J with a checkpoint", "ranks", "peak GB of all ranks (target)", "s")
    for ranks in (1, 2, 4, 16):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            peak = sum(launch(ranks, "huge", folder)) / 1e9
            row(ranks, against(peak, 2, ".2f", most=True), f"{time.perf_counter() - began:.0f}")


if __name__ == "__main__":
    work(*sys.argv[1:]) if len(sys.argv) > 1 else main()
