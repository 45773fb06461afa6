"""What all the searches have found, pooled in the order of the chains."""

import math
from dataclasses import dataclass, field

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.search.peaks import (
    NEGLIGIBLE,
    WEIGHTY,
    Peak,
    heaviest,
    is_known,
)
from pytemper.densities.variational.search.stages import Search
from pytemper.densities.variational.target import Support

POINTS_KEPT = 256  # of each annealed population


def smallest_basin(surveyed: int) -> float:
    """A mode that draws this share of the origin uphill to it is found 19 times in 20.

    Of n random points followed to their peaks, none is in such a basin with probability
    exp(-n share). Annealing and probes often find far smaller basins, but promise nothing.
    """
    return min(1.0, math.log(20) / max(surveyed, 1))


@dataclass
class Findings(Record):
    points: Floats  # annealed points and peaks: [(parameters, log density, number of the search)]
    annealed: Floats  # the points of the latest searches
    annealed_log_z: Floats  # of each of those
    peaks: list[Peak] = field(default_factory=list)  # heaviest first
    searches: int = 0
    surveyed: int = 0
    diverges: bool = False

    @staticmethod
    def none(dim: int) -> "Findings":
        return Findings(np.empty((0, dim + 2)), np.empty((0, dim)), np.empty(0))

    def add(self, support: Support, searches: list[Search]) -> None:
        for search in searches:
            if (annealing := search.annealing) is not None:
                rows = [np.column_stack([annealing.points, annealing.log_densities])[:POINTS_KEPT]]
                rows += [np.append(peak.shape.mean, peak.height) for peak in search.peaks]
                numbered = np.insert(np.vstack(rows), support.dim + 1, self.searches, 1)
                self.points = np.vstack([self.points, numbered])
            self.searches += 1
            self.diverges |= search.diverges
            self.surveyed += max(search.surveyed, 0)
        annealings = [search.annealing for search in searches]
        self.annealed_log_z = np.array([each.log_z if each else -np.inf for each in annealings])
        if any(annealings):
            self.annealed = np.vstack([each.points for each in annealings if each])
        found = self.peaks + [peak for search in searches for peak in search.peaks]
        found.sort(key=lambda peak: -peak.height)
        tops = np.reshape([peak.shape.mean for peak in found], (-1, support.dim))
        heights = np.array([peak.height for peak in found])
        repeated, distinct = np.zeros(len(found), bool), []
        for k, peak in enumerate(found):
            if not repeated[k]:
                distinct.append(peak)
                repeated |= is_known(support, [peak], tops, heights)
        self.peaks = heaviest(distinct, math.inf)

    @property
    def notable_peaks(self) -> list[Peak]:
        """Without those, such as the neck of a hierarchical model, that annealing far outweighs."""
        if not self.peaks:
            return []
        least = np.sort(self.annealed_log_z)[len(self.annealed_log_z) // 2] - NEGLIGIBLE
        return [peak for peak in heaviest(self.peaks, NEGLIGIBLE) if peak.log_mass > least]

    @property
    def weighty_masses(self) -> list[float]:
        return [peak.log_mass for peak in heaviest(self.notable_peaks, WEIGHTY)]

    def is_like(self, masses: list[float]) -> bool:
        """Whether the weighty peaks are still those that had these masses."""
        now = self.weighty_masses
        return len(now) == len(masses) and bool(np.allclose(now, masses, 0, 1))
