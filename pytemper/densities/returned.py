"""Readers of what a user's function returns. Each takes the count of points, or None for one."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats


class BadValue(Exception):
    """Its words follow the function's name. `row` is the point at fault."""

    def __init__(self, words: str, row: int = 0) -> None:
        super().__init__(words)
        self.row = row


def _reals(value: Any, count: int | None, kinds: str = "fiu") -> Floats:
    if (index := checks.first_masked(value)) is not None:
        raise BadValue("returned a masked value", max(index, default=0) % (count or 1))
    try:
        array = np.asarray(value)
    except ValueError:  # its rows differ in length
        array = np.array(None)
    if array.dtype.kind not in kinds:
        raise BadValue(f"returned {reprlib.repr(value)}, not a real number,")
    return array.astype(float)


def _wrong_shape(array: Floats, count: int | None, *shape: int) -> BadValue:
    return BadValue(f"returned shape {array.shape}, not {(count, *shape) if count else shape},")


def numbers(value: Any, count: int | None, hint: str = "") -> Floats:
    """A number for each point. `hint` is for a function that returns several."""
    if isinstance(value, tuple) or (isinstance(value, list) and tuple in map(type, value)):
        raise BadValue(f"returned {reprlib.repr(value)}, not a real number{hint},")
    array = _reals(value, count)
    if array.size != (count or 1) or array.ndim > 2:
        raise _wrong_shape(array, count)
    return array.reshape(count or ())


def vectors(value: Any, count: int | None, width: int) -> Floats:
    """`width` numbers for each point."""
    array, shape = _reals(value, count), (count, width) if count else (width,)
    if array.shape != shape and not (width == 1 and array.size == (count or 1)):
        raise _wrong_shape(array, count, width)
    return array.reshape(shape)


def with_derived(value: Any, count: int | None, names: tuple[str, ...]) -> Any:
    """For each point, the log density and then the derived values, which a rejection may omit."""
    if count and isinstance(value, list) and len(value) == count and tuple in map(type, value):
        return np.array([with_derived(each, None, names) for each in value])  # as in emcee
    is_several = isinstance(value, tuple if count else tuple | list)
    first, *rest = value if is_several and value else (value,)
    found = first if isinstance(first, float) and not count else numbers(first, count)
    if not (np.any(found > -math.inf) if count else found > -math.inf):
        rest = [math.nan] * len(names)
    elif len(rest) == 1 and isinstance(rest[0], Mapping):
        for name in (name for name in names if name not in rest[0]):
            raise BadValue(f"returned no derived value {name!r}")
        rest = [rest[0][name] for name in names]
    elif len(rest) == 1 and np.ndim(rest[0]) == 1 + bool(count):
        rest = list(rest[0] if isinstance(rest[0], list | tuple) else np.asarray(rest[0]).T)
    if len(rest) != len(names):
        raise BadValue(f"returned {len(rest)} derived values, where derived names {len(names)},")
    if not count and all(isinstance(each, float) for each in rest):
        return found, *rest
    table = np.empty((count or 1, 1 + len(names)))
    table[:, 0] = found
    for column, name, each in zip(table.T[1:], names, rest, strict=True):
        if (array := _reals(each, count, "fiub")).size not in (1, count):
            raise BadValue(f"returned shape {array.shape} for {name}, not one number a point,")
        column[:] = array.ravel()
    return table if count else table[0]
