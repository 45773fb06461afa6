from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Move, Rule

@disjoint_base
class Schedule(Rule):
    def __init__(
        self, betas: NDArray[np.float64], levels: NDArray[np.int64], first: int
    ) -> None: ...

@disjoint_base
class LadderRule(Rule):
    def __init__(
        self,
        betas: NDArray[np.float64],
        every: int,
        moves: NDArray[np.int64],
        flow: NDArray[np.int64],
        trips: NDArray[np.int64],
        heading: NDArray[np.uint8],
    ) -> None: ...

@disjoint_base
class LevelWalk(LadderRule):
    pause_from: int
    def __init__(
        self,
        betas: NDArray[np.float64],
        every: int,
        weights: NDArray[np.float64],
        direction: NDArray[np.int8],
        reversible: bool,
        **traffic: NDArray[Any],
    ) -> None: ...

@disjoint_base
class Swaps(LadderRule):
    def __init__(
        self,
        betas: NDArray[np.float64],
        every: int,
        cluster_move: Move | None,
        one_sample: bool,
        **traffic: NDArray[Any],
    ) -> None: ...

@disjoint_base
class CoolJumps(LadderRule):
    def __init__(
        self,
        betas: NDArray[np.float64],
        every: int,
        move: Move,
        start_noise: float,
        stop_noise: float,
        **traffic: NDArray[Any],
    ) -> None: ...
