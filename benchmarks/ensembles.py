"""Attempted flips per nanosecond of parallel tempering on one core, beside peapods.

Both run 16 given temperatures and 2 replicas, with swaps every 10 sweeps, no cluster moves and
their default measurements. pytemper's time is the whole call of `pt.run`; peapods' is `sample`.
"""

import os

import numpy as np
from common import TARGET_SHARE, against, heading, name, row, seconds

import pytemper as pt

os.environ["RAYON_NUM_THREADS"] = "1"
import peapods

TEMPERATURES = np.linspace(1.0, 2.0, 16)
METHOD = pt.ParallelTempering(temperatures=TEMPERATURES, replicas=2, cluster_moves=False)
SHAPES = [(6, 6, 6), (8, 8, 8), (16, 16, 16), (32, 32)]
CASES = [("bimodal", 256, 1000, 6e10), ("gaussian", 256, 30, 5e9)]
CASES += [("bimodal", 1, 25, 2e9), ("gaussian", 1, 25, 1.5e9)]


def main() -> None:
    heading(
        "Flips per ns", "lattice", "couplings", "samples", "peapods", "pytemper", "ratio (target)"
    )
    for shape in SHAPES:
        for couplings, samples, target, flips in CASES:
            per_sweep = 32 * samples * np.prod(shape)
            # peapods runs samples one after another, so a few show its rate.
            few = min(samples, 4)
            peer = peapods.Ising(shape, couplings, TEMPERATURES, n_replicas=2, n_disorder=few)
            sweeps = int(3e7 // (per_sweep / samples * few))
            took = seconds(peer.sample, sweeps, pt_interval=10, repeats=2)
            theirs = sweeps * per_sweep / samples * few / took / 1e9
            lattice, sweeps = pt.Lattice(shape, couplings, samples=samples), int(flips // per_sweep)
            ours = sweeps * per_sweep / seconds(pt.run, lattice, METHOD, sweeps, seed=1) / 1e9
            ratio = against(ours / theirs, target * TARGET_SHARE)
            row(name(shape), couplings, samples, f"{theirs:.3f}", f"{ours:.1f}", ratio)


if __name__ == "__main__":
    main()
