"""One chain's knowledge of a density: its extent, its modes, and proposals that suit them."""

import math
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.model import Chain, Landscape, Parts, Scales
from pytemper.core.streams import generator
from pytemper.core.walkers import Request
from pytemper.densities import extent, proposals
from pytemper.densities.climb import climb
from pytemper.densities.columns import ColumnSums
from pytemper.densities.domain import Domain
from pytemper.densities.mixture import LOG_2PI, Mixture, log_sum_exp
from pytemper.densities.move import DensityMove
from pytemper.densities.posterior import Posterior
from pytemper.densities.probe import probe_values
from pytemper.densities.scout import Scout
from pytemper.densities.search import DensitySearch
from pytemper.densities.sizes import (
    MOST_FITTED,
    climb_cost,
    most_components,
    most_draws,
    most_modes,
)
from pytemper.densities.threads import on_one_thread
from pytemper.densities.walkers import DensityWalkers, log_densities
from pytemper.kernels.density_proposals import Proposals
from pytemper.kernels.density_walkers import Draws, PointSums
from pytemper.kernels.purposes import Purpose
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.densities.options import Density

# Scouting, the search for modes, may take this many evaluations for each that tuning makes.
SCOUTING = 0.6
ROUNDS = 10  # of the search for modes, after the first
COOLEST_HOT = 4.0  # the least default for the hottest temperature
SEARCH_SPREAD = 16.0  # a search scales energies up until their spread is at least this
# A mixture whose jumps are accepted this often is left as it is.
GOOD_FIT = 0.75


