from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Target:
    def __call__(self, points: ArrayLike) -> NDArray[np.float64]: ...

@disjoint_base
class ThreeNormals(Target):
    def __init__(self, weights: Sequence[float], centres: Sequence[float]) -> None: ...

@disjoint_base
class Ripples(Target):
    def __init__(self, slope: float, waves: Sequence[tuple[float, float]]) -> None: ...

@disjoint_base
class CompiledTarget(Target):
    watched: bool
    running: bool
    def __init__(self, owner: object, count_comes_first: bool) -> None: ...
    def fail(self, error: BaseException) -> None: ...

@disjoint_base
class PythonTarget(Target):
    def __init__(self, function: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> None: ...

def floats_of(values: list[Any]) -> NDArray[np.float64]: ...

@final
class Evaluator:
    likelihood: Target
    dim: int
    rows_passed: Callable[[int], int] | None
    reject_nan: bool
    evaluations: int
    nan_count: int
    gain: float
    best: Any
    def __init__(
        self,
        likelihood: Target,
        prior: Target | None,
        low: NDArray[np.float64],
        high: NDArray[np.float64],
        period: NDArray[np.float64],
        refuse: Callable[[NDArray[np.float64], float], object],
    ) -> None: ...
    def reserve(self, points: int) -> None: ...
    def __call__(self, points: NDArray[np.float64]) -> NDArray[np.float64]: ...
