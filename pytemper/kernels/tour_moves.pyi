from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Move
from pytemper.kernels.tour_walkers import Tours

@disjoint_base
class EdgeExchanges(Move):
    active: Any
    kick_at: int
    def __init__(
        self, walkers: Tours, near: NDArray[np.int32], proposed: NDArray[np.int64]
    ) -> None: ...
