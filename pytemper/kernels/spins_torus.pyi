from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.mailbox import SharedMailbox
from pytemper.kernels.spins import SpinWalkers

@disjoint_base
class HaloExchange:
    def __init__(
        self,
        tables: Sequence[Sequence[NDArray[np.int64]]],
        masks: NDArray[np.uint32],
        outbox: NDArray[np.uint32],
        inbox: NDArray[np.uint32],
        post: Callable[[], None] | None = None,
        mailbox: SharedMailbox | None = None,
        routes: NDArray[np.int64] | None = None,
    ) -> None: ...
    def fill(self, block: NDArray[np.uint32]) -> None: ...

@disjoint_base
class RankSum:
    def __init__(
        self, values: NDArray[np.int64], mailbox: SharedMailbox | None, add: Callable[[], None]
    ) -> None: ...

def scatter_weights(
    table: NDArray[np.int32],
    slots: NDArray[np.int64],
    odd_rows: NDArray[np.uint8],
    weights: NDArray[np.int32],
) -> None: ...

@disjoint_base
class Blocks(SpinWalkers):
    rank_sum: RankSum | None
    slot_of: Any
    walker_at: Any
    best_walker: int
    def attach(
        self,
        block: Any,
        halo: HaloExchange,
        held: range,
        spins: NDArray[np.uint32],
        stashed: NDArray[np.uint32] | None,
        best: NDArray[np.uint32],
        signs: NDArray[np.uint32],
        weights: NDArray[np.int32],
    ) -> None: ...
    def copy_plain(
        self, plain: NDArray[np.int8], chunks: NDArray[np.int64], step: int, to_blocks: bool
    ) -> None: ...
