import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Observable, Recorder

@disjoint_base
class BinRecorder(Recorder):
    def __init__(
        self,
        observable: Observable,
        every: int,
        start: int,
        width: int,
        betas: NDArray[np.float64],
        sums: NDArray[np.float64],
        counts: NDArray[np.int64],
        origins: NDArray[np.float64],
        histogram: NDArray[np.int64],
        trace: NDArray[np.float64],
        trace_stride: int,
    ) -> None: ...
