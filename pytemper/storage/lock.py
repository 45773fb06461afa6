"""Keeps a second run off an output, where the file system has locks.

The lock is on a hidden file beside the output, since one on the output would turn readers away.
It is a POSIX record lock, which ends with its process and does not pass to forked children.
"""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

# The ranks of a killed job may outlive its launcher by a moment.
PATIENCE_SECONDS = 3.0


class Lock:
    def __init__(self, output: Path) -> None:
        self._path = output.with_name(f".{output.name}.lock")
        self._descriptor: int | None = None
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._take():
            if time.monotonic() > deadline:
                raise ValueError(f"another run is writing {output}: wait, or choose another output")
            time.sleep(0.05)

    def _take(self) -> bool:
        """False if another process has it. Where it cannot be had at all, go on without."""
        try:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            return True
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed the file since it was opened here.
            taken = os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except OSError as error:
            taken = error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT)
        if not taken:
            os.close(self._descriptor)
        return taken

    def release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
