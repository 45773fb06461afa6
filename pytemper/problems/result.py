"""The result of a model that is written in Python."""

from typing import Any, ClassVar

import numpy as np

from pytemper.problems.walkers import unpack
from pytemper.results import CostResult


class ProblemResult(CostResult):
    """The energy is the cost. If states are dicts, `final_states` has a field for each key."""

    kind: ClassVar[str] = "problem"

    @property
    def model_name(self) -> str:
        kind = self.job["model"]["kind"]
        return self._named("Python problem" if kind == "problem" else kind)

    @property
    def best_state(self) -> Any:
        """An array or a dict of arrays, as the start is."""
        return unpack(np.asarray(self._best_space["best_state"])[0])
