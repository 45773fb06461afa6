"""The cost of default checkpoints, and memory as a run grows, each in a process of its own.

A small job runs for 10^8 sweeps, and a large one for 150 seconds. A checkpoint's time includes
gathering it. The last write, which is the result itself, is not counted in the share.
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import against, heading, row

import pytemper as pt
from pytemper.core.sampler import Sampler
from pytemper.running import driver, runner

RING = np.arange(12)
LONG = {"sweeps": 10**8, "tune_sweeps": 50_000}
LARGE = {"sweeps": 10**8, "tune_sweeps": 500, "time_limit": 150}
JOBS = {
    "32 x 32, simulated tempering": (pt.Lattice((32, 32)), pt.SimulatedTempering(), LONG),
    "3 x 3, 64 samples": (pt.Lattice((3, 3), samples=64), pt.ParallelTempering(levels=4), LONG),
    "graph of 12 nodes": (pt.Graph(RING, (RING + 5) % 12, -1.0), pt.ParallelTempering(), LONG),
    "10-dimensional mixture, one walker": (
        *(pt.Density("mixture", batch=1), pt.SimulatedTempering()),
        LONG | {"chains": 1},
    ),
    "8 x 8 x 8, 10,240 samples": (pt.Lattice((8, 8, 8), samples=10_240), None, LARGE),
    "32768 x 32768, Metropolis": (pt.Lattice((32768, 32768)), pt.Metropolis(), LARGE),
}


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f}"


def measure(name: str) -> None:
    model, method, options = JOBS[name]
    options, writes, peaks, advance = dict(options), [], {}, Sampler.advance
    limit = options.pop("time_limit", np.inf)

    def drive(job, sampler, status, alarm, began, checkpoint, progress):
        """A signal ends a large job, since a time limit would bring on an early checkpoint."""

        def timed() -> None:
            start = time.perf_counter()
            checkpoint()
            writes.append(time.perf_counter() - start)

        def watched(self: Sampler, stop: int) -> bool:
            event = advance(self, stop)
            peaks.update({n: peak() for n in (10**6, 10**7, 10**8) if n <= self.sweep} | peaks)
            if time.monotonic() > began + limit:
                alarm.ring()
            return event

        Sampler.advance = watched
        return driver.drive(job, sampler, status, alarm, began, timed, progress)

    runner.drive = drive
    with tempfile.TemporaryDirectory() as folder:
        result = pt.run(model, method, seed=1, output=Path(folder, "run.h5"), **options)
        size = Path(folder, "run.h5").stat().st_size / 1e6
    seconds = result.machine["seconds"]
    share = against(sum(writes) / seconds, 0.02, ".2%", most=True) if writes else "none was due"
    row(name, f"{seconds:.0f}", len(writes), share, ", ".join(peaks.values()), f"{size:.1f}")


if __name__ == "__main__":
    memory = "peak MB at 10^6, 10^7 and 10^8 sweeps"
    heading("Long runs", "job", "s", "checkpoints", "share (target)", memory, "file, MB")
    for job in JOBS:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=[job])
        process.start()
        process.join()
