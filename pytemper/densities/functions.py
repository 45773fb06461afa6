"""A user's function, in Python or compiled, as a `Target` that names any point where it fails."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NoReturn

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities import returned, unraisable
from pytemper.densities.batches import Batches
from pytemper.densities.targets import BUILT_IN
from pytemper.kernels.density_targets import CompiledTarget, PythonTarget, Target, floats_of

# Integer types, as C, ctypes, cffi and NumPy spell them.
_INTEGER = r"u?(?:char|byte|short|int|long|longlong|int(?:\d+|p|ptr|max))|s?size|ptrdiff"
_WORD = rf"(?:(?:npy_|Py_)?(?:{_INTEGER})(?:_t)?|signed|unsigned)"
_COUNT = rf"(?P<count>{_WORD}(?: {_WORD})*)"
# Whether the count comes first, by signature.
SIGNATURES = {
    rf"double \({_COUNT}, double \*(, void \*)?\)": True,
    rf"double \(double \*(, {_COUNT}(, void \*)?)?\)": False,
}
_DOUBLE = np.dtype(float)
Function = Callable[[Floats], Floats]  # of a batch of points


def name_point(names: tuple[str, ...], point: Floats) -> str:
    return ", ".join(f"{name} = {x!r}" for name, x in zip(names, point.tolist(), strict=True))


def _is_low_level(value: Any) -> bool:
    return type(value).__name__ == "LowLevelCallable"


def _c_pointer(function: Any) -> Any:
    """The ctypes function of a Numba cfunc, or the function itself if it is one; else None."""
    pointer = getattr(function, "ctypes", function)
    return pointer if hasattr(pointer, "argtypes") and hasattr(pointer, "restype") else None


def is_function(value: Any) -> bool:
    return callable(value) or _is_low_level(value)


def is_compiled(function: Any) -> bool:
    """Whether it is built in, or a C function."""
    return isinstance(function, str) or _is_low_level(function) or _c_pointer(function) is not None


def compiled(function: Any, role: str, names: tuple[str, ...]) -> Target:
    """`role` is the option that gave the function, and `names` are the parameters'."""
    if isinstance(function, str):
        return BUILT_IN[function].target
    return CFunction(function, role, names)


def as_target(function: Function) -> Target:
    return function if isinstance(function, Target) else PythonTarget(function)


class _Named:
    """Words the errors of a function."""

    role: str
    names: tuple[str, ...]

    def _failed(self, point: Floats, what: str) -> ValueError:
        return ValueError(f"{self.role} {what} at {name_point(self.names, point)}")

    def _raised(self, point: Floats, error: Exception) -> ValueError:
        return self._failed(point, f"raised {type(error).__name__}: {error}")


class CFunction(_Named, CompiledTarget):
    """A `scipy.LowLevelCallable`, a Numba `cfunc` or a ctypes function."""

    def __init__(self, function: Any, role: str, names: tuple[str, ...]) -> None:
        self.function, self.role, self.names = function, role, names
        if (pointer := _c_pointer(function)) is not None:
            from scipy import LowLevelCallable

            if pointer.argtypes is None:
                raise ValueError(f"{role} is a ctypes function, and needs its argtypes and restype")
            function = LowLevelCallable(pointer)
        super().__init__(function, self._count_comes_first(function.signature))

    def _count_comes_first(self, signature: str) -> bool:
        for pattern, first in SIGNATURES.items():
            if match := re.fullmatch(pattern, re.sub(r"const | const", "", signature)):
                if re.search("char|byte|int8", match["count"] or "") and len(self.names) > 127:
                    raise ValueError(f"the {match['count']} of {self.role} cannot count so far")
                return first
        raise ValueError(
            "a compiled function must be double (int, double *) or double (double *, int), either "
            f"with a last void *, not {signature}"
        )

    def watch(self) -> AbstractContextManager[None]:
        return unraisable.watching(self)

    def refuse(self, point: Floats, error: BaseException) -> NoReturn:
        if not isinstance(error, Exception):
            raise error
        raise self._raised(point, error) from error


class PythonFunction(_Named):
    """Calls a Python function on [point, parameter] batches, and gives it copies of them.

    With `batches` it is vectorized. `read` makes an array of what it returns, if that is not just
    a number for each point.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        role: str,
        names: tuple[str, ...],
        batches: Batches | None,
        read: Callable[[Any, int | None], Any] | None = None,
    ) -> None:
        self.function, self.role, self.names = function, role, names
        hint = " (name any further values in derived=)" * (role == "log_prob")
        self._read, self._gives_numbers = read or partial(returned.numbers, hint=hint), not read
        self.call: Function = self._numbers_one_by_one if read is None else self._one_by_one
        if batches:
            self.call = partial(batches.apply, self._at_once)

    def _numbers_one_by_one(self, points: Floats) -> Floats:
        values = self._each(self.function, points)
        try:
            return floats_of(values)
        except TypeError:
            unread = iter(values)
            return np.array(self._each(lambda _: self._read(next(unread), None), points))

    def _one_by_one(self, points: Floats) -> Floats:
        """Each value is read at once, since a function may reuse the array that it returns."""
        return np.array(self._each(lambda x: self._read(self.function(x), None), points), float)

    def _each(self, function: Callable[[Floats], Any], points: Floats) -> list[Any]:
        values: list[Any] = []
        try:
            # On an error, this leaves the values so far in the list.
            values.extend(map(function, points.copy()))
        except returned.BadValue as error:
            raise self._failed(points[len(values)], str(error)) from None
        except Exception as error:
            raise self._raised(points[len(values)], error) from error
        if len(values) < len(points):
            raise self._raised(points[len(values)], StopIteration())
        return values

    def _at_once(self, points: Floats) -> Floats:
        try:
            values = self.function(points.copy())
        except Exception as error:
            for point in points if len(points) > 1 else ():
                self._at_once(point[None])
            raise self._raised(points[0], error) from error
        plain = self._gives_numbers and type(values) is np.ndarray and values.dtype == _DOUBLE
        if plain and values.shape == (len(points),):
            return values.copy()
        try:
            return self._read(values, len(points))
        except returned.BadValue as error:
            raise self._failed(points[error.row], str(error)) from None
