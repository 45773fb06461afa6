from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from pytemper.kernels.core import Walkers

limb_bits: int
wave_bits: int

@disjoint_base
class SpinWalkers(Walkers):
    counts: Any
    total_weight: Any
    best_energy: Any
    def __init__(
        self,
        seed: int,
        replicas: int,
        rungs: int,
        samples: int,
        first_sample: int,
        *,
        sites: int,
        terms: int,
        limbs: int,
        unit: float,
        fine: float,
    ) -> None: ...

@disjoint_base
class ReplicaPairs:
    counts: Any
    def __init__(
        self, walkers: SpinWalkers, batches: int, links: int, waves: NDArray[np.int32]
    ) -> None: ...
