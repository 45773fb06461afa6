"""Dataclasses that are stored as plain data, and restored with the same bits."""

import json
import math
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from pytemper.core import stored
from pytemper.storage.tree import Tree

DTYPES = {"f": np.float64, "i": np.int64, "b": np.bool_}


class Record:
    """A dataclass whose fields are arrays, numbers, text, None, records or lists of those."""

    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Record.kinds[cls.__name__] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        # Sums and products round by memory layout, so a live array must have a restored one's.
        if isinstance(value, np.ndarray):
            value = np.ascontiguousarray(value)
        object.__setattr__(self, name, value)


def pack(value: Any) -> Tree:
    """Its structure as the bytes of a JSON text, and the contents of its arrays end to end.

    A reference can have thousands of small arrays, which would each be slow to store.
    """
    arrays = [np.zeros(0)]

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value.ravel())
            return {"array": value.dtype.kind, "shape": value.shape}
        if isinstance(value, list):
            return [outline(item) for item in value]
        if isinstance(value, Record):
            names = [field.name for field in fields(value)]  # type: ignore[arg-type]
            parts = {name: outline(getattr(value, name)) for name in names}
            return {"record": type(value).__name__, "fields": parts}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(outline(value), separators=(",", ":"))
    return {"outline": np.frombuffer(text.encode(), np.uint8), "numbers": np.concatenate(arrays)}


def unpack(tree: Tree) -> Any:
    used = 0

    def filled(outline: Any) -> Any:
        nonlocal used
        if isinstance(outline, list):
            return [filled(item) for item in outline]
        if not isinstance(outline, dict):
            return outline
        if "record" in outline:
            parts = {name: filled(part) for name, part in outline["fields"].items()}
            return Record.kinds[outline["record"]](**parts)
        first, used = used, used + math.prod(outline["shape"])
        return numbers[first:used].astype(DTYPES[outline["array"]]).reshape(outline["shape"])

    try:
        numbers = np.asarray(tree["numbers"], float)
        value = filled(json.loads(np.asarray(tree["outline"], np.uint8).tobytes()))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise stored.invalid("state", "cannot be read") from None
    if numbers.shape != (used,):
        raise stored.invalid("state", f"has the shape {numbers.shape}")
    return value
