"""The result of a graph."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.models import Graph
from pytemper.models.graph_file import GraphFile
from pytemper.models.spins import decode
from pytemper.results.lattice import LatticeResult


class GraphResult(LatticeResult):
    @cached_property
    def model(self) -> Any:
        """Rebuilt from the job."""
        options = self._model_options()
        return (GraphFile if "labels" in options else Graph)(**options)

    @property
    def elite_states(self) -> NDArray[np.int8]:
        """[walker, node]: the good, distinct states that `solve` was last working on."""
        return decode(self._part("walkers"), "elite", self._shape).reshape(-1, *self._shape)

    @property
    def _shape(self) -> list[int]:
        return self.job["model"]["field"]["shape"]

    @property
    def model_name(self) -> str:
        return f"graph of {self._shape[0]:,} nodes and {self.job['model']['i']['shape'][0]:,} edges"
