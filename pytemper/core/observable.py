"""Observables: what is measured besides the energy. They know nothing of the method."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from pytemper.core.arrays import Array, Floats
from pytemper.core.calls import called
from pytemper.core.walkers import Walkers
from pytemper.kernels import callbacks
from pytemper.kernels.core import Observable, ObservablePair

# Takes a stack of plain states, and gives a number for each.
StateFunction = Callable[[Array], ArrayLike]


def values_of(name: str, function: StateFunction, stack: Array) -> Floats:
    values = np.asarray(called(f"the observable {name}", function, stack))
    if (
        values.shape != (len(stack),)
        or values.dtype.kind not in "biuf"
        or not np.isfinite(values).all()
    ):
        raise ValueError(f"the observable {name} must give a real number for each state")
    return values.astype(float)


class PlainObservables(callbacks.PythonObservable):
    """Python functions of plain states, by name."""

    def __init__(self, functions: Mapping[str, StateFunction], walkers: Walkers) -> None:
        super().__init__(functions)
        self.functions, self.walkers = functions, walkers

    def on_measure(self) -> Floats:
        states = self.walkers.states()
        stack = states.reshape(-1, *states.shape[3:])
        stack.flags.writeable = False
        columns = (values_of(name, function, stack) for name, function in self.functions.items())
        return np.stack([values.reshape(states.shape[:3]) for values in columns], 2)


def joined(observables: Sequence[Observable], samples: int) -> Observable:
    """One observable with the columns of them all, in order."""
    return reduce(lambda a, b: ObservablePair(a, b, samples), observables or [Observable()])
