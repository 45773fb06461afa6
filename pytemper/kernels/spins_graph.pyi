from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.spins import SpinWalkers

group_size: int

def lane_counts(words: NDArray[np.uint32]) -> NDArray[np.int32]: ...

@disjoint_base
class Groups(SpinWalkers):
    walker_at: Any
    best: Any
    lowest: Any
    def attach(
        self,
        starts: NDArray[np.int64],
        near: NDArray[np.int32],
        weights: NDArray[np.int32],
        bases: NDArray[np.int32],
        words: NDArray[np.uint32],
        stashed: NDArray[np.uint32] | None,
        fields: NDArray[np.int32] | None,
        first_group: int,
    ) -> None: ...
    def update_fields(self) -> None: ...
