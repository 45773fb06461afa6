"""The modes of the draws, their weights, and which searches found them."""

import math
from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.variational.flows.clusters import TOUCHING, join, normals, overlaps, split
from pytemper.densities.variational.flows.reference import Reference
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.target import Support

CLUSTERED_DRAWS = 4000
APART, SLIGHT = 1e-4, 0.01  # the overlap and weight of a group that is a mode with no known peak


@dataclass
class Mode(Record):
    """A group of draws that a gap of low density parts from the rest."""

    location: Floats  # the highest point known in it
    log_prob: float  # there
    weight: float
    weight_error: float
    finders: Ints  # the searches that reached it, by number


def find_modes(support: Support, draws: Floats, effective: float, findings: Findings) -> list[Mode]:
    """Heaviest first, from [draw, walker, (parameters, log density, log likelihood)]."""
    count, walkers = draws.shape[:2]
    rows, finds = draws.reshape(count * walkers, -1), findings.points
    thinned = draws[:: math.ceil(len(rows) / CLUSTERED_DRAWS)].reshape(-1, rows.shape[1])
    some = thinned[:, :-2].copy()
    labels = split(support, some, min(effective, len(some)), thinned[:, -2])
    mixture = Reference(normals(support, some, labels), np.bincount(labels) / len(some))
    terms = mixture.terms(some)
    edges = np.array([np.quantile(row[labels == k], 0.02) for k, row in enumerate(terms)])

    def clusters_of(x: Floats) -> Ints:
        """Each point's cluster, or -1 if it is beyond the draws of all."""
        terms = mixture.terms(x)
        return np.where((terms >= edges[:, None]).any(0), terms.argmax(0), -1)

    tops = np.reshape([peak.shape.mean for peak in findings.peaks], (-1, support.dim))
    has_peak = np.isin(np.arange(len(edges)), clusters_of(tops))
    mode_of = _merge(overlaps(mixture.flows, some, labels), mixture.weights, has_peak)
    of_finds = np.append(mode_of, -1)[clusters_of(finds[:, :-2])]
    of_rows = (
        mode_of[mixture.terms(rows[:, :-2]).argmax(0)]
        if mode_of.any()
        else mode_of[[0] * len(rows)]
    )
    modes = []
    for mode in np.unique(of_rows):
        inside, reached = of_rows == mode, finds[of_finds == mode]
        known = np.vstack([rows[inside], reached])
        best = known[known[:, -2].argmax()]
        shares = inside.reshape(count, walkers).mean(0)
        error = float(shares.std(ddof=1)) / math.sqrt(walkers)
        finders = np.unique(reached[:, -1]).astype(int)
        modes.append(Mode(best[:-2], float(best[-2]), float(shares.mean()), error, finders))
    return sorted(modes, key=lambda mode: -mode.weight)


def _merge(overlap: Floats, weights: Floats, has_peak: Array) -> Ints:
    """Each cluster's mode. A group with no peak, such as a tail, joins its nearest neighbour."""
    links = overlap > TOUCHING
    while True:
        groups = join(links)
        for group in range(groups.max() + 1 if groups.any() else 0):
            inside = groups == group
            outward = np.where(np.outer(inside, ~inside), overlap, -1)
            is_apart = outward.max() < APART and weights[inside].sum() > SLIGHT
            if not (has_peak[inside].any() or is_apart):
                links[np.unravel_index(outward.argmax(), links.shape)] = True
                break
        else:
            return groups
