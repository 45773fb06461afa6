"""The result file: HDF5 behind a header with the SHA-256 of all that follows it.

A file is never changed in place. A new one is written beside it and renamed over it, so a kill
leaves the old one, and a reader keeps the version that it opened. No lock is needed.
"""

import contextlib
import glob
import hashlib
import io
import os
import secrets
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from pytemper.storage.tree import Shards, Tree

FORMAT_VERSION = 1
HEADER_BYTES = 512
MAGIC = b"pytemper sha256 "
# Larger arrays stay in the file until they are asked for.
EAGER_BYTES = 1 << 20


def _header_for(stream: io.BufferedIOBase) -> bytes:
    stream.seek(HEADER_BYTES)
    digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return (MAGIC + digest.encode() + b"\n").ljust(HEADER_BYTES, b"\0")


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)


class Snapshot:
    """A result file as it stood when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._stream = path.open("rb")
        except OSError as error:
            raise ValueError(f"cannot read {path}: {_reason(error)}") from None
        weakref.finalize(self, self._stream.close)
        self.header = self._stream.read(HEADER_BYTES)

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
        if self.header != _header_for(self._stream):
            raise ValueError(f"{self.path} is damaged: its contents do not match its checksum")
        return self

    def jobs(self) -> dict[str, str]:
        """Each run's job, by name."""
        with self.open() as file:
            return {name: group.attrs["job"] for name, group in file["runs"].items()}

    def read(self, run: str) -> Tree:
        with self.open() as file:
            return self._read(file["runs"][run])

    def _read(self, group: Any) -> Tree:
        tree = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in group.attrs.items()
        }
        for name, member in group.items():
            if isinstance(member, h5py.Group):
                tree[name] = self._read(member)
            else:
                tree[name] = member[()] if member.nbytes <= EAGER_BYTES else Stored(self, member)
        return tree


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


def _write(group: Any, tree: Tree) -> None:
    for name, leaf in tree.items():
        if isinstance(leaf, dict):
            _write(group.create_group(name), leaf)
        elif isinstance(leaf, Shards):
            dataset = group.create_dataset(name, leaf.shape, leaf.dtype)
            for index, piece in leaf.pieces:
                dataset[index] = piece
        elif isinstance(leaf, np.ndarray):
            group.create_dataset(name, data=leaf)
        else:
            group.attrs[name] = leaf


class _Patient:
    """A stream that keeps its first write error for later.

    HDF5 cannot close a file whose writes fail, and may then crash the process at exit.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return getattr(self._stream, name)(*arguments)
            except OSError as error:
                self.error = self.error or error
                return 0

        return call


class Output:
    """The file that a job writes. `last` is its latest version, if there is one."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"cannot write {path}: it is not a regular file")
        # An empty file holds nobody's job: mktemp makes them.
        self.last = Snapshot(path).verify() if self._header() else None

    def _header(self) -> bytes:
        return Snapshot(self.path).header if self.path.exists() else b""

    def _draft_name(self, token: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{token}.tmp")

    def tidy(self) -> None:
        """Remove the drafts that killed runs left."""
        for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 8}.tmp"):
            with contextlib.suppress(OSError):
                draft.unlink()

    def write(self, runs: dict[str, Tree | None]) -> None:
        """Replace the file with one of these runs; a None is kept as it stands."""
        with self._draft() as file:
            file.attrs.update(format="pytemper", format_version=FORMAT_VERSION)
            group = file.create_group("runs", track_order=True)
            for name, tree in runs.items():
                if tree is not None:
                    _write(group.create_group(name), tree)
                elif self.last is not None:
                    with self.last.open() as old:
                        old.copy(old["runs"][name], group, name)

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Any]:
        draft = self._draft_name(secrets.token_hex(4))
        try:
            with draft.open("x+b") as stream:
                patient = _Patient(stream)
                try:
                    with h5py.File(patient, "w", libver="v110", userblock_size=HEADER_BYTES) as f:
                        yield f
                finally:
                    if patient.error:
                        raise patient.error
                header = _header_for(stream)
                stream.seek(0)
                stream.write(header)
                stream.flush()
                os.fsync(stream.fileno())
            if self._header() not in (b"", self.last and self.last.header) or not draft.exists():
                raise OSError("another process has written it since this one last did")
            if self.path.exists():
                shutil.copymode(self.path, draft)
            written = Snapshot(draft)
            draft.replace(self.path)
            self.last = written
        except OSError as error:
            raise OSError(f"cannot write {self.path}: {_reason(error)}") from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
