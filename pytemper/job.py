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
from pytemper.methods import Method, ParallelTempering, Reheating
from pytemper.methods.base import NEVER, Plan
from pytemper.models import Model
from pytemper.storage.tree import Tree

MOST_CHAINS = 2**16


@dataclass(frozen=True, eq=False)
class Job:
    """The arguments of `run` or `solve`."""

    model: Model
    method: Method | None = None
    task: str = "run"
    sweeps: int | None = None
    seed: int | None = None
    time_limit: float | None = None
    target: float | None = None
    tune_sweeps: int | None = None
    measure_every: int | None = None
    checkpoint_every: float = 60.0
    chains: int | None = None
    trace_points: int = 2048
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
        if self.target is not None and self.task != "solve":
            raise ValueError('target applies only to task = "solve"')

    @property
    def timed(self) -> bool:
        """Whether time is the budget, so that spending it is finishing."""
        return self.task == "solve" and self.sweeps is None and self.time_limit is not None

    def _default_method(self) -> Method:
        if self.task == "run":
            return ParallelTempering()
        if self.model.samples == 1:
            return Reheating()
        scales = self.model.scales
        return ParallelTempering(scales.glassy / 2, scales.hot, levels=16, replicas=2)

    def plan(self, recorded: dict[str, Any]) -> Plan:
        """Fill in the defaults. The seed and `tune_sweeps` default to what is `recorded`."""
        method = (self.method or self._default_method()).settled(self.model)
        if self.timed and not method.extendable:
            raise ValueError(f"{method.kind} needs sweeps, not just a time limit")
        sweeps = self.sweeps or self.model.default_sweeps
        filled = {"seed": secrets.randbits(32), "tune_sweeps": method.tune_sweeps(sweeps)}
        for name in filled:
            given = getattr(self, name)
            filled[name] = recorded.get(name, filled[name]) if given is None else given
        if filled["tune_sweeps"] >= (NEVER if self.timed else sweeps):
            raise ValueError(
                f"sweeps ({sweeps:,}) must exceed tune_sweeps ({filled['tune_sweeps']:,})"
            )
        return Plan(
            model=self.model,
            method=method,
            sweeps=None if self.timed else sweeps,
            measure_every=self.measure_every or method.measure_every(self.model, sweeps),
            chains=method.chains(self.chains),
            trace_points=self.trace_points,
            initial_state=self.initial_state,
            **filled,
        )


def describe(plan: Plan, task: str) -> tuple[dict[str, Any], Tree]:
    """A plan as JSON data, and the arrays that it names by digest."""
    arrays: Tree = {}

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = value
            digest = hashlib.sha256(np.ascontiguousarray(value)).hexdigest()
            return {"array": name, "shape": value.shape, "sha256": digest}
        if not dataclasses.is_dataclass(value):
            return value
        fields = {
            f.name: convert(f.name, getattr(value, f.name)) for f in dataclasses.fields(value)
        }
        return {"task": task, **fields} if value is plan else {"kind": value.kind, **fields}  # type: ignore[union-attr]

    return json.loads(json.dumps(convert("", plan))), arrays


def difference(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> str | None:
    """In words, the first way in which two described plans differ."""
    for key, was in old.items():
        now = new.get(key)
        if was == now:
            continue
        if any(isinstance(value, dict) and "sha256" in value for value in (was, now)):
            return f"its {prefix}{key} differs"
        if isinstance(was, dict) and isinstance(now, dict):
            return difference(was, now, f"{prefix}{key}.")
        return f"its {prefix}{key} is {json.dumps(was)}, not {json.dumps(now)}"
    return None
