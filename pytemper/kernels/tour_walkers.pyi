from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Walkers

__pyx_capi__: dict[str, object]
metrics: dict[str, int]

@final
class Cities:
    n: int
    def __init__(self, data: NDArray[np.float64], metric: int) -> None: ...
    def length(self, tour: NDArray[np.int32]) -> float: ...
    def distances(self, others: NDArray[np.int32]) -> NDArray[np.float64]: ...

@disjoint_base
class Tours(Walkers):
    cities: Cities
    tours: Any
    def __init__(
        self,
        seed: int,
        replicas: int,
        rungs: int,
        cities: Cities,
        start: NDArray[np.int32],
        best: NDArray[np.int32],
        shortest: NDArray[np.float64],
    ) -> None: ...
    def offer(self, tour: NDArray[np.int32]) -> float: ...
