"""A population of a density's points, which starts from its prior."""

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats, Ints
from pytemper.core.population import Population
from pytemper.core.streams import generator
from pytemper.densities.population_moves import NORMAL, Guides, Menu, distances
from pytemper.densities.posterior import Posterior
from pytemper.densities.threads import on_one_thread
from pytemper.kernels.purposes import Purpose
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.options import Density

HUGE_ENERGY = 1e100  # has no weight at any level, and so stands for infinity
RAREST_SUPPORT = 1e-4  # the least share of the prior in which the density may be positive
BATCH = 4096  # walkers that are moved together
PROBE_SCALES = 2 * (0.45, 0.3, 0.2, 0.1, 0.04, 0.015)  # of the population's own spread
MOST_GUIDES = 4096
MOST_WORK = 400  # in a round, as a multiple of the model's default evaluations


class DensityPopulation(Population):
    """A walker is a row of `walkers`: its coordinates, its log prior and its energy.

    Nothing can be drawn from a `log_prior`. Its lead-in starts from the uniform density within
    the bounds, and has minus the log prior as its energy.
    """

    sweep_range: ClassVar[tuple[int, int]] = (3, 1024)
    probe_sweeps = len(PROBE_SCALES) // 2

    def __init__(self, density: "Density", world: World) -> None:
        self.density, self.posterior = density, Posterior(density, world)
        self.has_lead_in = self.posterior.draw_prior is None
        if self.has_lead_in and not density.bounded:
            raise ValueError(
                "population-annealing starts from draws of the prior: give finite bounds for "
                "every parameter, a prior or a prior_transform"
            )
        if density.step:
            raise ValueError("population-annealing tunes its own moves, and takes no step")
        self.shares_evaluations = not (density.vectorized or density.is_compiled)
        self.names = tuple(map(str, range(len(density.names) + len(density.derived or ()))))

    def arrange(self, seed: int, rows: int, size: int, pilots: int, lead_in: bool) -> None:
        self.seed, self.shape, self.pilot = seed, (rows, size), pilots * size
        self.lead_in, self.menu, self.log_missed = lead_in, Menu.even(), -math.inf

    def _evaluated(self, points: Floats) -> Floats:
        """Walkers at these points, whose angles are wrapped."""
        values = self._prior_alone(points) if self.lead_in else self.posterior.evaluate(points)
        values[1, values[1] > HUGE_ENERGY] = np.inf
        return np.column_stack([points, *values])

    def _prior_alone(self, points: Floats) -> Floats:
        (low, high), periods = self.density.limits, self.density.period_array
        angles, prior = periods > 0, self.posterior.prior
        points[:, angles] = low[angles] + (points[:, angles] - low[angles]) % periods[angles]
        inside = np.flatnonzero(((low <= points) & (points <= high)).all(1))
        values = np.array([np.zeros(len(points)), np.full(len(points), np.inf)])
        assert prior is not None
        for start in range(0, len(inside), self.posterior.batch):
            batch = inside[start : start + self.posterior.batch]
            values[1, batch] = -prior(points[batch])
        if (faulty := ~(values[1] > -np.inf)).any():
            self.posterior.evaluate(points[faulty])  # which says what is wrong
            values[1, faulty] = np.inf
        return values

    def draw(self, most_evaluations: float) -> Floats:
        """Draws of no density are rejected. Their share is estimated as by Haldane (1945)."""
        rng, (rows, size) = generator(self.seed, Purpose.START), self.shape
        posterior, (low, high) = self.posterior, self.density.limits
        kept, places, tries, found = [], [], 0, 0
        while found < rows * size:
            count = min(rows * size, BATCH) if found < tries else min(rows * size - found, BATCH)
            spent = self.evaluations + self.cost(count) > most_evaluations
            if spent or tries * RAREST_SUPPORT > found + 20:
                raise ValueError(
                    f"the density is positive at only {found:,} of {tries:,} draws of the prior: "
                    f"{'raise evaluations' if spent else 'narrow the bounds'}"
                )
            if posterior.draw_prior is None:
                walkers = self._evaluated(rng.uniform(low, high, (count, len(low))))
            else:
                walkers = self._evaluated(posterior.draw_prior(rng, count))
            allowed = np.flatnonzero(walkers[:, -1] < np.inf)
            kept.append(walkers[allowed])
            places.append(tries + allowed)
            tries, found = tries + count, found + len(allowed)
        self.walkers = np.concatenate(kept)[: rows * size]
        taken = np.diff(np.concatenate(places)[size - 1 :: size][:rows], prepend=-1)
        log_integral = np.log(high - low).sum() if self.lead_in else posterior.log_prior_integral
        return np.asarray(log_integral + np.log((size - 1) / (taken - 1)))

    def end_lead_in(self) -> None:
        self.lead_in = False
        self.walkers = self._evaluated(self.walkers[:, :-2].copy())

    def energies(self) -> Floats:
        return self.walkers[:, -1].reshape(self.shape).copy()

    def positions(self) -> Floats:
        return self.walkers[: self.pilot, :-2]

    def copy(self, targets: Ints, sources: Ints) -> None:
        self.walkers[targets] = self.walkers[sources]

    @on_one_thread
    def sweep(self, beta: float, start: int, stop: int) -> None:
        """Each half of the pilot guides the other, and the first guides the runs."""
        half, walkers = self.pilot // 2, self.walkers
        for sweep in range(start, stop):
            rng, kind = generator(self.seed, Purpose.PROPOSAL, 0, sweep), self.menu.kind(sweep)
            before, sizes = walkers[: self.pilot].copy(), self.menu.sizes(kind, rng, len(walkers))
            stride = -(-half // MOST_GUIDES)
            halves = (before[half::stride, :-2], 0, half), (before[:half:stride, :-2], half, None)
            for points, first, end in halves:
                guides, moving, own = Guides(points.copy()), walkers[first:end], sizes[first:end]
                for i in range(0, len(moving), BATCH):
                    batch = moving[i : i + BATCH]
                    proposals = guides.propose(kind, own[i : i + BATCH], batch[:, :-2], rng)
                    self._try(batch, *proposals, kind, beta, rng)
            moved = distances(before, walkers[: self.pilot])
            self.menu.credit(kind, sizes[: self.pilot], moved[:, :-2].mean(1) + moved[:, -1] / 2)
            self.posterior.likelihood.memo.forget_all_but(lambda: walkers[:, :-2].copy())

    def _try(
        self,
        walkers: Floats,
        points: Floats,
        log_odds: Floats,
        kind: int,
        beta: float,
        rng: np.random.Generator,
    ) -> None:
        """Accept or reject a proposal for each of these walkers."""
        if kind >= NORMAL and (angles := self.density.period_array > 0).any():
            # These steps are not symmetric, and their Hastings factors know of no periods.
            low, high = self.density.limits[:, angles]
            log_odds[((points[:, angles] < low) | (points[:, angles] > high)).any(1)] = -np.inf
        new = self._evaluated(points)
        with np.errstate(invalid="ignore"):
            log_odds += new[:, -2] - walkers[:, -2] - beta * (new[:, -1] - walkers[:, -1])
            accepted = np.flatnonzero(log_odds + rng.standard_exponential(len(new)) > 0)
        walkers[accepted] = new[accepted]

    @on_one_thread
    def probe(self, beta: float, most_evaluations: float) -> None:
        """Estimate the integral over all that is higher than every walker, which should be tiny.

        That is by importance sampling, from ever narrower normals about the highest point so far.
        """
        rng, count = generator(self.seed, Purpose.SCOUT), min(len(self.walkers) // 2, 4 * BATCH)
        guides, (low, high) = Guides(self.positions().copy()), self.density.limits
        heights = self.walkers[:, -2] - beta * self.walkers[:, -1]
        centre, highest_walker = self.walkers[heights.argmax(), :-2], heights.max()
        highest = highest_walker
        for scale in PROBE_SCALES:
            if self.evaluations + self.cost(count) > most_evaluations:
                return
            points, log_proposal = guides.around(centre, scale, count, rng)
            inside = ((low <= points) & (points <= high)).all(1)
            found = self._evaluated(points[inside])
            heights = found[:, -2] - beta * found[:, -1]
            above = heights > highest_walker
            if above.any():
                log_sum = np.logaddexp.reduce((heights - log_proposal[inside])[above])
                self.log_missed = max(self.log_missed, float(log_sum) - math.log(count))
                if (top := np.nanmax(heights)) > highest:
                    centre, highest = found[np.nanargmax(heights), :-2], top

    def _columns(self) -> Floats:
        """[row, walker, column]: the user's parameters, then any derived values."""
        points, likelihood = self.walkers[:, :-2].copy(), self.posterior.likelihood
        columns = likelihood.parameters(points) if self.lead_in else likelihood.columns(points)
        return columns.reshape(*self.shape, -1)

    def measure(self) -> tuple[Floats, Ints]:
        means = self._columns().mean(1)
        return means, np.zeros((len(means), 0), np.int64)

    def length(self, beta: float, end: float) -> float:
        """That of a normal density."""
        return math.sqrt(self.density.dim / 2) * math.log(end / beta)

    def cold(self) -> float:
        return 1.0

    def memory(self, walkers: int) -> int:
        return 8 * (self.density.dim + 2) * (6 * walkers + 10 * BATCH)

    @property
    def most_work(self) -> float:
        return MOST_WORK * (self.density.traits.default_evaluations or 0)

    @property
    def evaluations(self) -> int:
        return self.posterior.evaluations

    def cost(self, walkers: int) -> int:
        return math.ceil(walkers * 1.25) if self.density.vectorized else walkers

    def save_walkers(self) -> Tree:
        points = self.walkers.reshape(*self.shape, -1).copy()
        return {"points": points, "columns": self._columns(), "log_missed": self.log_missed}

    def save(self) -> Tree:
        posterior, best = self.posterior, self.posterior.best.copy()
        point = self.walkers[:1, :-2] if best[0] == np.inf else best[None, 1:]
        tree = {
            "evaluations": self.evaluations,
            "nan_count": posterior.nan_count,
            "best": best,
            "best_parameters": np.append(best[0], self.density.to_parameters(point.copy())),
            "menu": self.menu.scores.copy(),
        }
        known = posterior.log_prior_integral
        return tree if known is None else tree | {"log_prior_integral": known}

    def restore(self, tree: Tree, walkers: Tree) -> None:
        dim, posterior = self.density.dim, self.posterior
        self.menu.scores = stored.finite(tree, "menu", self.menu.scores.shape, 0)
        self.walkers = stored.finite(walkers, "points", (*self.shape, dim + 2)).reshape(-1, dim + 2)
        self.log_missed = float(stored.array(walkers, "log_missed", ()))
        posterior.kernel.evaluations = stored.whole(tree, "evaluations")
        posterior.kernel.nan_count = stored.whole(tree, "nan_count")
        posterior.best[:] = stored.array(tree, "best", (1 + dim,))
        if not self.lead_in:
            posterior.recognise(self.walkers)
        elif not np.allclose(self._evaluated(self.walkers[:, :-2].copy()), self.walkers, 1e-9):
            raise ValueError("the output holds a different job: its log_prior gave other values")
