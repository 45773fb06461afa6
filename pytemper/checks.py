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


def _refuse(name: str, wanted: str, value: object) -> ValueError:
    return ValueError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def whole(name: str, value: Any, low: int = 1, high: int = 2**44) -> int:
    """An integer from `low` to `high`; 1e6 counts as one."""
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
    if not isinstance(value, bool | np.bool_):
        raise _refuse(name, "true or false", value)
    return bool(value)


def items(name: str, value: Any) -> list[Any]:
    if isinstance(value, str | dict) or not np.iterable(value):
        raise _refuse(name, "a list", value)
    return list(value)


def array(name: str, value: Any) -> NDArray[np.float64]:
    """A read-only copy of an array of finite numbers."""
    try:
        given = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from None
    if given.dtype.kind not in "iuf":
        raise _refuse(name, "an array of real numbers", value)
    out = np.array(given, float, order="C")
    if out.size and not -LARGEST <= out.min() <= out.max() <= LARGEST:
        index = np.argwhere(~(np.abs(out) <= LARGEST))[0].tolist()
        raise _refuse(f"{name}{index}", f"finite, within {LARGEST:g}", out[tuple(index)].item())
    out.flags.writeable = False
    return out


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


def settle(options: Any, **checks: Callable[[str, Any], Any]) -> None:
    """Put the named fields of a frozen dataclass through their checks; a default None stays."""
    defaults = {field.name: field.default for field in dataclasses.fields(options)}
    for name, check in checks.items():
        value = getattr(options, name)
        if value is not None or defaults[name] is not None:
            object.__setattr__(options, name, check(name, value))
