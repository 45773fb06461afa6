"""The sampler as the driver sees it: its ranks, its stops and its checkpoints."""

import copy
import time
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pytemper.analysis.chains import USUAL_ESS
from pytemper.core import stored
from pytemper.core.journal import Journal, OutOfTime
from pytemper.core.method import Plan
from pytemper.core.run import Run
from pytemper.densities.posterior import Posterior
from pytemper.densities.probe import probe_values
from pytemper.densities.threads import on_one_thread
from pytemper.densities.variational import checkpoint
from pytemper.densities.variational.progress import Stage
from pytemper.densities.variational.ranks import Ranks
from pytemper.densities.variational.sampler import Sampler
from pytemper.densities.variational.settings import FEWEST_EVALUATIONS, Settings
from pytemper.densities.variational.target import Target
from pytemper.parallel.world import World
from pytemper.storage.tree import Branches, Tree

if TYPE_CHECKING:
    from pytemper.densities.options import Density

# A function that takes this many seconds a point is evaluated through a journal, so that a job can
# stop within a step. Results are the same either way.
SLOW = 3e-4
LARGEST_TEAM = 16


class VariationalRun(Run):
    def __init__(self, plan: Plan, world: World) -> None:
        super().__init__(plan, world)
        self.density = cast("Density", plan.model)
        costly = not (self.density.vectorized or self.density.is_compiled)
        ess = plan.ess or USUAL_ESS
        self.settings = Settings(
            plan.seed, plan.chains, ess, plan.evaluations, plan.draw_limit, costly
        )
        if self.settings.budget < (fewest := FEWEST_EVALUATIONS * plan.chains):
            raise ValueError(f"evaluations must be at least {fewest:,} for {plan.chains} chains")
        self._teams = min(world.size, plan.chains)
        shares_out = not (self.density.vectorized or isinstance(self.density.log_prob, str))
        self._team_size = min(world.size // self._teams, LARGEST_TEAM if shares_out else 1)
        self._is_slow = True  # until it has been timed

    @property
    def layout(self) -> dict[str, Any]:
        ranks = {"ranks_used": self.useful_ranks(), "ranks_per_chain": self._team_size}
        return {"layout": "independent chains", **ranks}

    def useful_ranks(self) -> int:
        return self._teams * self._team_size

    def _draws_memory(self) -> int:
        """Of all chains' draws and log weights."""
        dim, walkers = self.density.dim, self.settings.walkers(self.settings.budget)
        draws, weights = self.settings.trace_limits(dim, walkers, 1)
        columns = self.density.columns_memory(walkers * draws) // 4  # they are not copied as often
        return self.plan.chains * (8 * walkers * (draws * (dim + 2) + 2 * weights) + columns)

    def memory(self) -> int:
        """Every rank judges all the draws, in a few copies, and holds peaks and flows."""
        return 6 * self._draws_memory() + 8 * 200 * self.density.dim**2 + 2**26

    def result_memory(self) -> int:
        return 2 * self._draws_memory()

    @on_one_thread
    def start(self, saved: Tree | None) -> None:
        ranks = Ranks(self.world, self.plan.chains, self._team_size)
        saved = saved if saved and "sweep" in saved else None
        own: list[Tree] = [saved["chains"][str(chain)] if saved else {} for chain in ranks.mine]

        def is_overdue() -> bool:
            return ranks.team.anywhere(self.overdue())

        self.journals = [Journal(is_overdue, tree.get("journal")) for tree in own]
        self.posteriors = [Posterior(self.density, ranks.team) for _ in ranks.mine]
        starts = self.plan.initial_state
        starts = [self.density.sampled_start] if starts is None else starts
        targets = [
            Target.of(self.density, posterior, starts[chain % len(starts)], self.settings.costly)
            for chain, posterior in zip(ranks.mine, self.posteriors, strict=True)
        ]
        self.sampler, self.probe = Sampler(targets, self.settings, ranks), np.zeros(0)
        if saved:
            self.sweep = stored.whole(saved, "sweep")
            self.probe = np.asarray(own[0].get("space", {}).get("probe", []))
            ranks.together(lambda: checkpoint.restore(self.sampler, self.posteriors, saved, own))
        else:
            ranks.together(self._check_functions)
            counts = ranks.gather([posterior.evaluations for posterior in self.posteriors])
            self.sampler.progress.evaluations = sum(counts)

    def _check_functions(self) -> None:
        if self.sampler.ranks.mine[0] == 0:
            self.probe = probe_values(self.density, self.posteriors[0])
        for target in self.sampler.targets:
            if target.start is not None and target.log_density(target.start[None])[0] == -np.inf:
                raise ValueError("log_prob is minus infinity at the start")

    @on_one_thread
    def advance(self, stop: int) -> bool:
        """Each change of stage is an event, since the next step may take far longer."""
        stage = self.sampler.progress.stage
        while self.sweep < stop and self.sampler.progress.stage == stage and not self.done:
            if not self._step():
                break
            self.sweep += 1
        return self.sampler.progress.stage != stage

    def _step(self) -> bool:
        """False if the job must stop. The step is then undone, but for the journals' values."""
        sampler, began = self.sampler, time.perf_counter()
        counts = [posterior.evaluations for posterior in self.posteriors]
        nan_counts = [posterior.nan_count for posterior in self.posteriors]
        before = copy.deepcopy((sampler.searches, sampler.chains)) if self._is_slow else ([], [])
        for target, journal in zip(sampler.targets, self.journals, strict=True):
            target.cache = journal.evaluate if self._is_slow else None
        try:
            sampler.step()
        except OutOfTime:
            sampler.searches, sampler.chains = before
            for posterior, count, nans in zip(self.posteriors, counts, nan_counts, strict=True):
                posterior.kernel.evaluations, posterior.kernel.nan_count = count, nans
            return False
        for journal in self.journals:
            journal.clear()
        for place, posterior in enumerate(self.posteriors):
            posterior.likelihood.memo.forget_all_but(partial(sampler.needed_points, place))
        spent = sum(posterior.evaluations for posterior in self.posteriors) - sum(counts)
        is_slow = time.perf_counter() - began > SLOW * spent if spent else self._is_slow
        self._is_slow = self.world.anywhere(is_slow)
        return True

    @property
    def cost(self) -> int:
        return list(Stage).index(Stage(self.sampler.progress.stage))

    @property
    def tuning(self) -> bool:
        return self.sampler.progress.stage not in (Stage.SAMPLE, Stage.JUDGED)

    @property
    def done(self) -> bool:
        if self.plan.evaluations:
            return self.sampler.is_spent
        return self.sampler.progress.stage == Stage.JUDGED

    @property
    def at_cap(self) -> bool:
        return bool(self.plan.evaluations) or self.sampler.is_spent

    def next_round(self) -> None:
        self.sampler.progress.stage = Stage.TUNE

    def tune_again(self) -> None:
        """Every round tunes, but a small budget may also have cut the search short."""
        self.sampler.progress.must_search = True

    def save(self) -> Tree:
        tree, own = checkpoint.save(self.sampler, self.posteriors)
        for chain, journal in zip(own, self.journals, strict=True):
            chain |= {"sweep": self.sweep, "journal": journal.save()}
        if self.probe.size:
            own[0]["space"]["probe"] = self.probe
        ranks = self.sampler.ranks
        named = zip(map(str, ranks.mine), own, strict=True) if ranks.team.rank == 0 else ()
        chains = dict(named) if self.world.size == 1 else Branches(named)
        return tree | {"sweep": self.sweep, "chains": chains}
