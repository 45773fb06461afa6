"""A plan as JSON data, which is how an output records its job and how two jobs are compared."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.method import METHODS, Plan
from pytemper.core.model import MODELS
from pytemper.core.move import MOVES
from pytemper.core.options import Options, former_value, recorded_value
from pytemper.storage.tree import Tree

# Raise this whenever a job and its seed come to give other numbers, in the run or in its analysis.
REVISION = 2
FUNCTION = "function"
BUDGET = ("sweeps", "evaluations", "rounds", "ess")  # what extending a run may change
Description = dict[str, Any]


def describe(plan: Plan, task: str) -> tuple[Description, Tree]:
    """A plan as JSON data, and the arrays that it names by digest."""
    arrays: Tree = {}

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name += "_" * sum(key.rstrip("_") == name for key in arrays)
            arrays[name] = value
            digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
            return {"array": name, "shape": value.shape, "sha256": digest}
        if isinstance(value, Options):
            return {"kind": value.kind, **fields(value)}
        if isinstance(value, list | tuple):
            return [convert(name, item) for item in value]
        if isinstance(value, dict):
            return {key: convert(name, item) for key, item in value.items()}
        value = value.item() if isinstance(value, np.generic) else value
        # Code is known by its values, which the model checks when it resumes.
        return value if isinstance(value, str | int | float | None) else FUNCTION

    def fields(options: Any) -> Description:
        declared = dataclasses.fields(options)
        return {f.name: convert(f.name, recorded_value(options, f)) for f in declared}

    return json.loads(json.dumps({"task": task, **fields(plan)})), arrays


def completed(job: Description) -> Description:
    """A recorded job, with the options that have been added since at what their absence meant."""

    def complete(recorded: Description, options: Any) -> Description:
        fields = dataclasses.fields(options) if options else ()
        missing = {f.name: former_value(f) for f in fields if f.name not in recorded}
        known = {name: value for name, value in missing.items() if value is not dataclasses.MISSING}
        return recorded | json.loads(json.dumps(known))

    job = complete(job, Plan)
    return job | {
        "model": complete(job["model"], MODELS.get(job["model"]["kind"])),
        "method": complete(job["method"], METHODS.get(job["method"]["kind"])),
        "moves": [complete(move, MOVES.get(move["kind"])) for move in job["moves"]],
    }


def difference(old: Description, new: Description, prefix: str = "") -> str | None:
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


def same_probe(old: Floats, new: Floats) -> bool:
    """Whether the user's code gave the same values at the same fixed states."""
    return old.shape == new.shape and np.allclose(old, new, 1e-9, 0, equal_nan=True)
