"""Attempted flips per nanosecond on one core, beside dwave-samplers' annealer.

Both anneal the same couplings geometrically from T = 3 to 0.2. pytemper's time is the whole call
of `pt.run`; dwave-samplers is given the benefit of its own sampling time, without set-up.
"""

import dimod
import numpy as np
from common import TARGET_SHARE, against, edges, heading, name, row, seconds
from dwave.samplers import SimulatedAnnealingSampler

import pytemper as pt

SHAPES = [(256, 256), (1000, 1000), (64, 64, 64)]
CASES = [("bimodal", 150, 2e10), ("gaussian", 25, 4e9)]


def peer_rate(lattice: pt.Lattice) -> float:
    i, j, couplings = edges(lattice)
    bqm = dimod.BQM.from_numpy_vectors(np.zeros(lattice.sites), (i, j, -couplings), 0, "SPIN")
    sweeps = int(1e8 // lattice.sites)
    found = SimulatedAnnealingSampler().sample(bqm, num_sweeps=sweeps, beta_range=(1 / 3, 5))
    return sweeps * lattice.sites / found.info["timing"]["sampling_ns"]


def rate(lattice: pt.Lattice, method: pt.Annealing | pt.SimulatedTempering, flips: float) -> float:
    sweeps = int(flips // lattice.sites)
    return sweeps * lattice.sites / seconds(pt.run, lattice, method, sweeps, seed=1) / 1e9


def main() -> None:
    columns = "lattice", "couplings", "dwave-samplers", "annealing", "ratio (target)"
    heading("Flips per ns", *columns, "simulated tempering", "share (target)")
    for shape in SHAPES:
        for couplings, target, flips in CASES:
            generated = pt.Lattice(shape, couplings, seed=1)
            lattice = pt.Lattice(shape, generated.coefficients()[0])
            peer = peer_rate(lattice)
            annealing = rate(lattice, pt.Annealing(0.2, 3), flips)
            tempering = rate(lattice, pt.SimulatedTempering(0.2, 3), flips)
            ratio = against(annealing / peer, target * TARGET_SHARE)
            share = against(tempering / annealing, 0.6, ".0%")
            row(
                name(shape),
                couplings,
                f"{peer:.3f}",
                f"{annealing:.1f}",
                ratio,
                f"{tempering:.1f}",
                share,
            )


if __name__ == "__main__":
    main()
