"""The result of a user's problem."""

from typing import Any

import numpy as np

from pytemper.models.problem import unpack
from pytemper.results.chains import CostResult


class ProblemResult(CostResult):
    """The energy is the cost. If states are dicts, `final_states` has a field for each key."""

    @property
    def model_name(self) -> str:
        return self._named("Python problem")

    @property
    def best_state(self) -> Any:
        """An array or a dict of arrays, as the start is."""
        return unpack(np.asarray(self._best_space["best_state"])[0])
