"""The result file: HDF5 behind a header with the SHA-256 of all that follows it."""

import contextlib
import errno
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py

from pytemper.storage import lazy
from pytemper.storage.contents import Contents, Copy, OpenFile, Reader, unnamed_copy
from pytemper.storage.tree import Tree

FORMAT_VERSION = 2
HEADER_BYTES = 512
MAGIC = b"pytemper sha256 "
# The private copy of a larger file is kept on disk rather than in memory.
IN_MEMORY_BYTES = 1 << 22
READ_ATTEMPTS = 5
# NFS shows another node's changes to a folder within this time, by default (nfs(5), acdirmax).
LAG_SECONDS = 60.0


def header_for(stream: Any) -> bytes:
    stream.seek(HEADER_BYTES)
    digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return (MAGIC + digest.encode() + b"\n").ljust(HEADER_BYTES, b"\0")


def reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)


def _version_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is replaced or written to."""
    with contextlib.suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return ()


class Snapshot:
    """A result file as it stood when it was opened.

    By default it reads the file itself, which suits a job that holds the file's lock. Whatever
    outlives the job must come from a `detached` snapshot, which reads a private copy.
    """

    def __init__(self, path: Path, contents: Contents | None = None) -> None:
        self.path = path
        try:
            self._contents = contents or OpenFile(path)
            self.header = self._header()
        except OSError as error:
            raise ValueError(f"cannot read {path}: {reason(error)}") from error

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        """A detached snapshot of a file that a job may replace at any moment."""
        attempts = READ_ATTEMPTS
        while True:
            before, attempts = _version_of(path), attempts - 1
            try:
                with contextlib.closing(cls(path)) as snapshot:
                    return snapshot.detached()
            except ValueError as error:
                # On NFS, a file that another node replaces goes stale under its readers.
                stale = getattr(error.__cause__, "errno", None) == errno.ESTALE
                if not attempts or not (stale or _version_of(path) != before):
                    raise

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

    @property
    def large(self) -> bool:
        return self._contents.size > IN_MEMORY_BYTES

    def detached(self) -> "Snapshot":
        """A verified private copy. It holds no descriptor, and never reads the file again."""
        if not self.header.startswith(MAGIC):
            self.verify()  # refuses it without first making a copy
        if self.large:
            with self.copied() as (snapshot, _):
                return snapshot
        try:
            return self._checked(Copy(Reader(self._contents).readall()))
        except OSError as error:
            raise ValueError(f"cannot read {self.path}: {reason(error)}") from error

    @contextlib.contextmanager
    def copied(self) -> Iterator[tuple["Snapshot", IO[bytes]]]:
        """A detached snapshot on disk and, within the block, the unnamed file that it maps."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(unnamed_copy(self._contents, self.path.parent))
                copy = Copy.mapping(file)
            except OSError as error:
                raise ValueError(
                    f"cannot make a temporary copy of {self.path}: {reason(error)}; "
                    "TMPDIR must name a folder with room for it"
                ) from error
            yield self._checked(copy), file

    def _checked(self, copy: Copy) -> "Snapshot":
        snapshot = Snapshot(self.path, copy)
        if snapshot.header != self.header:
            raise self._overwritten()
        return snapshot.verify()

    def close(self) -> None:
        if isinstance(self._contents, OpenFile):
            self._contents.close()

    def _header(self) -> bytes:
        return Reader(self._contents).read(HEADER_BYTES) or b""

    def _overwritten(self) -> ValueError:
        return ValueError(f"{self.path} was overwritten while it was being read")

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The HDF5 file. Raises at the end if it was overwritten in place, as `cp` does."""
        contents = self._contents
        try:
            with h5py.File(Reader(contents), "r") as file:
                yield file
        finally:
            resized = isinstance(contents, OpenFile) and contents.present_size() != contents.size
            if resized or self._header() != self.header:
                raise self._overwritten()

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
        if self.header != header_for(Reader(self._contents)):
            raise ValueError(f"{self.path} is damaged: its contents do not match its checksum")
        return self

    def headings(self) -> dict[str, Tree]:
        """Each run's attributes, by name."""
        with self.open() as file:
            return {name: lazy.attributes(run) for name, run in file["runs"].items()}

    def read(self, run: str) -> Tree:
        with self.open() as file:
            return lazy.tree_of(file["runs"][run], self.open)
