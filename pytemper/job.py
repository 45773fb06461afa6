"""A job: the one set of options behind the Python call, the job file and the command line."""

import dataclasses
import hashlib
import json
import secrets
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pytemper import checks
from pytemper.methods import Evolution, Method, ParallelTempering, Reheating
from pytemper.methods.base import Plan
from pytemper.methods.chains import width_of
from pytemper.models.base import IndependentModel, Model, Space
from pytemper.models.density.targets import is_function
from pytemper.storage.tree import Tree

FEWEST_CHAINS, MOST_CHAINS = 4, 2**16
FUNCTION = "function"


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

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise ValueError(f"model must be a model, such as Lattice(...), not {self.model!r}")
        if not isinstance(self.method, Method | None):
            raise ValueError(f"method must be a method, such as Annealing(), not {self.method!r}")
        checks.settle(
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
        )
        if self.evaluations and not isinstance(self.model, IndependentModel):
            raise ValueError(f"a {self.model.kind} takes sweeps, not evaluations")
        if self.evaluations and self.sweeps:
            raise ValueError("give either sweeps or evaluations, not both")
        if self.target is not None and self.task != "solve":
            raise ValueError('target applies only to task = "solve"')

    @property
    def timed(self) -> bool:
        """Whether time is the budget, so that spending it is finishing."""
        counted = self.sweeps or self.evaluations
        return self.task == "solve" and not counted and self.time_limit is not None

    def _settled_method(self) -> Method:
        model, method = self.model, self.method
        if method is None and self.task == "run":
            method = ParallelTempering()
        elif method is None and isinstance(model, Space) and model.samples > 1:
            scales = model.scales
            method = ParallelTempering(scales.cold / 2, scales.hot, levels=16, replicas=2)
        method = (method or (Evolution() if model.lanes > 1 else Reheating())).settled(model)
        if self.timed and not method.extendable:
            raise ValueError(f"{method.kind} needs sweeps, not just a time limit")
        return method.ranged(model.scales) if isinstance(model, Space) else method

    def plan(self, recorded: dict[str, Any], ranks: int) -> Plan:
        """Fill in the defaults. The seed, `tune_sweeps` and chains default to those `recorded`."""
        model, method = self.model, self._settled_method()

        def filled(name: str, default: int) -> int:
            given = getattr(self, name)
            return recorded.get(name, default) if given is None else given

        sweeps, evaluations = self.sweeps, self.evaluations
        if isinstance(model, IndependentModel):
            chains = filled("chains", max(FEWEST_CHAINS, ranks))
            if not sweeps:
                evaluations = evaluations or chains * model.default_evaluations
                sweeps = _sweeps_within(evaluations, chains, width_of(model, method))
        else:
            chains, sweeps = method.chains(self.chains, model.lanes), sweeps or model.default_sweeps
            if self.timed and isinstance(method, Evolution):
                chains = filled("chains", ranks)
        tune_sweeps = max(method.tune_sweeps(sweeps), sweeps // 5 if model.adapts else 0)
        tune_sweeps = filled("tune_sweeps", tune_sweeps)
        if tune_sweeps >= sweeps * (0.6 if evaluations else 1) and not self.timed:
            budget = f"evaluations ({evaluations:,})" if evaluations else f"sweeps ({sweeps:,})"
            raise ValueError(f"{budget} must exceed tune_sweeps ({tune_sweeps:,}) to measure")
        if evaluations and not method.extendable:
            sweeps = sweeps * 4 // 5  # the rest is for scouting, and for the last quench
        open_ended = self.timed or (evaluations and method.extendable)
        return Plan(
            model=model,
            method=method,
            seed=filled("seed", secrets.randbits(32)),
            sweeps=None if open_ended else sweeps,
            evaluations=None if self.timed else evaluations,
            tune_sweeps=tune_sweeps,
            measure_every=self.measure_every or method.measure_every(model, sweeps),
            chains=chains,
            trace_points=self.trace_points,
            draw_limit=self.draw_limit,
            initial_state=self.initial_state,
        )


def _sweeps_within(evaluations: int, chains: int, width: int) -> int:
    fewest = chains * max(10 * width, 200)
    if evaluations < fewest:
        raise ValueError(f"evaluations must be at least {fewest:,} for {chains} chains")
    return evaluations // (chains * width)


def describe(plan: Plan, task: str) -> tuple[dict[str, Any], Tree]:
    """A plan as JSON data, and the arrays that it names by digest."""
    arrays: Tree = {}

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = value
            digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
            return {"array": name, "shape": value.shape, "sha256": digest}
        if isinstance(value, Model | Method):
            return {"kind": value.kind, **fields(value)}
        # A function is known by its values, which the model checks when it resumes.
        return FUNCTION if is_function(value) else value

    def fields(options: Any) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(options))
        return {name: convert(name, getattr(options, name)) for name in names}

    return json.loads(json.dumps({"task": task, **fields(plan)})), arrays


def difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str | None:
    """In words, the first way in which two described plans differ."""
    for key in old | new:
        was, now = old.get(key), new.get(key)
        if was == now:
            continue
        if any(isinstance(value, dict) and "sha256" in value for value in (was, now)):
            return f"its {prefix}{key} differs"
        if isinstance(was, dict) and isinstance(now, dict):
            return difference(was, now, f"{prefix}{key}.")
        return f"its {prefix}{key} is {json.dumps(was)}, not {json.dumps(now)}"
    return None
