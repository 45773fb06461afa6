"""The result of a tour."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper.results import CostResult
from pytemper.tours.options import Tour


class TourResult(CostResult):
    """The energy is the length of the whole tour."""

    kind: ClassVar[str] = "tour"

    @cached_property
    def model(self) -> Tour:
        """Rebuilt from the job."""
        return Tour(**self._model_options())

    @property
    def model_name(self) -> str:
        return self._named(f"tour of {self.job['model']['labels']['shape'][0]:,} cities")

    @property
    def best_state(self) -> NDArray[np.int64]:
        """The order of the cities, from city 0 towards the lower of its neighbours."""
        order = np.array(self._best_space["best_state"], np.int64)
        rest = np.roll(order, -order.argmin())[1:]
        return np.append(0, rest[::-1] if rest.size and rest[-1] < rest[0] else rest)

    @property
    def best_labels(self) -> NDArray[np.int64]:
        """`best_state` in the cities' own labels."""
        return np.asarray(self._tree["inputs"]["labels"])[self.best_state]
