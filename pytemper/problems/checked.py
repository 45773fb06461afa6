"""Calls of the user's code, with checks of what it gives."""

import math
import numbers
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pytemper import checks
from pytemper.core.calls import called
from pytemper.core.streams import generator
from pytemper.kernels.purposes import Purpose
from pytemper.problems.walkers import Point, State, unpack


class StateForm:
    """The keys, shapes and types of a first state, which all others must have."""

    def __init__(self, first: State) -> None:
        self.keys = tuple(first) if isinstance(first, dict) else None
        if not all(isinstance(key, str) and key.isidentifier() for key in self.keys or ()):
            raise ValueError(f"the keys of start must be identifiers, not {self.keys}")
        parts = [called("start", np.asarray, part) for part in self._parts("start", first)]
        if not parts or not all(part.size and part.dtype.kind in "biufc" for part in parts):
            wanted = "an array of numbers, or a dict of them"
            raise ValueError(f"start must be {wanted}, not {reprlib.repr(first)}")
        self.forms = [(part.shape, part.dtype) for part in parts]
        self.size = sum(part.size for part in parts)

    def _parts(self, source: str, state: Any) -> list[Any]:
        if self.keys is None:
            return [state]
        if not isinstance(state, dict) or state.keys() != set(self.keys):
            raise ValueError(f"{source} must give a dict with the keys {', '.join(self.keys)}")
        return [state[key] for key in self.keys]

    def conform(self, source: str, state: Any, casting: Any = "safe") -> State:
        """A read-only copy of a state, which must have the form of the start."""
        parts = []
        for given, (shape, dtype) in zip(self._parts(source, state), self.forms, strict=True):
            if type(given) is not np.ndarray and np.ma.is_masked(given):
                raise ValueError(f"{source} gave a state with masked entries")
            part = np.array(given, order="C")
            if part.shape != shape:
                raise ValueError(f"{source} changed a shape from {shape} to {part.shape}")
            if part.dtype != dtype:
                if not np.can_cast(part.dtype, dtype, casting):
                    raise ValueError(f"{source} changed a type from {dtype} to {part.dtype}")
                part = part.astype(dtype)
            part.setflags(write=False)
            parts.append(part)
        return parts[0] if self.keys is None else dict(zip(self.keys, parts, strict=True))


class Checked(StateForm):
    """The user's object, whose faults become ValueErrors. Calling it gives a state's cost."""

    def __init__(self, problem: Any) -> None:
        self.user = problem
        super().__init__(self._start(generator(0, Purpose.START)))

    def _start(self, rng: np.random.Generator) -> Any:
        start = self.user.start
        return called("start", start, rng) if callable(start) else start

    def __call__(self, state: State) -> float:
        return energy_of("cost", self.user.cost, dict(state) if self.keys else state)

    def start(self, rng: np.random.Generator, given: Any = None) -> Point:
        state = self.conform("start", self._start(rng) if given is None else unpack(given))
        if (cost := self(state)) == math.inf:
            raise ValueError("the start has an infinite cost: begin from an allowed state")
        return Point(cost, state)

    def neighbour(self, state: State, rng: np.random.Generator) -> Point:
        copy = {key: part.copy() for key, part in state.items()} if self.keys else state.copy()
        moved = called("move", self.user.move, copy, rng)
        state = self.conform("move", copy if moved is None else moved)
        return Point(self(state), state)


def energy_of(name: str, function: Callable[[State], Any], state: State) -> float:
    """The value of the user's energy function, which must be a number or infinity."""
    value = called(name, function, state)
    if isinstance(value, np.ndarray | np.bool_) and value.ndim == 0 and not np.ma.is_masked(value):
        value = value.item()
    if isinstance(value, numbers.Real) and (
        abs(float(value)) <= checks.LARGEST or value == math.inf
    ):
        return float(value)
    found = f"{reprlib.repr(value)} for the state {reprlib.repr(state)}"
    raise ValueError(f"{name} must give a number within {checks.LARGEST:g}, or inf, not {found}")


def check_problem(name: str, value: Any) -> Checked:
    if isinstance(value, Checked):
        return value
    if isinstance(value, type):
        value = called(f"{value.__name__}()", value)
    methods = (getattr(value, method, None) for method in ("move", "cost"))
    if not hasattr(value, "start") or not all(map(callable, methods)):
        raise ValueError(
            f"{name} must have a start, move(state, rng) and cost(state); "
            'in a job file it is "file.py:Class"'
        )
    return Checked(value)
