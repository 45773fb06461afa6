"""What a rank sends in each layout, what a message costs, and a model of many ranks made of those.

Messages are counted as between nodes, with shared memory switched off, on the busiest of 16
ranks. They are the difference between runs of two lengths, and so leave out the set-up.
"""

import json
import math
import subprocess
import sys
import time
from collections import Counter

import numpy as np
from common import heading, name, row, seconds

import pytemper as pt
from pytemper.parallel import mailbox, torus
from pytemper.parallel.world import World
from pytemper.spins.engines.block_layout import CHUNK

LADDER = pt.ParallelTempering(temperatures=np.linspace(1, 2, 16))
JOBS = {
    "torus: 1024 x 1024, annealing": (pt.Lattice((1024, 1024)), pt.Annealing(schedule=[1.0])),
    "torus: 1024 x 1024, simulated tempering": (
        *(pt.Lattice((1024, 1024)), pt.SimulatedTempering(temperatures=[1, 1.001])),
    ),
    "torus: 127 x 127 x 127, Metropolis": (pt.Lattice((127,) * 3), pt.Metropolis()),
    "replica per rank: 128 x 128, 16 levels": (pt.Lattice((128, 128)), LADDER),
    "ensemble: 6 x 6 x 6, 512 samples": (pt.Lattice((6, 6, 6), samples=512), LADDER),
    "independent chains: the mixture": (pt.Density("mixture", step=1.0), pt.Metropolis()),
}
SWEEPS = 2000
# Assumed, for a network such as InfiniBand.
LATENCY, BYTES_PER_SECOND = 2e-6, 1e9
RANKS = (16, 256, 4096)


def counting(sent: Counter) -> World:
    """All ranks, with communicators that add to `sent`."""
    from mpi4py import MPI

    class Counted(MPI.Intracomm):
        def Split(self, *arguments):
            return Counted(super().Split(*arguments))

        def Isend(self, data, *arguments):
            sent.update(messages=1, message_bytes=data.nbytes)
            return super().Isend(data, *arguments)

        def Allreduce(self, mine, data, *arguments):
            # The others, which compare clocks and errors, go by the time and not by the sweep.
            if data.ndim > 1:
                sent.update(sums=1, sum_bytes=data.nbytes)
            super().Allreduce(mine, data, *arguments)

    postman = torus.Torus._postman

    def counted_postman(self, outbox, inbox, slots):
        post = postman(self, outbox, inbox, slots)
        return lambda: sent.update(messages=len(slots), message_bytes=outbox.nbytes) or post()

    torus.Torus._postman = counted_postman
    return World(Counted(MPI.COMM_WORLD))


def count() -> None:
    sent = Counter()
    world, mailbox.LARGEST_MESSAGE = counting(sent), -1
    for title, job in JOBS.items():
        totals = []
        for sweeps in (SWEEPS, 2 * SWEEPS):
            sent.clear()
            every = 16 if job[1].searches else None  # as in a long run
            pt.run(*job, sweeps, 1, comm=world.comm, tune_sweeps=0, measure_every=every)
            totals.append(sent.copy())
        extra = max(world.gather(totals[1] - totals[0]), key=lambda c: c["messages"])
        cells = []
        for kind in ("message", "sum"):
            number = extra[f"{kind}s"]
            cells += f"{number / SWEEPS:.2f}", f"{extra[f'{kind}_bytes'] / max(number, 1):,.0f}"
        if world.rank == 0:
            row(title, *cells)


def overheads() -> None:
    """The seconds of a sweep so small that it is all overhead, by messages and by shared memory."""
    world, found, sweeps = World.of(), [], 200_000
    job = pt.Lattice((64, 64)), pt.Annealing(schedule=[1.0])
    for largest in (-1, mailbox.LARGEST_MESSAGE):
        mailbox.LARGEST_MESSAGE = largest
        world.doze()
        began = time.perf_counter()
        pt.run(*job, sweeps, 1, measure_every=sweeps)
        found.append((time.perf_counter() - began) / sweeps)
    if world.rank == 0:
        print(json.dumps(found))


def launch(ranks: int, task: str, **options: bool) -> str:
    command = ["mpirun", "-n", str(ranks), sys.executable, __file__, task]
    return subprocess.run(command, check=True, text=True, **options).stdout


def model(per_message: float) -> None:
    """Simulated tempering: two halo exchanges and one sum in each sweep."""
    heading("A model of the torus: speed-up over one rank", "lattice", *map("{:,}".format, RANKS))
    for couplings, ndim, sides in (
        ("bimodal", 2, (256, 4096, 65536)),
        ("bimodal", 3, (128, 1024)),
        ("gaussian", 2, (4096,)),
    ):
        probe, sweeps = pt.Lattice((512, 512) if ndim == 2 else (64,) * 3, couplings), 4000
        taken = seconds(pt.run, probe, pt.SimulatedTempering(), sweeps, 1)
        per_site = taken / sweeps / probe.sites
        for side in sides:
            shape, speed_ups = (side,) * ndim, []
            for ranks in RANKS:
                grid = torus.choose_grid(shape, [CHUNK] + [1] * (ndim - 1), ranks)
                sites = side**ndim / math.prod(grid)
                # A face across the packed axis has a word for each row; any other, for each chunk.
                sizes = [
                    4 * sites * cuts / side / (CHUNK if a else 1) for a, cuts in enumerate(grid)
                ]
                faces = [size for size, cuts in zip(sizes, grid, strict=True) if cuts > 1] * 2
                halo = LATENCY + len(faces) * per_message + sum(faces) / BYTES_PER_SECOND
                total = math.log2(math.prod(grid)) * LATENCY + per_message
                speed_ups.append(side**ndim * per_site / (sites * per_site + 2 * halo + total))
            row(
                f"{name(shape)}, {couplings}",
                *(f"{x:,.0f}" if x > 9 else f"{x:.1f}" for x in speed_ups),
            )


def main() -> None:
    heading("Each sweep, on 16 ranks", "job", "messages", "bytes each", "sums", "bytes each")
    launch(16, "count")
    trials = [json.loads(launch(2, "overheads", capture_output=True)) for _ in range(5)]
    by_message, by_memory = np.median(trials, 0)
    heading("A sweep of 64 x 64 on two ranks", "halos go by", "microseconds")
    row("four MPI messages", f"{1e6 * by_message:.2f}")
    row("shared memory", f"{1e6 * by_memory:.2f}")
    model(by_message / 4)


if __name__ == "__main__":
    {"count": count, "overheads": overheads}[sys.argv[1]]() if sys.argv[1:] else main()
