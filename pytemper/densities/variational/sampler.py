"""The course of a run: search for modes, then sample, judge and tune, round after round."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from pytemper.analysis.equilibration import Doubt
from pytemper.core.arrays import Floats
from pytemper.core.streams import generator
from pytemper.densities.variational import prior, tuning
from pytemper.densities.variational.chain import SWAP, Chain, Measurements
from pytemper.densities.variational.moves import Menu
from pytemper.densities.variational.progress import Progress, Round, Stage
from pytemper.densities.variational.ranks import Ranks
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.search.origin import Origin
from pytemper.densities.variational.search.stages import Search
from pytemper.densities.variational.settings import Settings
from pytemper.densities.variational.target import Target
from pytemper.densities.variational.verdict import Goal, Verdict
from pytemper.kernels.purposes import Purpose

FIRST_ROUND = 3  # steps
LEAST_GROWTH = 1.3  # from one round to the next, where the last was nearly long enough
MOST_SEARCHES = 5  # by each chain
REMEMBERED_ROUNDS = 5
T = TypeVar("T")


class Sampler:
    """A state machine. Its state is `progress`, and the lists that have an item for each of
    this rank's chains. A step changes only `searches` and `chains` before its last evaluation.
    """

    def __init__(self, targets: list[Target], settings: Settings, ranks: Ranks) -> None:
        self.targets, self.settings, self.ranks = targets, settings, ranks
        self.target = targets[0]  # for what the chains have in common
        self.progress = Progress(Findings.none(self.target.dim))
        self.searches: list[Search] = []
        self.chains: list[Chain] = []
        self.judged: list[Floats] = []  # the draws of the last verdict
        self.prior_sampler: Sampler | None = None

    def sampler_of_prior(self) -> "Sampler":
        priors = [target.prior_alone() for target in self.targets]
        return Sampler(priors, self.settings.for_prior(), self.ranks)

    def pending_points(self, place: int) -> Floats:
        """Those of one of my chains that the next verdict may take as draws."""
        dim, chains = self.target.dim, self.chains[place : place + 1]
        rows = [rows for chain in chains for rows in (chain.states, *chain.measured.draws.rows)]
        return np.vstack([np.zeros((0, dim)), *(each[:, :dim] for each in rows)])

    def needed_points(self, place: int) -> Floats:
        """Those, and the draws of the last verdict."""
        dim, judged = self.target.dim, self.judged[place : place + 1]
        draws = (each[..., :dim].reshape(-1, dim) for each in judged)
        return np.vstack([self.pending_points(place), *draws])

    # Where it stands

    @property
    def log_prior_integral(self) -> tuple[float, float] | None:
        """With its error; None if the prior is not proper."""
        if self.target.log_prior_integral is not None:
            return self.target.log_prior_integral, 0.0
        learned = self.progress.prior
        return (learned.log_integral, learned.error) if learned else None

    @property
    def goal(self) -> Goal:
        return self.settings.goal(self.log_prior_integral is not None)

    @property
    def doubts(self) -> list[Doubt]:
        verdict = self.progress.verdict
        return verdict.doubts(self.goal, self.target.posterior.names) if verdict else []

    @property
    def is_spent(self) -> bool:
        """Whether it has been judged, and no more rounds can follow or could help."""
        if self.progress.stage != Stage.JUDGED:
            return False
        verdict = self.progress.verdict
        if self._steps_left < 1 or not verdict or self.settings.evaluations:
            return self._steps_left < 1
        only_search_helps = verdict.needs_search and not verdict.sampling_doubts(self.goal)
        return only_search_helps and not self._can_search

    @property
    def _round(self) -> Round:
        assert self.progress.round is not None
        return self.progress.round

    @property
    def _left(self) -> int:
        return self.settings.budget - self.progress.evaluations

    @property
    def _steps_left(self) -> int:
        cost = self._round.kernel.cost(self.target, self._round.walkers)
        return self._left // (cost * self.settings.chains)

    @property
    def _repeats(self) -> int:
        return self.progress.findings.searches // self.settings.chains

    @property
    def _can_search(self) -> bool:
        has_room = self._left > 2 * self.progress.evaluations
        return has_room and self._repeats < MOST_SEARCHES and not self.settings.is_for_prior

    # Steps

    @np.errstate(all="ignore")
    def step(self) -> None:
        stages: dict[str, Callable[[], None]] = {
            Stage.BEGIN: self._begin,
            Stage.PRIOR: self._learn_prior,
            Stage.SEARCH: self._search,
            Stage.POOL: self._pool,
            Stage.PLACE: self._place,
            Stage.SAMPLE: self._sample,
            Stage.JUDGED: self._carry_on,
            Stage.TUNE: self._carry_on,
        }
        stages[self.progress.stage]()
        self.progress.steps += 1

    def _rng(self, chain: int = -1) -> np.random.Generator:
        """The stream of one chain, or else that which all share."""
        purpose = Purpose.PRIOR_ROUNDS if self.settings.is_for_prior else Purpose.DENSITY_ROUNDS
        return generator(self.settings.seed, purpose, chain + 1, self.progress.steps)

    def _each(self, work: Callable[[int, np.random.Generator], T]) -> list[T]:
        """Do `work` for the place of each of my chains, and count the evaluations of all."""
        before = [target.evaluations for target in self.targets]
        outcomes = self.ranks.together(
            lambda: [work(place, self._rng(chain)) for place, chain in enumerate(self.ranks.mine)]
        )
        spent = [t.evaluations - count for t, count in zip(self.targets, before, strict=True)]
        self.progress.evaluations += sum(self.ranks.gather(spent))
        return outcomes

    def _begin(self) -> None:
        if self.target.has_prior and self.target.draw_prior is None:
            self.prior_sampler, self.progress.stage = self.sampler_of_prior(), Stage.PRIOR
        else:
            self._begin_search()

    def _learn_prior(self) -> None:
        sampler = self.prior_sampler
        assert sampler is not None
        sampler.step()
        progress, verdict = sampler.progress, sampler.progress.verdict
        if progress.stage != Stage.JUDGED or verdict is None:
            return
        doubts = verdict.sampling_doubts(sampler.goal)
        log_z, error = verdict.evidence.log_z, verdict.log_z_error(sampler.goal)
        if doubts and not verdict.is_improper:
            # It may still be gaining mass, about as fast as it lately has.
            change = np.ptp([log_z, *(each.log_z for each in progress.earlier[-2:])])
            error = math.hypot(error, change * (2 if verdict.rise > 0 else 1))
            is_close = len(progress.earlier) > 1 and error < 2.5 * sampler.goal.tolerance
            if not (is_close or progress.rounds >= prior.MOST_ROUNDS or sampler.is_spent):
                return
        if error < prior.LARGEST_ERROR and not verdict.is_improper:
            self.progress.prior = prior.LearnedPrior(sampler._round.kernel.reference, log_z, error)
        self.prior_sampler = None
        self._begin_search()

    def _begin_search(self) -> None:
        effort = self.settings.effort(self.target, self._repeats, self._left)
        self.searches = [Search.begin(effort, self.target.dim) for _ in self.targets]
        self.progress.stage, self.progress.must_search = Stage.SEARCH, False

    def _search(self) -> None:
        def advance(place: int, rng: np.random.Generator) -> bool:
            if not (search := self.searches[place]).done:
                search.step(rng, Origin(self.targets[place], self.progress.prior))
            return search.done

        if all(self.ranks.gather(self._each(advance))):
            self.progress.stage = Stage.POOL

    def _pool(self) -> None:
        progress, findings = self.progress, self.progress.findings
        known = findings.weighty_masses
        findings.add(self.target.support, self.ranks.gather(self.searches))
        if not len(findings.points):
            tried = f"{progress.evaluations:,} random points"
            self.ranks.world.refuse(f"log_prob is minus infinity at {tried}: give a start")
        verdict = progress.verdict
        if verdict and verdict.annealed_excess <= 0 and findings.is_like(known):
            self.searches = []
            self._tune(verdict)  # Nothing new was found, so the walkers carry on.
            return
        kernel = tuning.first_kernel(self._rng(), self.target, findings)
        if progress.round is not None:
            old = progress.round.kernel.reference
            kernel.reference = kernel.reference.plus(old.flows, old.weights / 2)
        progress.round = Round(kernel, self.settings.walkers(self._left), FIRST_ROUND)
        progress.stage = Stage.PLACE

    def _place(self) -> None:
        def place_walkers(place: int, rng: np.random.Generator) -> Floats:
            old = self.chains[place].states[:, : self.target.dim] if self.chains else None
            starts = partial(tuning.starts, rng, self.targets[place], self.progress.findings)
            return starts(self.searches[place].annealing, old, self._round.walkers)

        starts = self._each(place_walkers)
        self.searches, self.progress.rounds, self.progress.barriers = [], 0, []
        self._begin_round(self._round, starts)

    def _begin_round(self, new: Round, starts: list[Floats]) -> None:
        progress, levels = self.progress, len(new.kernel.betas)
        progress.round, progress.stage = new, Stage.SAMPLE
        if progress.verdict:
            progress.earlier = [*progress.earlier, progress.verdict.evidence][-REMEMBERED_ROUNDS:]
        if self._steps_left < 2.5 * new.length:  # No longer round could follow: take the rest.
            new.length = self._left
        new.burn_in = math.ceil(min(new.length, self._steps_left - 1) / 8)
        limits = self.settings.trace_limits(self.target.dim, new.walkers, levels)
        self.chains = [
            Chain.begin(new.kernel, rows, Measurements.empty(new.walkers, levels, *limits))
            for rows in starts
        ]

    def _sample(self) -> None:
        progress, now, kernel = self.progress, self._round, self._round.kernel
        if self._steps_left >= 1:
            count = now.position >= now.burn_in
            if not progress.rounds and not count:
                # Let walkers spread from a peak before a jump judges it by its normal.
                kernel = replace(kernel, schedule=kernel.schedule[kernel.schedule != SWAP])
            self._each(lambda i, rng: self.chains[i].step(rng, self.targets[i], kernel, count))
            now.position += 1
        if now.position >= now.length or self._steps_left < 1:
            progress.stage = Stage.JUDGED
            if now.position > now.burn_in:
                self._judge()

    def _judge(self) -> None:
        progress, now = self.progress, self._round
        measured = self.ranks.gather([chain.measured for chain in self.chains])
        support, betas = self.target.support, now.kernel.betas
        past = progress.earlier, progress.verdict
        progress.verdict = Verdict.of(support, measured, betas, progress.findings, *past)
        self.judged = [np.array(chain.measured.draws.rows) for chain in self.chains]
        progress.judged_at = progress.steps + 1
        progress.measured_from = progress.judged_at - (now.position - now.burn_in)
        progress.rounds += 1

    def _carry_on(self) -> None:
        """After a verdict: lengthen the round, search again, or tune and begin another."""
        progress, now, verdict = self.progress, self._round, self.progress.verdict
        if not verdict or now.position <= now.burn_in or self._steps_left < now.position:
            # What is left of the budget is not worth the loss of what has been measured.
            now.length, progress.stage = now.position + self._left, Stage.SAMPLE
            if self._steps_left > 4 * FIRST_ROUND + now.position:
                now.length = now.position + FIRST_ROUND
            return
        shortfall = verdict.shortfall(self.goal)
        has_settled = progress.rounds > 1 and verdict.rise < 0.05 and shortfall < 10
        if self._can_search and (progress.must_search or (verdict.needs_search and has_settled)):
            self._begin_search()
        elif verdict.is_only_short(self.goal) and not self.settings.evaluations:
            now.length, progress.stage = math.ceil(1.15 * shortfall * now.position), Stage.SAMPLE
        else:
            self._tune(verdict)

    def _tune(self, verdict: Verdict) -> None:
        progress, target, old, rng = self.progress, self.target, self._round, self._rng()
        barrier = float(tuning.barriers(verdict.acceptance).sum())
        progress.barriers = [*progress.barriers, barrier][-REMEMBERED_ROUNDS:]
        gathered = self.ranks.gather([(c.menus, c.measured.draws.rows) for c in self.chains])
        menus = [Menu.pooled(same) for same in zip(*(each for each, _ in gathered), strict=True)]
        sample = tuning.training_sample(rng, np.concatenate([rows for _, rows in gathered], 1))
        kernel = tuning.next_kernel(rng, target, old.kernel, sample, menus, verdict, progress)

        growth = 2.0
        is_long_prior = self.settings.is_for_prior and old.position >= prior.LONGEST_ROUND
        if verdict.rise > 0.2 or is_long_prior:  # Refitting, not length, is what gains most.
            growth = 1
        elif not self.settings.evaluations and progress.rounds > 1:
            growth = float(np.clip(1.2 * verdict.shortfall(self.goal), LEAST_GROWTH, 2))
        walkers = max(self.settings.walkers(self._left), old.walkers)
        dearer = max(kernel.cost(target, walkers) / old.kernel.cost(target, old.walkers), 1)
        length = max(math.ceil(old.position * growth / math.sqrt(dearer)), FIRST_ROUND)
        places = np.ix_(
            old.kernel.betas.searchsorted(kernel.betas), np.arange(walkers) % old.walkers
        )
        starts = [np.concatenate(chain.ladder(old.walkers)[places]) for chain in self.chains]
        self._begin_round(Round(kernel, walkers, length), starts)
