"""What a run remembers. Each record stays within a fixed size, however long the run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.models.base import Walkers
from pytemper.parallel.spread import Spread
from pytemper.storage.tree import Tree

# In the order of recorder.pxi, where x is the energy less its level's origin.
ENERGY_SUMS = ("x", "x2", "x3", "to_colder", "to_hotter")
STAGE_BINS = 4
FEWEST_BINS = 16
BIN_BYTES = 200  # for a level and a sample, with the copies that writing and analysis make
MOST_MINIMA = 4096


def betas_of(temperatures: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore"):
        return 1 / temperatures


def free_energy_steps(betas: Any, origins: Any, to_colder: Any, to_hotter: Any) -> Any:
    """The rise of beta F over each gap, by bridge sampling (Meng and Wong, 1996).

    Arguments end in [level, sample], and the last two are the means of those sums.
    """
    bridge = compiled.logs(to_colder[..., 1:, :]) - compiled.logs(to_hotter[..., :-1, :])
    return bridge + np.diff(betas, axis=0) * (origins[:-1] + origins[1:]) / 2


def bin_count(series: int) -> int:
    """How many bins to keep for this many pairs of a level and a sample."""
    return 256 if series <= 512 else 64 if series <= 4096 else FEWEST_BINS


class Records:
    """Sums of measurements by bin, level, observable and sample, from sweep `start` on.

    When the bins are full, pairs of them merge. If `stage` is given, the run spends that many
    sweeps at each level in turn, and a few fixed bins split each such stage.
    """

    def __init__(
        self,
        walkers: Walkers,
        temperatures: NDArray[np.float64],
        every: int,
        start: int = 0,
        stage: int | None = None,
    ) -> None:
        self.spread, self.names = walkers.spread, ENERGY_SUMS + walkers.observables
        self.temperatures, self.every, self.start = temperatures, every, start
        self.doubling = stage is None
        self.width = every if stage is None else max(1, stage // STAGE_BINS)
        levels, samples = len(temperatures), len(self.spread.samples)
        bins = (
            bin_count(levels * self.spread.total * -(-len(self.names) // 16))
            if self.doubling
            else STAGE_BINS
        )
        self.sums = np.zeros((bins, levels, len(self.names), samples))
        self.counts = np.zeros((bins, levels), np.int64)
        self.origins = np.full((levels, samples), np.nan)
        # The model's histogram, before and since the bins last merged.
        self.histograms = np.zeros((2, levels, samples, walkers.histogram_bins), np.int64)

    @property
    def full_at(self) -> int:
        return self.start + len(self.sums) * self.width if self.doubling else 2**60

    def double(self) -> None:
        half = len(self.sums) // 2
        for bins in (self.sums, self.counts):
            for i in range(half):
                np.add(bins[2 * i], bins[2 * i + 1], out=bins[i])
            bins[half:] = 0
        self.histograms[0], self.histograms[1] = self.histograms[1], 0
        self.width *= 2

    def recorder(self, trace: "Trace") -> Any:
        return compiled.Recorder(
            *(self.every, self.start, self.width, betas_of(self.temperatures)),
            *(self.sums, self.counts, self.origins, self.histograms[1], trace.points, trace.stride),
        )

    def means(self, name: str, skip: int = 0) -> NDArray[np.float64]:
        """[level, sample] means over all but the first `skip` bins; 0 where there are none."""
        counts = np.maximum(self.counts[skip:].sum(0), 1)[:, None]
        # The order in which `sum` adds depends on the number of samples.
        total = self.sums[skip:, :, self.names.index(name)].cumsum(0)[-1]
        return self.spread.gather(total / counts)

    def mean_energies(self, skip: int = 0) -> NDArray[np.float64]:
        """By level, over all samples; NaN where there are none."""
        return (self.spread.gather(self.origins) + self.means("x", skip)).mean(1)

    def save(self) -> Tree:
        histograms = self.spread.collect(self.histograms, 2)
        used = len(np.trim_zeros(self.counts.sum(1), "b"))
        return {
            "names": " ".join(self.names),
            "start": self.start,
            "width": self.width,
            "temperatures": self.temperatures,
            "counts": self.counts[:used],
            "sums": self.spread.collect(self.sums[:used]),
            "origins": self.spread.collect(self.origins),
            "histograms": histograms.astype(np.min_scalar_type(histograms.max(initial=0))),
        }

    def restore(self, tree: Tree) -> None:
        self.start, self.width, used = tree["start"], tree["width"], tree["counts"].shape[0]
        self.counts[:used] = tree["counts"]
        self.sums[:used] = self.spread.mine(tree["sums"])
        self.origins[:] = self.spread.mine(tree["origins"])
        self.histograms[:] = self.spread.mine(tree["histograms"], 2)


class Trace:
    """The first walker's energy and temperature, every `stride` sweeps."""

    def __init__(self, points: int, stride: int) -> None:
        self.points, self.stride = np.zeros((points + points % 2, 2)), stride

    @property
    def full_at(self) -> int:
        return len(self.points) * self.stride

    def thin(self) -> None:
        self.points[: len(self.points) // 2] = self.points[1::2]
        self.stride *= 2

    def save(self) -> Tree:
        return {"stride": self.stride}

    def restore(self, tree: Tree) -> None:
        self.stride = tree["stride"]
        self.points[: tree["points"].shape[0]] = tree["points"]


class Minima:
    """The energies of quenched states, and when they were found. Thinned past MOST_MINIMA."""

    def __init__(self) -> None:
        self.sweeps: list[int] = []
        self.energies: list[NDArray[np.float64]] = []

    def add(self, sweep: int, energies: NDArray[np.float64]) -> None:
        """`energies` is [chain, sample]."""
        if len(self.sweeps) >= MOST_MINIMA:
            del self.sweeps[::2], self.energies[::2]
        self.sweeps += [sweep] * len(energies)
        self.energies += list(energies)

    def save(self, spread: Spread) -> Tree:
        energies = np.array(self.energies).reshape(len(self.sweeps), len(spread.samples))
        return {"sweeps": np.array(self.sweeps, np.int64), "energies": spread.collect(energies)}

    def restore(self, tree: Tree, spread: Spread) -> None:
        self.sweeps = np.asarray(tree["sweeps"]).tolist()
        self.energies = list(spread.mine(tree["energies"]))
