from typing_extensions import disjoint_base

from pytemper.kernels.core import Observable
from pytemper.kernels.spins import ReplicaPairs, SpinWalkers

@disjoint_base
class Magnetization(Observable):
    def __init__(self, walkers: SpinWalkers) -> None: ...

@disjoint_base
class Overlaps(Observable):
    def __init__(self, walkers: SpinWalkers, pairs: ReplicaPairs) -> None: ...
