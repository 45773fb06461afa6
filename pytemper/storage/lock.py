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

from pytemper.parallel.launch import alone_among_tasks

# The ranks of a killed job may outlive its launcher by a moment.
PATIENCE_SECONDS = 3.0
SEPARATE_TASKS = (
    "this is one of several tasks that MPI has not joined, so give each its own output; for one "
    "parallel run, use the launcher that belongs to the MPI library, such as srun --mpi=pmi2"
)


class Lock:
    def __init__(self, output: Path) -> None:
        self._path = output.with_name(f".{output.name}.lock")
        self._descriptor: int | None = None
        # Copies that a launcher started by mistake must not just take turns.
        separate = alone_among_tasks()
        deadline = time.monotonic() + (0 if separate else PATIENCE_SECONDS)
        while not self._take():
            if time.monotonic() >= deadline:
                remedy = SEPARATE_TASKS if separate else "wait, or choose another output"
                raise ValueError(f"another run is writing {output}: {remedy}")
            time.sleep(0.05)

    def _take(self) -> bool:
        """False if another process holds the lock. True also where locks are not supported."""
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
