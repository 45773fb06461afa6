"""The bytes of a file, read by position: from the file itself, or from a private copy."""

import contextlib
import ctypes
import io
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Protocol

CHUNK_BYTES = 1 << 20


class Contents(Protocol):
    size: int

    def read_into(self, buffer: memoryview, offset: int) -> int:
        """Fill the buffer as far as the contents go, and return the number of bytes read."""


class OpenFile:
    """A file on disk. It holds a descriptor until it is closed or collected."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self.close = weakref.finalize(self, self._file.close)
        self.size = self.present_size()

    def present_size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def read_into(self, buffer: memoryview, offset: int) -> int:
        done = 0
        while done < len(buffer):
            # One call reads at most 2 GiB.
            count = os.preadv(self._file.fileno(), [buffer[done : done + 2**30]], offset + done)
            if not count:
                break
            done += count
        return done


class Copy:
    """Bytes that nothing else can change, in memory or mapped from an unnamed file."""

    def __init__(self, data: Any) -> None:
        self._data = memoryview(data).cast("B")
        self.size = len(self._data)

    @classmethod
    def mapping(cls, file: IO[bytes]) -> "Copy":
        """Calls the C library, since before Python 3.13 `mmap.mmap` keeps a descriptor open."""
        libc, size = ctypes.CDLL(None, use_errno=True), os.fstat(file.fileno()).st_size
        pointer, length, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        libc.mmap.argtypes = pointer, length, integer, integer, integer, ctypes.c_long
        libc.mmap.restype, libc.munmap.argtypes = pointer, (pointer, length)
        address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == pointer(-1).value:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        copy = cls((ctypes.c_ubyte * size).from_address(address))
        # Exit handlers may still read a result, and the mapping ends with the process anyway.
        weakref.finalize(copy, libc.munmap, address, size).atexit = False
        return copy

    def read_into(self, buffer: memoryview, offset: int) -> int:
        part = self._data[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        return len(part)


class Reader(io.RawIOBase):
    """A stream with a position of its own, which no thread or forked process shares."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._position = contents, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._contents.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._contents.read_into(memoryview(buffer).cast("B"), self._position)
        self._position += count
        return count


@contextlib.contextmanager
def unnamed_copy(contents: Contents, spare_folder: Path) -> Iterator[IO[bytes]]:
    """A copy in the temporary folder or, if that has no room, in `spare_folder`."""

    def copied(folder: Path | None) -> IO[bytes]:
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
            source = Reader(contents)
            while chunk := source.read(CHUNK_BYTES):
                file.write(chunk)
            file.flush()
            on_failure.pop_all()
        return file

    try:
        file = copied(None)
    except OSError:
        file = copied(spare_folder)
    with file:
        yield file
