"""The extra arguments of a user's function, which an output knows only by their digest."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np


def check_args(name: str, value: Any) -> tuple[Any, ...] | None:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{name} must be a tuple or a list; for one argument, write (data,)")
    return tuple(value) or None


def check_kwargs(name: str, value: Any) -> dict[str, Any] | None:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError(f"{name} must be a dictionary whose keys are the arguments' names")
    return dict(value) or None


def bound(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[Any], Any]:
    return lambda point: function(point, *args, **kwargs)


def digest(value: Any) -> dict[str, str]:
    """Of the numbers, text and arrays within a value.

    Other objects may hold caches or addresses, so only the function's values tell them apart.
    """
    total = hashlib.sha256()
    for piece in _pieces(value, ()):
        total.update(piece)
    return {"sha256": total.hexdigest()}


def _pieces(value: Any, enclosing: tuple[int, ...]) -> Iterator[Any]:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | bytes | int | float | complex | None):
        yield f"{value!r},".encode()
    elif isinstance(value, list | tuple | dict) and id(value) not in enclosing:
        if isinstance(value, dict):
            items = [part for key in sorted(value, key=str) for part in (key, value[key])]
        else:
            items = list(value)
        yield b"["
        for item in items:
            yield from _pieces(item, (*enclosing, id(value)))
        yield b"]"
    elif (array := _array_of(value)) is not None:
        yield f"{array.dtype}{array.shape}".encode()
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    else:
        yield b"object,"


def _array_of(value: Any) -> Any:
    """A NumPy, pandas or JAX array of plain values; else None."""
    try:
        array = np.asarray(value) if hasattr(value, "__array__") else None
    except Exception:  # an array on a GPU, for one, may refuse
        return None
    return None if array is None or array.dtype.hasobject else array