class DensityLandscape(Landscape):
    """`modes` are the peaks that climbs have found, and `mixture` is those, refitted to draws."""

    def __init__(self, density: "Density", chain: Chain) -> None:
        self.density, self.chain, dim = density, chain, density.dim
        self.posterior = Posterior(density, chain.world)
        self.draws = Draws(most_draws(chain.draw_limit, density.traits.batch), dim)
        self.scouting = int(SCOUTING * chain.tuning) * density.adapts
        self.climb_budget = min(climb_cost(dim), max(self.scouting // 2, 50))
        self.spare = 0  # evaluations that the last round of scouting left for the next
        self.tuning = proposals.Tuning.initial()
        self.modes = self.mixture = Mixture.empty(dim)
        self._start = np.zeros((1, dim + 2))
        self._walkers: DensityWalkers | None = None
        if chain.saved:
            self._restore(chain.saved)
            self.probe = np.asarray(chain.saved.get("probe", []))
        else:
            self.probe = probe_values(density, self.posterior) if chain.first else np.zeros(0)
            self._explore()

    @property
    def evaluations(self) -> int:
        return self.posterior.evaluations

    @property
    def descent_cost(self) -> int:
        return math.ceil(self.climb_budget * (1 + self.density.traits.padding))

    @property
    def rows(self) -> Floats:
        """The latest walkers, or the start: coordinates, then the log prior and the energy."""
        return self._walkers.rows() if self._walkers else self._start

    def evaluate(self, points: Floats) -> Floats:
        """[(log prior, energy), point], through the journal: the job may stop after any batch."""
        posterior, journal = self.posterior, self.chain.journal
        try:
            return posterior.evaluate(points, journal.evaluate)
        finally:
            journal.found = posterior.save() | {"gain": posterior.kernel.gain}

    def log_density(self, points: Floats) -> Floats:
        prior, energy = self.evaluate(points)
        return prior - energy

    def _domain(self, box: Floats) -> Domain:
        periods = self.density.period_array
        # Many densities are undefined on a bound itself, so climbs stop just short of it.
        inset = 1e-12 * (box[1] - box[0]) + 4 * np.spacing(np.abs(box))
        walls = self.density.limits + [[1], [-1]] * inset
        walls = np.where(periods > 0, [[-math.inf], [math.inf]], walls)
        return Domain(self.log_density, walls, box, periods)

    # The first look

    @on_one_thread
    def _explore(self) -> None:
        density, rng = self.density, generator(self.chain.seed, Purpose.SCOUT)
        given = self.chain.initial_state
        given = density.sampled_start if given is None else given
        start = None if given is None else np.array([given])
        if start is not None:
            self._place(start, "log_prob is minus infinity at the start")
        box, hot = density.limits, None
        if density.sampled_prior:
            box = extent.box_of_prior(density.sampled_prior, start)
        elif not density.bounded:
            box, hot = extent.finite_box(
                density, self._start[0], self.posterior.prior, self.log_density
            )
        self.domain = self._domain(box)
        draw = density.draw_prior if density.sampled_prior else self.domain.random_points
        probes = draw(rng, int(np.clip(self.scouting // 50, 16, 256)))
        prior, energies = self.evaluate(probes)
        if start is None and np.isinf(energies).all():
            probes = draw(rng, max(self.scouting // 4, 64))
            prior, energies = self.evaluate(probes)
        if start is None:
            lowest = probes[[np.argmin(energies - prior)]]
            self._place(
                lowest, f"log_prob is minus infinity at {len(probes)} random points: give a start"
            )
        if self.chain.scale_free and density.bounded and not self.posterior.prior:
            energies = self._magnify(energies)
        self.hot: float = hot or max(extent.spread_of(energies), COOLEST_HOT)
        if density.adapts:
            scout = Scout(self.domain, self.modes, rng, self.scouting * 3 // 5, self.climb_budget)
            scout.consider(probes, prior - energies)
            scout.leads.append((self.rows[0, :-2], float(log_densities(self.rows[0]))))
            self._add_modes(scout)
            reach = math.sqrt(self.hot) * np.linalg.norm(self.modes.roots, axis=2)
            self._widen(np.vstack([self.modes.means - reach, self.modes.means + reach]))

    def _widen(self, points: Floats) -> None:
        """At its open ends, the box grows to hold what has been seen."""
        box = np.array([points.min(0), points.max(0)])
        box = np.array(
            [np.minimum(box[0], self.domain.box[0]), np.maximum(box[1], self.domain.box[1])]
        )
        self.domain = self._domain(np.clip(box, *self.density.limits))

    def _magnify(self, energies: Floats) -> Floats:
        """Climbs judge gains in units of 1, so a search scales a flat function up, exactly."""
        gain = self.posterior.kernel.gain = max(1, SEARCH_SPREAD / extent.spread_of(energies))
        self.posterior.best[0] *= gain
        self._start[0, -1] *= gain
        return energies * gain

    def _place(self, point: Floats, complaint: str) -> None:
        values = self.evaluate(point)
        self._start = np.append(point, values)[None]
        if values[1, 0] == math.inf:
            raise ValueError(complaint)

    # Tuning

    def _add_modes(self, scout: Scout) -> None:
        found = scout.search(most_components(self.density.dim))
        self.modes = (self.modes + found).heaviest(most_modes(self.density.dim))
        self.mixture = (self.mixture + found).heaviest(most_components(self.density.dim))
        self.spare = scout.budget

    def is_burn_in(self, heights: Floats, betas: Floats | float) -> Array:
        """Which log densities are so far below every mode that matters that they are burn-in."""
        weighty = self.modes.log_masses > self.modes.log_masses.max() - 10
        depth = (self.modes.heights[weighty].min() - heights) * betas
        return depth > self.density.dim + 8 * math.sqrt(self.density.dim) + 20

    @on_one_thread
    def adapt(self, sweep: int, anchors: Floats, scores: Floats, last: bool) -> None:
        """Learn from the scores and draws since the last time, and look for more modes."""
        dim, density = self.density.dim, self.density
        self.tuning = self.tuning.at(anchors).improved(scores, dim)
        draws = self.draws.table()
        draws = draws[~self.is_burn_in(draws[:, 2], 1), 3:]
        _, stepped, jumps, jumped = scores[np.argmin(np.abs(anchors - 1)), :4]
        # About how many independent draws these are worth.
        worth = min(jumped / 2 + stepped / (2 * dim), len(draws), MOST_FITTED)
        if jumped < GOOD_FIT * jumps + (not density.jumps) and worth > 2 and self.draws.beta == 1:
            most = most_components(self.density.dim) if density.jumps else 0
            draws = draws[:: -(-len(draws) // MOST_FITTED)]
            self.mixture = self.mixture.refitted(draws, worth, self.domain.periods, most)
        self.draws.clear()
        self._widen(self.rows[:, :-2])
        if density.jumps and not last:
            budget = self.scouting * 2 // 5 // ROUNDS + self.spare
            rng = generator(self.chain.seed, Purpose.SCOUT, 1, sweep)
            scout = Scout(self.domain, self.modes, rng, budget, self.climb_budget)
            # A probe takes several times as long as a compiled step.
            scout.probe(min(self.scouting // 3 // ROUNDS, 4096 if density.is_compiled else 2**22))
            scout.consider(self.rows[:, :-2], log_densities(self.rows))
            self._add_modes(scout)

    @on_one_thread
    def proposals(self, anchors: Floats, searching: bool) -> tuple[Proposals, Floats]:
        """The compiled proposals at these temperatures, and their guesses of log Z."""
        density = self.density
        if density.step:
            sizes = density.step * anchors**density.step_power
            return proposals.fixed_proposals(anchors, sizes, self.domain), np.zeros(len(anchors))
        tuning = self.tuning.at(anchors)
        return proposals.tuned_proposals(
            self.mixture, tuning, self.domain, density.jumps, searching
        )

    @on_one_thread
    def polished_mode(self, x: Floats, value: float) -> Mixture:
        """The mode above a point of this log density, to nearly all digits."""
        return climb(self.domain, x, value, self.climb_budget, self.modes, polish=True)

    def guess_log_z(self, temperatures: Floats, draws: int) -> Floats:
        """By importance sampling from a standard normal (Li, Protopopescu and Gorin, 2004)."""
        rng = generator(self.chain.seed, Purpose.QUICK_DRAWS)
        points = rng.normal(size=(draws, self.density.dim))
        log_normal = -(np.square(points).sum(1) + self.density.dim * LOG_2PI) / 2
        prior, energies = self.evaluate(points)
        if np.isinf(energies).all():
            raise ValueError("log_prob is minus infinity at all quick_draws standard normal draws")
        logs = [log_sum_exp(prior - energies / t - log_normal) for t in temperatures]
        return np.array(logs) - math.log(draws)

    # What the methods see

    @property
    def scales(self) -> Scales:
        return Scales(
            frozen=min(1.0, self.hot / 1000),
            cold=1.0,
            plain=1.0,
            reheat=self.hot,
            hot=self.hot,
            reheats=(1.0, 0.1, 0.01, 0.3, 0.03),
            stretch=1.8,  # jumps do most of the mixing, and each level costs evaluations
            pinned=1.0,
            most_rungs=3 * self.density.traits.typical_levels,
        )

    def ladder_length(self, t_min: float, t_max: float) -> float:
        """That of a normal density."""
        return math.sqrt(self.density.dim / 2) * math.log(t_max / t_min)

    def parts(self, request: Request, world: World) -> Parts:
        """New walkers start where the last ones stood."""
        copies = self.density.traits.replicas_in_batch(request.replicas * request.rungs)
        walkers = DensityWalkers(
            self.posterior, request.seed, copies * request.replicas, request.rungs, self.rows
        )
        move, search = DensityMove(self, walkers, request.searching), DensitySearch(self, walkers)
        self._walkers = walkers
        columns = [ColumnSums(walkers)] if self.posterior.likelihood.has_columns else []
        return Parts(walkers, move, [PointSums(walkers, move.bridges), *columns], search)

    def sweeping(self) -> AbstractContextManager[None]:
        self.posterior.likelihood.memo.forget_all_but(
            lambda: np.vstack([self.rows[:, :-2], self.draws.table()[:, 3:]])
        )
        return self.posterior.watching()

    def save(self) -> Tree:
        likelihood, modes = self.posterior.likelihood, self.modes.save()
        tree = self.posterior.save() | likelihood.save(self.draws.table()[:, 3:])
        if not self.density.coordinates.are_parameters:
            modes["parameters"] = likelihood.parameters(self.modes.means)
        if self.density.sampled_prior:
            tree["log_prior_integral"] = self.density.log_prior_integral
        return tree | {
            "spare": self.spare,
            "hot": self.hot,
            "gain": self.posterior.kernel.gain,
            "box": self.domain.box,
            "modes": modes,
            "mixture": self.mixture.save(),
            "tuning": dict(vars(self.tuning)),
            "draws": self.draws.table(),
            "draw_stride": self.draws.stride,
            "probe": self.probe,
        }

    def _restore(self, tree: Tree) -> None:
        dim, kernel = self.density.dim, self.posterior.kernel
        self.posterior.restore(tree)
        self.spare = stored.whole(tree, "spare", -(2**60))
        self.hot, kernel.gain = (float(stored.finite(tree, n, (), 1e-300)) for n in ("hot", "gain"))
        box, (low, high) = stored.finite(tree, "box", (2, dim)), self.density.limits
        if not ((low <= box[0]) & (box[0] < box[1]) & (box[1] <= high)).all():
            raise stored.invalid("box", "is empty or outside the bounds")
        self.domain = self._domain(box)
        stored.finite(tree, "best", (1 + dim,))  # a chain that has begun has a best point
        self.modes, self.mixture = (
            Mixture.restored(tree.get(name, {}), dim, range(self.density.adapts, most + 1))
            for name, most in (("modes", most_modes(dim)), ("mixture", most_components(dim)))
        )
        self.tuning = proposals.Tuning.restored(tree.get("tuning", {}))
        stride = stored.whole(tree, "draw_stride", 1, 2**46)
        if stride & (stride - 1):
            raise stored.invalid("draw_stride", "is not a power of two")
        draws = stored.finite(tree, "draws", (range(self.draws.limit + 1), 3 + dim))
        if not ((draws[:, :2] >= 0) & (draws[:, :2] <= 2**46)).all():
            raise stored.invalid("draws", "have impossible sweeps or replicas")
        self.draws.restore(draws, stride)
        self.posterior.likelihood.restore(draws[:, 3:], tree)
