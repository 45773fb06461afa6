"""What an output remembers of a job, so that a change of defaults never makes it another job."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pytemper.core.description import Description, completed
from pytemper.core.options import Options
from pytemper.storage.tree import Tree

T = TypeVar("T", bound=Options)
# A job that leaves these out takes them from its output, even if they were given at first.
ALWAYS_REUSED = frozenset({"seed", "tune_sweeps", "chains"})


def left_at_default(options: Any, prefix: str = "") -> set[str]:
    """The names of a dataclass's fields that have their default values."""
    values = ((f, getattr(options, f.name)) for f in dataclasses.fields(options))
    return {prefix + f.name for f, v in values if type(v) is type(f.default) and v == f.default}


def _names(job: Description) -> set[str]:
    return {*job, *(f"{part}.{name}" for part in ("model", "method") for name in job[part])}


@dataclass(frozen=True)
class Recorded:
    """A stored run's job, and which of its options were defaults, such as "method.t_min"."""

    job: Description = field(default_factory=dict)
    defaults: frozenset[str] = frozenset()

    @classmethod
    def of(cls, heading: Tree) -> "Recorded":
        stored = json.loads(heading["job"])
        job = completed(stored)
        added_since = _names(job) - _names(stored)  # nobody can have given these
        return cls(job, frozenset(json.loads(heading["defaults"])) | added_since)

    def has(self, name: str) -> bool:
        """Whether it gives the value of a job's own option that is left out now."""
        return name in self.job and name in self.defaults | ALWAYS_REUSED

    def fill(self, part: str, options: T) -> T:
        """The job's model or method, with the recorded value of all that is and was a default."""
        then = self.job.get(part, {})
        if then.get("kind") != options.kind:
            return options
        names = (name for name in left_at_default(options) if f"{part}.{name}" in self.defaults)
        changes = {name: then[name] for name in names if then[name] != getattr(options, name)}
        return dataclasses.replace(options, **changes) if changes else options
