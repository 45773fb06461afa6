"""How close searches come to the lower bound on a 256 x 256 +-J torus.

Frustrated plaquettes must be joined in pairs by paths of broken bonds, so a minimum-weight
matching of them, which PyMatching finds, bounds the energy from below.
"""

import numpy as np
import pymatching
from common import against, heading, row
from scipy import sparse

import pytemper as pt

SIDE = 256


def lower_bound(lattice: pt.Lattice) -> float:
    plaquettes = np.arange(lattice.sites).reshape(lattice.shape)
    behind = np.stack([np.roll(plaquettes, 1, 1), np.roll(plaquettes, 1, 0)], -1)
    sides = np.concatenate([plaquettes.ravel().repeat(2), behind.ravel()])
    bonds = np.tile(np.arange(lattice.links), 2)
    borders = sparse.csc_matrix((np.ones(len(bonds), np.uint8), (sides, bonds)))
    frustrated = borders @ (lattice.coefficients()[0].ravel() < 0) % 2
    return 2.0 * pymatching.Matching(borders).decode(frustrated).sum() - lattice.links


def main() -> None:
    columns = "annealing, 10,000 sweeps", "solve, 10,000 sweeps", "ratio (target)"
    heading("Energy above the bound", "sample", "bound", *columns, "solve, 10 s (target)")
    for seed in (1, 2, 3):
        lattice = pt.Lattice((SIDE, SIDE), seed=seed)
        bound = lower_bound(lattice)
        annealed, solved, timed = (
            1 - result.best_energy / bound
            for result in (
                pt.run(lattice, pt.Annealing(), sweeps=10_000, seed=seed),
                pt.solve(lattice, sweeps=10_000, seed=seed),
                pt.solve(lattice, time_limit=10, seed=seed),
            )
        )
        ratio = against(solved / annealed, 1 / 3, ".2f", most=True)
        cells = f"{annealed:.3%}", f"{solved:.3%}", ratio, against(timed, 0.0015, ".3%", most=True)
        row(seed, f"{bound:,.0f}", *cells)


if __name__ == "__main__":
    main()
