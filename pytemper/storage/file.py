"""The result file: HDF5 behind a header with the SHA-256 of all that follows it."""

import contextlib
import hashlib
import io
import os
import time
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from pytemper.storage.tree import Tree

FORMAT_VERSION = 1
HEADER_BYTES = 512
MAGIC = b"pytemper sha256 "
# Larger arrays stay in the file until they are asked for.
EAGER_BYTES = 1 << 20
# NFS shows another node's changes to a folder within this time, by default (nfs(5), acdirmax).
LAG_SECONDS = 60.0


def header_for(stream: io.BufferedIOBase) -> bytes:
    stream.seek(HEADER_BYTES)
    digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return (MAGIC + digest.encode() + b"\n").ljust(HEADER_BYTES, b"\0")


def reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)


class Snapshot:
    """A result file as it stood when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._stream = path.open("rb")
        except OSError as error:
            raise ValueError(f"cannot read {path}: {reason(error)}") from None
        weakref.finalize(self, self._stream.close)
        self.header = self._stream.read(HEADER_BYTES)

    @classmethod
    def awaited(cls, path: Path, header: bytes) -> "Snapshot":
        """The version that another rank wrote, which a shared file system may be slow to show."""
        deadline = time.monotonic() + LAG_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(ValueError, OSError):
                if (snapshot := cls(path)).header == header:
                    return snapshot
            time.sleep(0.1)
        raise ValueError(f"not all ranks see the same {path}: put it on a shared file system")

    def open(self) -> Any:
        return h5py.File(self._stream, "r")

    def verify(self) -> "Snapshot":
        """Refuse a file that is not ours, is newer than this release, or is damaged."""
        version = None
        # The root group's header has a checksum of its own, so damage can only raise here.
        with contextlib.suppress(Exception), self.open() as file:
            version = int(file.attrs["format_version"])
        if version is None and not self.header.startswith(MAGIC):
            raise ValueError(f"{self.path} is not a pytemper file, or is damaged")
        if version is not None and version > FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, which is newer than this "
                f"pytemper's {FORMAT_VERSION}: upgrade pytemper"
            )
        if self.header != header_for(self._stream):
            raise ValueError(f"{self.path} is damaged: its contents do not match its checksum")
        return self

    def jobs(self) -> dict[str, str]:
        """Each run's job, by name."""
        with self.open() as file:
            return {name: group.attrs["job"] for name, group in file["runs"].items()}

    def read(self, group: str) -> Tree:
        """A run by its name, or any group by its path."""
        with self.open() as file:
            return self._read(file["runs"][group])

    def _read(self, group: Any) -> Tree:
        tree = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in group.attrs.items()
        }
        for name, member in group.items():
            if isinstance(member, h5py.Group):
                tree[name] = Numbered(self, member) if "0" in member else self._read(member)
            else:
                tree[name] = member[()] if member.nbytes <= EAGER_BYTES else Stored(self, member)
        return tree


class Numbered(Mapping[str, Tree]):
    """A group of groups, such as a run's chains. Each is read when asked for: a rank needs few."""

    def __init__(self, snapshot: Snapshot, group: Any) -> None:
        self._snapshot, self._paths = snapshot, {name: f"{group.name}/{name}" for name in group}

    def __getitem__(self, name: str) -> Tree:
        return self._snapshot.read(self._paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Stored:
    """An array in a snapshot, read when it is indexed."""

    def __init__(self, snapshot: Snapshot, dataset: Any) -> None:
        self._snapshot, self._name = snapshot, dataset.name
        self.shape: tuple[int, ...] = dataset.shape

    def __getitem__(self, index: Any) -> NDArray[Any]:
        with self._snapshot.open() as file:
            return file[self._name][index]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self[()],)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[()], dtype)
