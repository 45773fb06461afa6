"""Writing the result file.

A file is never changed in place. A new one is written beside it and renamed over it, so a kill
leaves the old one, and a reader keeps the version that it opened.
"""

import contextlib
import glob
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from pytemper.storage import lazy
from pytemper.storage.file import FORMAT_VERSION, HEADER_BYTES, Snapshot, header_for, reason
from pytemper.storage.lock import Lock
from pytemper.storage.tree import Branches, Shards, Tree


def _write(group: Any, tree: Tree) -> None:
    for name, leaf in tree.items():
        if isinstance(leaf, dict):
            _write(group.create_group(name), leaf)
        elif isinstance(leaf, Shards):
            dataset = group.create_dataset(name, leaf.shape, leaf.dtype)
            for index, piece in leaf.pieces:
                dataset[index] = piece
        elif isinstance(leaf, Branches):
            branches = group.create_group(name)
            for key, branch in leaf.pieces:
                _write(branches.create_group(key), branch)
        elif isinstance(leaf, np.ndarray):
            group.create_dataset(name, data=leaf)
        else:
            group.attrs[name] = leaf


def _as_written(group: Any, tree: Tree) -> Tree:
    """The tree, with what came in pieces now to be read from the group that it was written to."""

    def convert(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Shards | Branches):
            return lazy.value_of(group[name], lambda: contextlib.nullcontext(group.file))
        return _as_written(group[name], leaf) if isinstance(leaf, dict) else leaf

    return {name: convert(name, leaf) for name, leaf in tree.items()}


def _copy_permissions(source: Path, descriptor: int) -> None:
    """The mode and, as far as this user may set them, the group, owner and extended attributes.

    On Linux the attributes include the access control list.
    """
    old = source.stat()
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(source):
                with contextlib.suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(source, name))
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


class _ErrorDeferring:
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
    """The file that a job writes, until it is closed. `last` is its latest version, if any."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"cannot write {path}: it is not a regular file")
        self._lock = Lock(self.path)
        try:
            # An empty file, such as mktemp makes, may be overwritten.
            self.last = Snapshot(path).verify() if self._header() else None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    def _header(self) -> bytes:
        return Snapshot(self.path).header if self.path.exists() else b""

    def _draft_name(self, token: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{token}.tmp")

    def tidy(self) -> None:
        """Remove the drafts that killed runs left."""
        for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 8}.tmp"):
            with contextlib.suppress(OSError):
                draft.unlink()

    def write(
        self, runs: dict[str, Tree | None], more: Callable[[Tree], Tree] | None = None
    ) -> None:
        """Replace the file with one that holds these runs. A None keeps the run that is there.

        `more` works out further members of a run, once it can read the whole of it.
        """
        with self._draft() as file:
            file.attrs.update(format="pytemper", format_version=FORMAT_VERSION)
            group = file.create_group("runs", track_order=True)
            for name, tree in runs.items():
                if tree is not None:
                    _write(run := group.create_group(name), tree)
                    _write(run, more(_as_written(run, tree)) if more else {})
                elif self.last is not None:
                    with self.last.open() as old:
                        old.copy(old["runs"][name], group, name)

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Any]:
        draft = self._draft_name(secrets.token_hex(4))
        try:
            with draft.open("x+b") as stream:
                if self.path.exists():
                    _copy_permissions(self.path, stream.fileno())
                guarded = _ErrorDeferring(stream)
                try:
                    with h5py.File(guarded, "w", libver="v110", userblock_size=HEADER_BYTES) as f:
                        yield f
                finally:
                    if guarded.error:
                        raise guarded.error
                header = header_for(stream)
                stream.seek(0)
                stream.write(header)
                stream.flush()
                os.fsync(stream.fileno())
            self._commit(draft)
        except OSError as error:
            raise OSError(f"cannot write {self.path}: {reason(error)}") from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _commit(self, draft: Path) -> None:
        """Where there are no locks, a second run may have replaced the file or tidied the draft."""
        with contextlib.suppress(ValueError, FileNotFoundError):
            written = Snapshot(draft)
            if self._header() in (b"", self.last and self.last.header):
                draft.replace(self.path)
                self.last = written
                return
        raise OSError("another process has written it since this one last did")
