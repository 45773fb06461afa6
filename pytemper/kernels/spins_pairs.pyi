from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.mailbox import SharedMailbox
from pytemper.kernels.spins import ReplicaPairs
from pytemper.kernels.spins_ensemble import Ensemble
from pytemper.kernels.spins_graph import Groups
from pytemper.kernels.spins_torus import Blocks, RankSum

@disjoint_base
class TorusPairs(ReplicaPairs):
    rank_sum: RankSum | None
    def __init__(
        self,
        walkers: Blocks,
        block: Any,
        links: int,
        wave_axes: NDArray[np.int64],
        waves: NDArray[np.int32],
        anywhere: Callable[[bool], bool],
    ) -> None: ...
    def connect(
        self,
        partners: NDArray[np.uint32],
        homes: NDArray[np.int64],
        mailbox: SharedMailbox | None,
        fetch: Callable[[], None],
    ) -> None: ...

@disjoint_base
class EnsemblePairs(ReplicaPairs):
    def __init__(
        self,
        walkers: Ensemble,
        links: int,
        waves: NDArray[np.int32],
        plane_sites: NDArray[np.int32],
    ) -> None: ...

@disjoint_base
class GraphPairs(ReplicaPairs):
    def __init__(self, walkers: Groups, links: int) -> None: ...
