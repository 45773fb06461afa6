"""A way to stop in the middle of a search for modes, which cannot be checkpointed half done.

The run is checkpointed as it stood before the search, with the function's values since. When it
resumes, the search takes the same course, and gets that far without calling the function.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.storage.tree import Tree


class OutOfTime(Exception):
    """The job must stop, and the present search is given up."""


class Journal:
    """A function's values, by the digest of each batch of points. `overdue()` ends the search."""

    def __init__(self, overdue: Callable[[], bool], saved: Tree | None) -> None:
        self._overdue, self._checked, self._advanced = overdue, False, False
        self.found: Tree = {}  # the best point so far, for a run that gets no further
        self._recalled: dict[int, Floats] = {}
        if saved:
            batches = np.split(np.asarray(saved["values"]), np.asarray(saved["ends"]))
            self._recalled = dict(zip(np.asarray(saved["keys"]).tolist(), batches, strict=False))
        self._values = dict(self._recalled)

    def evaluate(self, function: Callable[[Floats], Floats], points: Floats) -> Floats:
        key = int.from_bytes(hashlib.sha256(points.data).digest()[:8])
        if key in self._recalled and not self._checked:
            self._checked = True
            if not np.array_equal(function(points), self._values[key], equal_nan=True):
                self.clear()  # the stored values are those of another function
        if key not in self._recalled:
            if self._advanced and self._overdue():
                raise OutOfTime
            self._values[key], self._advanced = function(points), True
        return self._values[key]

    def clear(self) -> None:
        self._recalled.clear()
        self._values.clear()

    def save(self) -> Tree:
        if not self._values:
            return {}
        return {
            **self.found,
            "keys": np.array(list(self._values), np.uint64),
            "ends": np.cumsum([len(values) for values in self._values.values()]),
            "values": np.concatenate(list(self._values.values())),
        }
