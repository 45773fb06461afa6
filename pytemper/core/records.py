"""What a run remembers. Each record stays within a fixed size, however long the run."""

from typing import Any

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.walkers import Walkers
from pytemper.kernels import numerics
from pytemper.kernels.core import Observable
from pytemper.kernels.recorder import BinRecorder
from pytemper.parallel.spread import Spread
from pytemper.storage.tree import Tree, over_samples

# In the order of recorder.pyx, where x is the energy less its level's origin.
ENERGY_SUMS = ("x", "x2", "x3", "to_colder", "to_hotter")
STAGE_BINS = 4
FEWEST_BINS = 16
# Bytes for each sample and level: of one bin, with the copies that writing and analysis make; and
# of what rank 0 works out from all bins.
BIN_BYTES, MEAN_BYTES = 200, 600
MOST_MINIMA = 4096


def betas_of(temperatures: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return 1 / temperatures


def free_energy_steps(betas: Any, origins: Any, to_colder: Any, to_hotter: Any) -> Any:
    """The rise of beta F over each gap, by bridge sampling (Meng and Wong, 1996).

    Arguments end in [level, sample], and the last two are the means of those sums.
    """
    bridge = numerics.logs(to_colder[..., 1:, :]) - numerics.logs(to_hotter[..., :-1, :])
    return bridge + np.diff(betas, axis=0) * (origins[:-1] + origins[1:]) / 2


def bin_count(series: int) -> int:
    """How many bins to keep for this many pairs of a level and a sample."""
    return 256 if series <= 512 else 64 if series <= 4096 else FEWEST_BINS


def records_memory(bins: int, levels: int, samples: int, ranks: int = 1) -> int:
    """About how many bytes rank 0 needs for `bins` bins in all, on `levels` levels."""
    return BIN_BYTES * bins * -(-samples // ranks) + MEAN_BYTES * levels * samples


class Records:
    """Sums of measurements by bin, level, observable and sample, from sweep `start` on.

    When the bins are full, pairs of them merge. If `stage` is given, the run spends that many
    sweeps at each level in turn, and a few fixed bins split each such stage.
    """

    def __init__(
        self,
        walkers: Walkers,
        observable: Observable,
        temperatures: Floats,
        every: int,
        start: int = 0,
        stage: int | None = None,
    ) -> None:
        self.spread, self.observable = walkers.spread, observable
        self.names = ENERGY_SUMS + observable.names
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
        # The observable's histogram, before and since the bins last merged.
        self.histograms = np.zeros((2, levels, samples, observable.histogram_bins), np.int64)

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

    def recorder(self, trace: "Trace") -> BinRecorder:
        return BinRecorder(
            self.observable,
            self.every,
            self.start,
            self.width,
            betas_of(self.temperatures),
            self.sums,
            self.counts,
            self.origins,
            self.histograms[1],
            trace.points,
            trace.stride,
        )

    def means(self, name: str, skip: int = 0) -> Floats:
        """[level, sample] means over all but the first `skip` bins; 0 where there are none."""
        counts = np.maximum(self.counts[skip:].sum(0), 1)[:, None]
        # The order in which `sum` adds depends on the number of samples.
        total = self.sums[skip:, :, self.names.index(name)].cumsum(0)[-1]
        return self.spread.gather(total / counts)

    def mean_energies(self, skip: int = 0) -> Floats:
        """By level, over all samples; NaN where there are none."""
        return (self.spread.gather(self.origins) + self.means("x", skip)).mean(1)

    def save(self) -> Tree:
        most = np.array([self.histograms.max(initial=0)])
        self.spread.world.greatest(most)
        histograms = self.histograms.astype(np.min_scalar_type(most[0]))
        used = len(np.trim_zeros(self.counts.sum(1), "b"))
        return {
            "names": " ".join(self.names),
            "start": self.start,
            "width": self.width,
            "temperatures": self.temperatures,
            "counts": self.counts[:used],
            "sums": over_samples(self.sums[:used], self.spread),
            "origins": over_samples(self.origins, self.spread),
            "histograms": over_samples(histograms, self.spread, 2),
        }

    def restore(self, tree: Tree) -> None:
        self.start, self.width = stored.whole(tree, "start"), stored.whole(tree, "width", 1)
        if tree["names"].split() != list(self.names):
            raise stored.invalid("records", f"are of other observables: {tree['names']}")
        (bins, levels, columns, _), samples = self.sums.shape, self.spread.total
        counts = stored.array(tree, "counts", (range(bins + 1), levels), 0)
        self.counts[: len(counts)] = counts
        sums = stored.shaped(tree, "sums", (len(counts), levels, columns, samples))
        self.sums[: len(counts)] = self.spread.mine(sums)
        self.origins[:] = self.spread.mine(stored.shaped(tree, "origins", (levels, samples)))
        shape = (2, levels, samples, self.observable.histogram_bins)
        self.histograms[:] = self.spread.mine(stored.shaped(tree, "histograms", shape), 2)


class Trace:
    """The first walker's energy and temperature, every `stride` sweeps."""

    start = 0
    BYTES = 48  # for each point, with its copies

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
        self.stride = stored.whole(tree, "stride", 1)
        points = stored.shaped(tree, "points", (range(len(self.points) + 1), 2))
        self.points[: points.shape[0]] = points


class Minima:
    """The energies of quenched states, and when they were found. Thinned past MOST_MINIMA."""

    def __init__(self) -> None:
        self.sweeps: list[int] = []
        self.energies: list[Floats] = []

    def add(self, sweep: int, energies: Floats) -> None:
        """`energies` is [replica, sample]."""
        if len(self.sweeps) >= MOST_MINIMA:
            del self.sweeps[::2], self.energies[::2]
        self.sweeps += [sweep] * len(energies)
        self.energies += list(energies)

    def save(self, spread: Spread) -> Tree:
        energies = np.array(self.energies).reshape(len(self.sweeps), len(spread.samples))
        return {
            "sweeps": np.array(self.sweeps, np.int64),
            "energies": over_samples(energies, spread),
        }

    def restore(self, tree: Tree, spread: Spread) -> None:
        self.sweeps = stored.array(tree, "sweeps", (range(2**31),), 0).tolist()
        energies = stored.shaped(tree, "energies", (len(self.sweeps), spread.total))
        self.energies = list(spread.mine(energies))
