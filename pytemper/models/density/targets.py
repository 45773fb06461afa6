"""Users' functions and the built-in landscapes, as compiled `Target`s."""

import math
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled
from pytemper.parallel.world import World

Floats = NDArray[Any]
_COUNT = r"(?:int|long|long long|int32_t|int64_t|intptr_t|size_t|npy_intp|Py_ssize_t|unsigned \w+)"
SIGNATURES = {
    rf"double \({_COUNT}, double \*(, void \*)?\)": True,
    rf"double \(double \*(, {_COUNT}(, void \*)?)?\)": False,
}
_DOUBLE = np.dtype(float)
WEIGHTS, CENTRES = (0.6, 0.1, 0.3), (-6.0, 0.0, 5.0)


@dataclass(frozen=True)
class BuiltIn:
    """A target in any number of dimensions, whose coordinates all have the same marginal."""

    target: Any
    dim: int  # by default
    bounds: tuple[float, float]
    periodic: bool = False


BUILT_IN = {
    "mixture": BuiltIn(compiled.Mixture(WEIGHTS, CENTRES), 10, (-20, 20)),
    # Three wells to each turn, as for the torsion angles of a chain.
    "periodic": BuiltIn(compiled.Ripples(0, [(8, 3), (0.5, 1)]), 2, (-math.pi, math.pi), True),
    "funnel": BuiltIn(compiled.Ripples(0.6, [(7, 2), (1, 9)]), 2, (-20, 20)),
}


def marginal(name: str, x: Floats, bounds: tuple[float, float]) -> Floats:
    """The exact density of one coordinate of a built-in target at T = 1."""
    grid = np.linspace(*bounds, 2**16 + 1)
    density = np.exp(BUILT_IN[name].target(np.append(grid, x)[:, None]))
    inside = (bounds[0] <= x) & (x <= bounds[1])
    return inside * density[len(grid) :].reshape(x.shape) / np.trapezoid(density[: len(grid)], grid)


def _is_low_level(value: Any) -> bool:
    return type(value).__name__ == "LowLevelCallable"


def is_function(value: Any) -> bool:
    return callable(value) or _is_low_level(value)


def compiled_target(function: Any) -> Any:
    """The `Target` of a built-in or compiled function; None for a Python one."""
    if isinstance(function, str):
        return BUILT_IN[function].target
    pointer: Any = getattr(function, "ctypes", function)  # of a Numba cfunc
    if hasattr(pointer, "argtypes") and hasattr(pointer, "restype"):
        from scipy import LowLevelCallable

        function = LowLevelCallable(pointer)
    if not _is_low_level(function):
        return None
    for pattern, count_comes_first in SIGNATURES.items():
        if re.fullmatch(pattern, re.sub(r"const | const", "", function.signature)):
            return compiled.Compiled(function, count_comes_first)
    raise ValueError(
        "a compiled function must be double (int, double *) or double (double *, int), either "
        f"with a last void *, not {function.signature}"
    )


class UserFunction:
    """Calls a Python function on [point, coordinate] batches, and names any point that fails."""

    def __init__(
        self, function: Callable[..., Any], role: str, names: tuple[str, ...], vectorized: bool
    ) -> None:
        self.function, self.role, self.names = function, role, names
        self.call = self._at_once if vectorized else self._one_by_one

    def _failed(self, point: Floats, what: str) -> ValueError:
        return ValueError(f"{self.role} {what} at {name_point(self.names, point)}")

    def _raised(self, point: Floats, error: Exception) -> ValueError:
        return self._failed(point, f"raised {type(error).__name__}: {error}")

    def _one_by_one(self, points: Floats) -> Floats:
        values: list[Any] = []
        try:
            # On an error, this leaves the values so far in the list.
            values.extend(map(self.function, points.copy()))
        except Exception as error:
            raise self._raised(points[len(values)], error) from error
        if len(values) < len(points):
            raise self._raised(points[len(values)], StopIteration())
        try:
            return compiled.floats_of(values)
        except TypeError:
            return np.array(
                [self._checked(v, p[None])[0] for v, p in zip(values, points, strict=True)]
            )

    def _at_once(self, points: Floats) -> Floats:
        try:
            values = self.function(points.copy())
        except Exception as error:
            for point in points if len(points) > 1 else ():
                self._at_once(point[None])
            raise self._raised(points[0], error) from error
        plain = type(values) is np.ndarray and values.dtype == _DOUBLE
        return values if plain and values.shape == (len(points),) else self._checked(values, points)

    def _checked(self, values: Any, points: Floats) -> Floats:
        array = np.asarray(values) if not isinstance(values, tuple) else np.array(None)
        if array.dtype.kind not in "fiu":
            raise self._failed(points[0], f"returned {reprlib.repr(values)}, not a real number,")
        if array.size != len(points) or array.ndim > 2:
            wanted = f"({len(points)},)" if self.call == self._at_once else "()"
            raise self._failed(points[0], f"returned shape {array.shape}, not {wanted},")
        return array.astype(float, copy=False).reshape(-1)


def name_point(names: tuple[str, ...], point: Floats) -> str:
    return ", ".join(f"{name} = {x!r}" for name, x in zip(names, point.tolist(), strict=True))


def shared_out(target: Any, team: World) -> Any:
    """A target that the ranks of a team evaluate, each taking its share of every batch."""

    def evaluate(points: Floats) -> Floats:
        values, mine = np.zeros(len(points)), slice(team.rank, None, team.size)
        values[mine] = team.together(lambda: target(points[mine]))
        team.add(values)
        return values

    return compiled.Interpreted(evaluate) if team.size > 1 else target
