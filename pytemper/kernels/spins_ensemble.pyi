import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.spins import SpinWalkers

__pyx_capi__: dict[str, object]

@disjoint_base
class Ensemble(SpinWalkers):
    def attach(
        self,
        bits: int,
        pack: int,
        spins: NDArray[np.uint32],
        best: NDArray[np.uint32],
        neighbours: NDArray[np.int32],
        signs: NDArray[np.uint32],
        weights: NDArray[np.int32],
    ) -> None: ...
