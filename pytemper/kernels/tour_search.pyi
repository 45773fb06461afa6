from typing import final

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels.tour_walkers import Cities

def join_paths(
    edges: NDArray[np.int32], links: NDArray[np.int32], parent: NDArray[np.int32]
) -> None: ...
def follow_path(links: NDArray[np.int32], city: int) -> NDArray[np.int32]: ...

@final
class TourDescent:
    def __init__(
        self, cities: Cities, near: NDArray[np.int32], gaps: NDArray[np.float64]
    ) -> None: ...
    def descend(
        self, tour: NDArray[np.int32], minimum: NDArray[np.int32], cities: NDArray[np.int32]
    ) -> None: ...

@final
class TourMerge:
    def __init__(self, cities: Cities) -> None: ...
    def merge(
        self, one: NDArray[np.int32], other: NDArray[np.int32], child: NDArray[np.int32]
    ) -> None: ...
