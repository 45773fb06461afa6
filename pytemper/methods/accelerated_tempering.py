"""Accelerated simulated tempering (Li, Protopopescu and Gorin, 2004), with its lean corrected."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.kernels import numerics
from pytemper.methods.simulated_tempering import SimulatedTempering


@dataclass(frozen=True)
class AcceleratedTempering(SimulatedTempering):
    """Simulated tempering that spends `lean` times as long at the cold end as at the hot.

    The paper leans the proposal, which its own Hastings factor undoes; here the weights lean.
    Its other two ideas hold for every method: a density has a step for each level, and weights
    start from a quick estimate, which is the paper's if `quick_draws` is given.
    """

    kind: ClassVar[str] = "accelerated-tempering"

    _: KW_ONLY
    lean: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.apply(self, lean=checks.positive)

    @property
    def title(self) -> str:
        return "accelerated simulated tempering"

    def log_occupancy(self, levels: int) -> Floats:
        return numerics.logs(self.lean) * np.linspace(1, 0, levels)
