"""HDF5 groups as trees, whose large parts are read only when they are used."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import h5py
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from pytemper.storage.tree import Tree

EAGER_BYTES = 1 << 20  # a larger array is read only when it is indexed
Opener = Callable[[], AbstractContextManager[Any]]  # gives the HDF5 file


def attributes(group: Any) -> Tree:
    return {k: v.item() if isinstance(v, np.generic) else v for k, v in group.attrs.items()}


def tree_of(group: Any, opener: Opener) -> Tree:
    return attributes(group) | {name: value_of(member, opener) for name, member in group.items()}


def value_of(member: Any, opener: Opener) -> Any:
    if isinstance(member, h5py.Group):
        return Numbered(opener, member) if "0" in member else tree_of(member, opener)
    return member[()] if member.nbytes <= EAGER_BYTES else Stored(opener, member)


class Numbered(Mapping[str, Tree]):
    """A group of groups, such as a run's chains. Each is read when asked for: a rank needs few."""

    def __init__(self, opener: Opener, group: Any) -> None:
        self._opener, self._paths = opener, {name: f"{group.name}/{name}" for name in group}

    def __getitem__(self, name: str) -> Tree:
        with self._opener() as file:
            return tree_of(file[self._paths[name]], self._opener)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Stored(NDArrayOperatorsMixin):
    """An array in a file, read when it is indexed or used in arithmetic."""

    def __init__(self, opener: Opener, dataset: Any) -> None:
        self._opener, self._name = opener, dataset.name
        self.shape: tuple[int, ...] = dataset.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        with self._opener() as file:
            return file[self._name][index]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self[()],)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (each[()] if isinstance(each, Stored) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[()], dtype)
