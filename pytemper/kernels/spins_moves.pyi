import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Move
from pytemper.kernels.spins import ReplicaPairs, SpinWalkers
from pytemper.kernels.spins_ensemble import Ensemble
from pytemper.kernels.spins_graph import Groups
from pytemper.kernels.spins_torus import Blocks

@disjoint_base
class Houdayer(Move):
    def __init__(self, pairs: ReplicaPairs, seed: int) -> None: ...

@disjoint_base
class SingleFlips(Move):
    def __init__(self, walkers: SpinWalkers) -> None: ...
    def descend(self, sweep: int, neutral: int = 0, most: int = ...) -> None: ...

@disjoint_base
class TorusFlips(SingleFlips):
    def __init__(
        self, walkers: Blocks, class_costs: NDArray[np.float64], streams: NDArray[np.uint32] | None
    ) -> None: ...

@disjoint_base
class EnsembleFlips(SingleFlips):
    def __init__(self, walkers: Ensemble, class_costs: NDArray[np.float64]) -> None: ...

@disjoint_base
class GraphFlips(SingleFlips):
    def __init__(self, walkers: Groups, tabulated: bool, in_pairs: bool) -> None: ...
