"""A job: the one set of options behind the Python call, the job file and the command line."""

import secrets
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pytemper import checks
from pytemper.core.method import METHODS, Method, Plan, WholeRunMethod, check_fit
from pytemper.core.model import Capability, Model
from pytemper.core.move import Move
from pytemper.core.options import check_dataclass
from pytemper.methods import Evolution, ParallelTempering, Reheating
from pytemper.running.chains import width_of
from pytemper.running.recorded import Recorded, left_at_default

FEWEST_CHAINS, MOST_CHAINS = 4, 2**16
FEWEST_EFFECTIVE_DRAWS = 100


@dataclass(frozen=True, eq=False)
class Job:
    """The arguments of `run` or `solve`."""

    model: Model
    method: Method | None = None
    task: str = "run"
    sweeps: int | None = None
    evaluations: int | None = None
    seed: int | None = None
    time_limit: float | None = None
    target: float | None = None
    tune_sweeps: int | None = None
    measure_every: int | None = None
    checkpoint_every: float | None = None
    chains: int | None = None
    trace_points: int = 2048
    draw_limit: int = 100_000
    initial_state: Any = None
    moves: tuple[Move, ...] = ()
    ess: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise ValueError(f"model must be a model, such as Lattice(...), not {self.model!r}")
        if not isinstance(self.method, Method | None):
            raise ValueError(f"method must be a method, such as Annealing(), not {self.method!r}")
        for part in filter(None, (self.model, self.method)):
            check_dataclass(part)
        checks.apply(
            self,
            task=partial(checks.choice, known=("run", "solve")),
            sweeps=checks.whole,
            evaluations=checks.whole,
            draw_limit=partial(checks.whole, low=1024, high=2**30),
            seed=checks.seed,
            time_limit=checks.seconds,
            target=checks.real,
            tune_sweeps=partial(checks.whole, low=0),
            measure_every=checks.whole,
            checkpoint_every=checks.seconds,
            chains=partial(checks.whole, high=MOST_CHAINS),
            trace_points=partial(checks.whole, high=2**26),
            initial_state=lambda _, state: self.model.check_state(state),
            moves=self._check_moves,
            ess=partial(checks.real, low=FEWEST_EFFECTIVE_DRAWS, high=1e9),
        )
        if self.evaluations and not self.model.traits.default_evaluations:
            raise ValueError(f"a {self.model.kind} takes sweeps, not evaluations")
        if self.ess and not (self.model.traits.default_ess and self.task == "run"):
            raise ValueError("ess applies only to sampling a density")
        if self.evaluations and self.sweeps:
            raise ValueError("give either sweeps or evaluations, not both")
        if self.target is not None and self.task != "solve":
            raise ValueError('target applies only to task = "solve"')

    @property
    def timed(self) -> bool:
        """Whether time is the budget, so that spending it is finishing."""
        counted = self.sweeps or self.evaluations
        return self.task == "solve" and not counted and self.time_limit is not None

    def _check_moves(self, name: str, value: Any) -> tuple[Move, ...]:
        moves = tuple(checks.items(name, value))
        for move in moves:
            if not isinstance(move, Move):
                raise ValueError(f"each of {name} must be a move, not {move!r}")
            check_dataclass(move)
            move.check(self.model)
        return moves

    @property
    def defaults(self) -> set[str]:
        """The options that were left to their defaults, as an output records them."""
        names = left_at_default(self) | left_at_default(self.model, "model.")
        if self.method:
            names |= left_at_default(self.method, "method.")
        return names if self.sweeps or self.evaluations or self.timed else names | {"budget"}

    @property
    def _counts_sweeps(self) -> bool:
        """Whether it has an option that is stated in sweeps."""
        return bool(self.sweeps or self.measure_every or self.moves) or self.tune_sweeps is not None

    def _default_method(self, model: Model) -> Method:
        if self.task == "run":
            return (not self._counts_sweeps and model.default_method()) or ParallelTempering()
        if model.samples > 1:
            scales = model.landscape(None).scales
            return ParallelTempering(scales.cold / 2, scales.hot, levels=16, replicas=2)
        return Evolution() if Capability.EVOLVE in model.capabilities else Reheating()

    def _method(self, model: Model, recorded: Recorded) -> Method:
        if self.method is None and recorded.has("method"):
            options = dict(recorded.job["method"])
            method = METHODS[options.pop("kind")](**options)
        else:
            method = recorded.fill("method", self.method or self._default_method(model))
        method = method.with_defaults(model)
        check_fit(method, model)
        if isinstance(method, WholeRunMethod) and method.takes_sweeps:
            if self.measure_every or self.moves or self.tune_sweeps or self.task != "run":
                raise ValueError(
                    f"{method.kind} only samples, and takes no tune_sweeps, measure_every or moves"
                )
        elif isinstance(method, WholeRunMethod) and (self._counts_sweeps or self.task != "run"):
            raise ValueError(f"{method.kind} takes only evaluations or ess, and has no sweeps")
        if self.moves and method.chain_per_rank:  # no rank holds all of its walkers
            raise ValueError(f"{method.kind} takes no extra moves")
        if self.timed and not method.extendable:
            raise ValueError(f"{method.kind} needs sweeps, not just a time limit")
        return method

    def _budget(
        self, model: Model, method: Method, chains: int, recorded: Recorded
    ) -> tuple[int | None, int | None, int]:
        """The sweeps or the evaluations of the first round, and the most rounds."""
        if self.sweeps or self.evaluations:
            return self.sweeps, self.evaluations, 1
        then, traits = recorded.job, model.traits
        if "budget" in recorded.defaults and not self.timed:
            return (
                None if then["evaluations"] else then["sweeps"],
                then["evaluations"],
                then["rounds"],
            )
        rounds = method.most_rounds if self.task == "run" and not method.searches else 1
        if isinstance(method, WholeRunMethod):
            return None, None, rounds
        # A run that was given a budget before goes on from there, in the same unit.
        if traits.default_evaluations and (then.get("evaluations") or not then.get("sweeps")):
            return (
                None,
                max(chains * traits.default_evaluations, then.get("evaluations") or 0),
                rounds,
            )
        sweeps = (method.searches and traits.search_sweeps) or traits.default_sweeps
        return max(sweeps, then.get("sweeps") or 0), None, rounds

    def plan(self, recorded: Recorded, ranks: int) -> Plan:
        """Fill in the defaults: those that an output has `recorded`, or else today's.

        Temperatures may take a look at the whole model, and are left to `with_temperatures`.
        """
        model = recorded.fill("model", self.model).with_defaults()
        method, traits, left_out = self._method(model, recorded), model.traits, self.defaults

        def filled(name: str, default: int) -> int:
            if name not in left_out:
                return getattr(self, name)
            return recorded.job[name] if recorded.has(name) else default

        if isinstance(method, WholeRunMethod) and method.default_chains:
            chains = filled("chains", method.default_chains)
        elif model.independent_chains:
            chains = filled("chains", max(FEWEST_CHAINS, ranks))
        else:
            usual = ranks if self.timed and method.chain_per_rank else None
            chains = filled("chains", method.replica_count(self.chains or usual, traits.lanes))
        sweeps, evaluations, rounds = self._budget(model, method, chains, recorded)
        nominal = sweeps or traits.default_sweeps
        if evaluations and not isinstance(method, WholeRunMethod):
            nominal = _sweeps_within(evaluations, chains, width_of(model, method))
        tune_sweeps = filled("tune_sweeps", method.tuning_within(nominal, model))
        if tune_sweeps >= nominal * (0.6 if evaluations else 1) and not self.timed:
            budget = f"evaluations ({evaluations:,})" if evaluations else f"sweeps ({nominal:,})"
            raise ValueError(f"{budget} must exceed tune_sweeps ({tune_sweeps:,}) to measure")
        if evaluations and not (method.extendable or isinstance(method, WholeRunMethod)):
            # The rest is for scouting, and for the last quench.
            same = recorded.job.get("evaluations") == evaluations
            sweeps = nominal = recorded.job["sweeps"] if same else nominal * 4 // 5
        return Plan(
            model=model,
            method=method,
            seed=filled("seed", secrets.randbits(32)),
            sweeps=None if self.timed else sweeps,
            evaluations=None if self.timed else evaluations,
            rounds=rounds,
            ess=self.ess or recorded.job.get("ess", traits.default_ess),
            tune_sweeps=tune_sweeps,
            measure_every=filled("measure_every", method.measure_every(model, nominal)),
            chains=chains,
            trace_points=filled("trace_points", self.trace_points),
            draw_limit=filled("draw_limit", self.draw_limit),
            initial_state=self.initial_state,
            moves=self.moves,
        )


def with_temperatures(plan: Plan) -> Plan:
    """The plan with its method's temperatures, unless each chain finds those for itself."""
    if plan.model.independent_chains:
        return plan
    return replace(plan, method=plan.method.with_temperatures(plan.model.landscape(None).scales))


def _sweeps_within(evaluations: int, chains: int, width: int) -> int:
    fewest = chains * max(10 * width, 200)
    if evaluations < fewest:
        raise ValueError(f"evaluations must be at least {fewest:,} for {chains} chains")
    return evaluations // (chains * width)
