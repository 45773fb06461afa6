"""One chain's knowledge of a density: its extent, its modes, and proposals that suit them."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from pytemper.kernels import compiled
from pytemper.models.base import Chain, Request, Scales, Space, Walkers
from pytemper.models.density import extent, moves, targets
from pytemper.models.density.climb import Ground, climb
from pytemper.models.density.mixture import LOG_2PI, Mixture, log_sum_exp
from pytemper.models.density.scout import Scout
from pytemper.models.density.targets import Floats
from pytemper.models.density.walkers import DensityWalkers
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.models.density.options import Density

P = ParamSpec("P")
T = TypeVar("T")
# Scouting may take this many evaluations for each one that the method makes while it tunes.
SCOUTING = 0.6
OUTINGS = 10
COOLEST_HOT, SEARCH_SPREAD = 4.0, 16.0
MOST_MODES = 128
MOST_FITTED = 4000  # draws
# A mixture whose jumps are accepted this often is left as it is.
GOOD_FIT = 0.75


@functools.cache
def _threads() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _on_one_thread(method: Callable[P, T]) -> Callable[P, T]:
    """The last bits of BLAS results depend on its threads, and those on the launcher."""

    @functools.wraps(method)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        with _threads().limit(limits=1, user_api="blas"):
            return method(*arguments, **options)

    return wrapped


class DensitySpace(Space):
    def __init__(self, density: "Density", chain: Chain) -> None:
        self.density, self.chain, dim = density, chain, density.dim
        likelihood = targets.shared_out(self._target(density.log_prob, "log_prob"), chain.world)
        self._journalled = compiled.Interpreted(
            functools.partial(chain.journal.evaluate, likelihood)
        )
        self._prior = density.log_prior and self._target(density.log_prior, "log_prior")
        arrays = (*density.limits, density.period_array)
        self.landscape = compiled.Landscape(likelihood, self._prior, *arrays, self._refuse)
        self.draws = compiled.Draws(max(chain.draw_limit, 4 * density.batch), dim)
        self.scouting = int(SCOUTING * chain.tuning) * density.adapts
        self.reserve = min(max(8 * dim * (dim + 3), 1500), max(self.scouting // 2, 50))
        self.most_components = int(np.clip(2**17 // (dim * dim), 2, compiled.most_components // 2))
        self.spare = 0  # what the last outing left for the next
        self.tuning = moves.Tuning.initial()
        self.modes = self.mixture = Mixture.empty(dim)
        self._start = np.zeros((1, dim + 2))
        self.latest: DensityWalkers | None = None
        if chain.saved:
            self._restore(chain.saved)
        else:
            self._explore()

    def _target(self, function: Any, role: str) -> Any:
        options = (role, self.density.names, self.density.vectorized)
        target = targets.compiled_target(function)
        return target or compiled.Interpreted(targets.UserFunction(function, *options).call)

    def _refuse(self, point: Floats, value: float) -> None:
        role = "log_prob"
        if self._prior and not self._prior(point[None])[0] < math.inf:
            role = "log_prior"
        raise ValueError(
            f"{role} returned {value} at {targets.name_point(self.density.names, point)}"
        )

    @property
    def spent(self) -> int:  # type: ignore[override]
        return self.landscape.evaluations

    @property
    def points(self) -> Floats:
        """The latest walkers, or the start: coordinates, then the log prior and the energy."""
        return self.latest.get() if self.latest else self._start

    def evaluate(self, points: Floats) -> Floats:
        """[(log prior, energy), point], in batches that a user's function has memory for.

        The job may stop after any batch, and so those of a plain function are short.
        """
        density, landscape = self.density, self.landscape
        quick = density.vectorized or density.is_compiled
        size = max(density.batch, 256) if quick else 16 * self.chain.world.size
        plain, landscape.likelihood = landscape.likelihood, self._journalled
        try:
            parts = [landscape(points[i : i + size]) for i in range(0, len(points), size)]
        finally:
            landscape.likelihood = plain
            best = {"best": np.array(landscape.best), "gain": landscape.gain}
            self.chain.journal.found = best | {"evaluations": self.spent}
        return np.concatenate(parts, 1)

    def height(self, points: Floats) -> Floats:
        prior, energy = self.evaluate(points)
        return prior - energy

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.chain.seed, *purpose])

    def _ground(self, box: Floats) -> Ground:
        periods = self.density.period_array
        # Many densities are undefined on a bound itself, so climbs stop just short of it.
        inset = 1e-12 * (box[1] - box[0]) + 4 * np.spacing(np.abs(box))
        walls = self.density.limits + [[1], [-1]] * inset
        walls = np.where(periods > 0, [[-math.inf], [math.inf]], walls)
        return Ground(self.height, walls, box, periods)

    # The first look

    @_on_one_thread
    def _explore(self) -> None:
        density, rng = self.density, self._rng(0)
        given = density.start if self.chain.initial_state is None else self.chain.initial_state
        start = None if given is None else np.array([given])
        if start is not None:
            self._place(start, "log_prob is minus infinity at the start")
        box, hot = density.limits, None
        if not density.bounded:
            box, hot = extent.around(density, self._start[0], self._prior, self.height)
        self.ground = self._ground(box)
        probes = self.ground.random_points(rng, int(np.clip(self.scouting // 50, 16, 256)))
        prior, energies = self.evaluate(probes)
        if start is None and np.isinf(energies).all():
            probes = self.ground.random_points(rng, max(self.scouting // 4, 64))
            prior, energies = self.evaluate(probes)
        if start is None:
            lowest = probes[[np.argmin(energies - prior)]]
            self._place(
                lowest, f"log_prob is minus infinity at {len(probes)} random points: give a start"
            )
        if self.chain.scale_free and density.bounded and not self._prior:
            energies = self._magnify(energies)
        self.hot: float = hot or max(extent.spread_of(energies), COOLEST_HOT)
        if density.adapts:
            scout = Scout(self.ground, self.modes, rng, self.scouting * 3 // 5, self.reserve)
            scout.consider(probes, prior - energies)
            scout.leads.append((self.points[0, :-2], self.points[0, -2] - self.points[0, -1]))
            self._add_modes(scout)
            reach = math.sqrt(self.hot) * np.linalg.norm(self.modes.roots, axis=2)
            self._widen(np.vstack([self.modes.means - reach, self.modes.means + reach]))

    def _widen(self, points: Floats) -> None:
        """At its open ends, the box grows to hold what has been seen."""
        box = np.array([points.min(0), points.max(0)])
        box = np.array(
            [np.minimum(box[0], self.ground.box[0]), np.maximum(box[1], self.ground.box[1])]
        )
        self.ground = self._ground(np.clip(box, *self.density.limits))

    def _magnify(self, energies: Floats) -> Floats:
        """Climbs judge gains in units of 1, so a search scales a flat function up, exactly."""
        gain = self.landscape.gain = max(1, SEARCH_SPREAD / extent.spread_of(energies))
        self.landscape.best[0] *= gain
        self._start[0, -1] *= gain
        return energies * gain

    def _place(self, point: Floats, complaint: str) -> None:
        values = self.evaluate(point)
        self._start = np.append(point, values)[None]
        if values[1, 0] == math.inf:
            raise ValueError(complaint)

    # Tuning

    def _add_modes(self, scout: Scout) -> None:
        found = scout.search(self.most_components)
        self.modes = (self.modes + found).heaviest(
            max(MOST_MODES // self.density.dim, self.most_components)
        )
        self.mixture = (self.mixture + found).heaviest(self.most_components)
        self.spare = scout.budget

    def strays(self, heights: Floats, betas: Floats | float) -> Any:
        """Which log densities are so far below every mode that matters that they are burn-in."""
        weighty = self.modes.log_masses > self.modes.log_masses.max() - 10
        depth = (self.modes.heights[weighty].min() - heights) * betas
        return depth > self.density.dim + 8 * math.sqrt(self.density.dim) + 20

    @_on_one_thread
    def adapt(self, sweep: int, anchors: Floats, scores: Floats, last: bool) -> None:
        """Learn from the scores and draws since the last time, and look for more modes."""
        dim, density = self.density.dim, self.density
        self.tuning = self.tuning.at(anchors).improved(scores, dim)
        draws = np.asarray(self.draws.rows)[: self.draws.count]
        draws = draws[~self.strays(draws[:, 2], 1), 3:]
        _, stepped, jumps, jumped = scores[np.argmin(np.abs(anchors - 1)), :4]
        worth = min(jumped / 2 + stepped / (2 * dim), len(draws), MOST_FITTED)
        if jumped < GOOD_FIT * jumps + (not density.jumps) and worth > 2 and self.draws.beta == 1:
            most = self.most_components if density.jumps else 0
            draws = draws[:: -(-len(draws) // MOST_FITTED)]
            self.mixture = self.mixture.refitted(draws, worth, self.ground.periods, most)
        self.draws.count, self.draws.stride = 0, 1
        self._widen(self.points[:, :-2])
        if density.jumps and not last:
            budget = self.scouting * 2 // 5 // OUTINGS + self.spare
            scout = Scout(self.ground, self.modes, self._rng(1, sweep), budget, self.reserve)
            # A probe takes several times as long as a compiled step.
            scout.probe(min(self.scouting // 3 // OUTINGS, 4096 if density.is_compiled else 2**22))
            scout.consider(self.points[:, :-2], self.points[:, -2] - self.points[:, -1])
            self._add_modes(scout)

    @_on_one_thread
    def proposals(self, anchors: Floats, searching: bool) -> tuple[Any, Floats]:
        """The compiled proposals at these temperatures, and their guesses of log Z."""
        density = self.density
        if density.step:
            sizes = density.step * anchors**density.step_power
            return moves.fixed_proposals(anchors, sizes, self.ground), np.zeros(len(anchors))
        tuning = self.tuning.at(anchors)
        return moves.tuned_proposals(self.mixture, tuning, self.ground, density.jumps, searching)

    @_on_one_thread
    def summit(self, x: Floats, value: float) -> Mixture:
        """The polished mode above a point."""
        return climb(self.ground, x, value, self.reserve, self.modes, polish=True)

    def guess_log_z(self, temperatures: Floats, draws: int) -> Floats:
        """By importance sampling from a standard normal (Li, Protopopescu and Gorin, 2004)."""
        points = self._rng(2).normal(size=(draws, self.density.dim))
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
            most_rungs=3 * self.density.typical_levels,
        )

    def ladder_length(self, t_min: float, t_max: float) -> float:
        """That of a normal density."""
        return math.sqrt(self.density.dim / 2) * math.log(t_max / t_min)

    def walkers(self, request: Request, world: World) -> Walkers:
        return DensityWalkers(self, request)

    def save(self) -> Tree:
        return {
            "evaluations": self.spent,
            "spare": self.spare,
            "hot": self.hot,
            "gain": self.landscape.gain,
            "box": self.ground.box,
            "best": np.array(self.landscape.best),
            "modes": self.modes.save(),
            "mixture": self.mixture.save(),
            "tuning": dict(vars(self.tuning)),
            "draws": np.asarray(self.draws.rows)[: self.draws.count],
            "draw_stride": self.draws.stride,
        }

    def _restore(self, tree: Tree) -> None:
        self.landscape.evaluations, self.spare = tree["evaluations"], tree["spare"]
        self.hot, self.landscape.gain = tree["hot"], tree["gain"]
        self.ground = self._ground(np.array(tree["box"]))
        np.asarray(self.landscape.best)[:] = tree["best"]
        self.modes, self.mixture = map(Mixture.restored, (tree["modes"], tree["mixture"]))
        self.tuning = moves.Tuning.restored(tree["tuning"])
        self.draws.count, self.draws.stride = tree["draws"].shape[0], tree["draw_stride"]
        np.asarray(self.draws.rows)[: self.draws.count] = tree["draws"]

    def recognise(self, points: Floats) -> None:
        """Refuse a function that does not give stored points their stored values."""
        best = np.asarray(self.landscape.best)
        before = self.spent, best.copy()
        found = self.landscape(np.vstack([points[:, :-2], best[1:]]))
        now = np.append(found[:, :-1].T, found[1, -1] - found[0, -1])
        self.landscape.evaluations, best[:] = before
        stored = np.append(points[:, -2:], best[0])
        differ = np.flatnonzero(~np.isclose(now, stored, rtol=1e-9, atol=1e-9))
        if differ.size:
            point = np.vstack([points[:, :-2], best[1:]])[differ[0] // 2]
            raise ValueError(
                "the output holds a different job: its function gave another value at "
                + targets.name_point(self.density.names, point)
            )
