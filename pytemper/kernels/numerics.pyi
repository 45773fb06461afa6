from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

lanes: int

def aligned_zeros(shape: Sequence[int], dtype: DTypeLike = ...) -> NDArray[Any]: ...
def exps(values: ArrayLike) -> NDArray[np.float64]: ...
def logs(values: ArrayLike) -> NDArray[np.float64]: ...
def random_words(
    seed: int,
    purpose: int,
    rows: NDArray[np.uint64],
    places: NDArray[np.uint32],
    walkers: NDArray[np.uint32],
    count: int,
    gaussian: bool = False,
) -> NDArray[Any]: ...
