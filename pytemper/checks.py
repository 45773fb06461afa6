"""Checks of users' values. Each returns the value in its plain form or raises a ValueError."""

import dataclasses
import difflib
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Squares and cubes of energies, and their ratios to temperatures, must stay finite.
LARGEST = 1e50
# Distances there and back may differ by this share: the last of six printed digits.
ASYMMETRY = 1e-5


class BadDistance(ValueError):
    """A fault of the entry at `index` of a distance matrix, or of its mirror image."""

    index: tuple[int, int]


def _refuse(name: str, wanted: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def first_masked(value: Any, depth: int = 32) -> list[int] | None:
    """The index of the first masked entry of an array, or of nested lists of arrays."""
    if isinstance(value, np.ma.MaskedArray):
        mask = np.ma.getmask(value)
        if mask.dtype == bool and mask.any():
            return [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)]
    elif depth and isinstance(value, list | tuple) and not {*map(type, value)} <= {int, float}:
        for position, item in enumerate(value):
            if (index := first_masked(item, depth - 1)) is not None:
                return [position, *index]
    return None


def unmasked(name: str, value: Any) -> Any:
    """The value, unless it has a masked entry, whose hidden number `np.asarray` would use."""
    if (index := first_masked(value)) is not None:
        raise ValueError(f"{name}{index or ''} is masked: fill it in, or leave it out")
    return value


def _scalar(name: str, value: Any) -> Any:
    """A NumPy scalar or 0-d array as Python's own number, which can be compared with any limit."""
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        unmasked(name, value)
        if value.dtype.kind in "biuf":
            return float(value) if value.dtype.kind == "f" else value.item()
    return value


def whole(name: str, value: Any, low: int = 1, high: int = 2**44) -> int:
    """An integer from `low` to `high`; 1e6 counts as one."""
    value = _scalar(name, value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise _refuse(name, "a whole number", value)
    if not low <= int(value) <= high:
        raise _refuse(name, f"from {low:,} to {high:,}", int(value))
    return int(value)


def seed(name: str, value: Any) -> int:
    return whole(name, value, 0, 2**64 - 1)


def real(name: str, value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    value = _scalar(name, value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
        raise _refuse(name, "a number", value)
    if value < low:
        raise _refuse(name, f"at least {low:g}", value)
    if not value <= high:
        raise _refuse(name, f"at most {high:g}", value)
    return float(value)


def not_negative(name: str, value: Any) -> float:
    return real(name, value, 0)


def positive(name: str, value: Any) -> float:
    if real(name, value) <= 0:
        raise _refuse(name, "positive", value)
    return real(name, value, 1 / LARGEST)


def seconds(name: str, value: Any) -> float:
    return real(name, value, 0, math.inf)


def flag(name: str, value: Any) -> bool:
    value = _scalar(name, value)
    if not isinstance(value, bool):
        raise _refuse(name, "true or false", value)
    return value


def items(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | dict) or not np.iterable(value):
        raise _refuse(name, "a list", value)
    return list(unmasked(name, value))


def _floats(name: str, value: Any) -> NDArray[np.float64]:
    """A copy of an array of real numbers."""
    unmasked(name, value)
    try:
        given = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from None
    if given.dtype.kind not in "iuf":
        raise _refuse(name, "an array of real numbers", value)
    return np.array(given, float, order="C")


def _check_finite(name: str, values: NDArray[np.float64]) -> None:
    if values.size and not -LARGEST <= values.min() <= values.max() <= LARGEST:
        index = np.argwhere(~(np.abs(values) <= LARGEST))[0].tolist()
        raise _refuse(f"{name}{index}", f"finite, within {LARGEST:g}", values[tuple(index)].item())


def array(name: str, value: Any) -> NDArray[np.float64]:
    """A read-only copy of an array of finite numbers."""
    out = _floats(name, value)
    _check_finite(name, out)
    out.flags.writeable = False
    return out


def distances(name: str, value: Any) -> NDArray[np.float64]:
    """A read-only, exactly symmetric copy of a square matrix of distances.

    No tour uses the diagonal, so an entry there that is not finite becomes 0. Two directions that
    differ only by rounding get their mean; whole numbers are taken to be exact.
    """
    matrix = _floats(name, value)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    diagonal = matrix.diagonal()
    np.fill_diagonal(matrix, np.where(np.abs(diagonal) <= LARGEST, diagonal, 0))
    _check_finite(name, matrix)
    # Large enough floats are all whole numbers, and still rounded.
    rounding = 4 * np.finfo("f4" if getattr(value, "dtype", None) == "f4" else "f8").eps
    noise = rounding * np.median(matrix[0])  # what a distance of 0 may come out as
    for i in range(len(matrix) - 1):  # by rows, since the matrix may fill much of memory
        there, back = matrix[i, i + 1 :], matrix[i + 1 :, i]
        exact = (there == there.round()) & (back == back.round())
        allowed = np.where(exact, float(rounding), ASYMMETRY) * np.maximum(abs(there), abs(back))
        allowed = np.maximum(allowed, noise)
        faults = {"symmetric": abs(there - back) > allowed, "at least 0": there < 0}
        for wanted, wrong in faults.items():
            if wrong.any():
                j = i + 1 + int(wrong.argmax())
                found = f"[{i}, {j}] is {matrix[i, j]} and [{j}, {i}] is {matrix[j, i]}"
                error = BadDistance(f"{name} must be {wanted}, but {found}")
                error.index = i, j
                raise error
        there[:] = back[:] = (there + back) / 2
    matrix.flags.writeable = False
    return matrix


def hint(word: object, known: Iterable[str]) -> str:
    """What to say after an unknown word."""
    known = list(known)
    close = difflib.get_close_matches(str(word).lower(), known, 1)
    return f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(known)}"


def choice(name: str, value: Any, known: Collection[str]) -> str:
    """One of `known`, in any letter case."""
    word = value.strip().lower() if isinstance(value, str) else ""
    if word not in known:
        raise ValueError(f"unknown {name} {reprlib.repr(value)}: {hint(value, known)}")
    return word


def apply(options: Any, **checks: Callable[[str, Any], Any]) -> None:
    """Put the named fields of a frozen dataclass through their checks; a default None stays."""
    defaults = {field.name: field.default for field in dataclasses.fields(options)}
    for name, check in checks.items():
        value = getattr(options, name)
        if value is not None or defaults[name] is not None:
            object.__setattr__(options, name, check(name, value))
