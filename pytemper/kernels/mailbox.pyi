from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class SharedMailbox:
    def __init__(
        self,
        buffers: NDArray[np.uint8],
        rank: int,
        peers: NDArray[np.int64],
        poll: Callable[[], object],
    ) -> None: ...
