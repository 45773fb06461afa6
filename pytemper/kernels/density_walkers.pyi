from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Observable, Walkers

padding: int

@disjoint_base
class Points(Walkers):
    points: Any
    cached: Any
    def __init__(self, seed: int, replicas: int, rungs: int, dim: int) -> None: ...

@disjoint_base
class PointSums(Observable):
    def __init__(self, walkers: Points, bridges: NDArray[np.float64]) -> None: ...

@final
class Draws:
    count: int
    stride: int
    limit: int
    beta: float
    def __init__(self, limit: int, dim: int) -> None: ...
    def table(self) -> NDArray[np.float64]: ...
    def clear(self) -> None: ...
    def restore(self, table: NDArray[np.float64], stride: int) -> None: ...
