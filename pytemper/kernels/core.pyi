from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Walkers:
    replicas: int
    rungs: int
    samples: int
    first_sample: int
    seed: int
    energy: Any
    def __init__(
        self, seed: int, replicas: int, rungs: int, samples: int = 1, first_sample: int = 0
    ) -> None: ...
    def energies(self) -> NDArray[np.float64]: ...
    def swap(self, swapped: ArrayLike) -> None: ...

@disjoint_base
class Temperatures:
    level: Any
    beta: Any
    def __init__(self, replicas: int, rungs: int, beta: float = 1.0) -> None: ...

@disjoint_base
class Move:
    def run(self, slots: Temperatures, start: int, stop: int) -> None: ...
    def anneal(self, slots: Temperatures, betas: NDArray[np.float64]) -> None: ...

@disjoint_base
class MovePair(Move):
    def __init__(self, first: Move, second: Move) -> None: ...

@disjoint_base
class Observable:
    names: tuple[str, ...]
    columns: int
    histogram_bins: int
    def __init__(self, names: Iterable[str] = (), histogram_bins: int = 0) -> None: ...

@disjoint_base
class ObservablePair(Observable):
    def __init__(self, first: Observable, second: Observable, samples: int) -> None: ...

@disjoint_base
class Rule:
    every: int
    paused: bool
    def __init__(self, betas: NDArray[np.float64], every: int = ...) -> None: ...

@disjoint_base
class Recorder:
    every: int

def advance(
    walkers: Walkers,
    slots: Temperatures,
    move: Move,
    rule: Rule,
    recorder: Recorder,
    sweep: int,
    stop: int,
) -> int: ...
