from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Move
from pytemper.kernels.density_proposals import Proposals
from pytemper.kernels.density_targets import Evaluator
from pytemper.kernels.density_walkers import Draws, Points

@disjoint_base
class MetropolisHastings(Move):
    bridges: Any
    def __init__(self, points: Points, evaluator: Evaluator, draws: Draws) -> None: ...
    def use(self, proposals: Proposals, scores: NDArray[np.float64]) -> None: ...
