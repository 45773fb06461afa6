import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.spins_torus import Blocks

@disjoint_base
class ClusterMerger:
    def __init__(
        self,
        blocks: Blocks,
        reach: NDArray[np.uint64],
        odd_rows: NDArray[np.uint8],
        rim_sites: NDArray[np.int32],
        rim_numbers: NDArray[np.int32],
        rim_size: int,
    ) -> None: ...
    def label(self, state: NDArray[np.uint32], unlike: NDArray[np.uint32]) -> NDArray[np.int64]: ...
    def flip(self, state: NDArray[np.uint32], rim: NDArray[np.int64]) -> None: ...
