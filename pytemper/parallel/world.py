"""A group of ranks. A single process is a group too, and needs no MPI library."""

import contextlib
import itertools
import math
import os
import pickle
import resource
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from pytemper.parallel.launch import crowded, large_messages, launched, mpi

T = TypeVar("T")
ON_ALL_RANKS = "on_all_ranks"  # an attribute of the errors that every rank raises
# Before MPI 4, a message's length is a 32-bit integer.
GATHER_BYTES = 1 << 30


def _sleep_until(done: Callable[[], bool]) -> None:
    """Poll between sleeps, where MPI's own wait would spin. Each is 1/16 of the wait so far."""
    began = time.perf_counter()
    while not done():
        time.sleep(min((time.perf_counter() - began) / 16, 0.005))


def _pickled_size(value: object) -> int:
    """In bytes, found without copying the arrays in it."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, 5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def cgroup_limit(root: Path = Path("/")) -> float:
    """The least memory limit of this process's control groups and their parents, v1 or v2."""
    limit, mount = math.inf, root / "sys/fs/cgroup"
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    limit = min(limit, int((mount / controllers / folder / name).read_text()))
    return limit


class World:
    """Ranks that make the same calls in the same order."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size
        self._handles: list[Any] = []

    @classmethod
    def of(cls, comm: Any = None) -> "World":
        """The ranks of an mpi4py communicator; by default all that a launcher started."""
        if comm is None:
            comm = launched()
        elif not hasattr(comm, "Allreduce") or not comm:
            raise ValueError(f"comm must be an mpi4py communicator, not {comm!r}")
        return cls(comm if comm is not None and comm.size > 1 else None)

    def own(self, handle: T) -> T:
        """Have an MPI object freed when the enclosing `session` ends."""
        self._handles.append(handle)
        return handle

    def child(self, comm: Any) -> "World":
        world = World(self.own(comm))
        world._handles = self._handles
        return world

    def split(self, group: int) -> "World":
        """The ranks that name the same group."""
        return self if self.size == 1 else self.child(self.comm.Split(group, self.rank))

    def node(self) -> "World":
        """The ranks that can share memory with this one."""
        return self if self.size == 1 else self.child(self.comm.Split_type(mpi().COMM_TYPE_SHARED))

    @contextlib.contextmanager
    def session(self) -> Iterator["World"]:
        """These ranks on a communicator of their own. An error on one of them ends all."""
        older = len(self._handles)
        try:
            yield self.split(0)
        except BaseException as error:
            self.abort_unless_shared(error)
            raise
        finally:
            while len(self._handles) > older:
                self._handles.pop().Free()

    def abort_unless_shared(self, error: BaseException) -> None:
        """End all ranks, unless `together` raised this error. Others would wait for ever."""
        if self.size > 1 and not getattr(error, ON_ALL_RANKS, False):
            with contextlib.suppress(Exception):  # standard error may be closed
                print(f"pytemper: rank {self.rank} failed:", file=sys.stderr)
                traceback.print_exception(error)
                sys.stderr.flush()
            time.sleep(0.2)  # launchers drop output that they have yet to forward
            self.comm.Abort(1)

    def together(self, work: Callable[[], T]) -> T:
        """Do `work` on every rank. If it meets bad input or an I/O error on one, all raise."""
        failure: Exception | None = None
        try:
            value = work()
        except (ValueError, OSError) as error:
            failure = error
        if crowded():
            self.doze()
        if self.anywhere(failure is not None):
            first = next(error for error in self.gather(failure) if error is not None)
            failure = failure or first
            setattr(failure, ON_ALL_RANKS, True)
            raise failure
        return value

    def on_root(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0, and give all ranks its value or its error."""
        value: Any = self.together(work if self.rank == 0 else lambda: None)
        return self.share(value)

    def agree(self, value: Any, what: str) -> None:
        """Refuse to go on unless all ranks have an equal value."""
        if self.anywhere(value != self.share(value)):
            self.refuse(
                f"the ranks were given different {what}: for a run of its own on each rank, "
                "pass comm=MPI.COMM_SELF or set PYTEMPER_MPI=0"
            )

    def refuse(self, cause: str) -> NoReturn:
        """Raise for bad input that every rank has found."""
        error = ValueError(cause)
        setattr(error, ON_ALL_RANKS, True)
        raise error

    def share(self, value: T) -> T:
        """Rank 0's value."""
        return value if self.size == 1 else large_messages(self.comm).bcast(value)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.size == 1:
            return [value]
        # pkl5's allgather sends a message for each pair of ranks, so small values avoid it.
        small = _pickled_size(value) <= GATHER_BYTES // self.size
        return [
            found[0] if found else large_messages(self.comm).bcast(value, rank)
            for rank, found in enumerate(self.comm.allgather((value,) if small else ()))
        ]

    def anywhere(self, flag: bool) -> bool:
        """Whether it is true on any rank."""
        if self.size == 1:
            return flag
        count = np.array([flag], np.int64)
        self.add(count)
        return bool(count[0])

    def add(self, values: NDArray[Any]) -> None:
        """Sum an array of integers over the ranks, in place."""
        if self.size > 1:
            self.comm.Allreduce(mpi().IN_PLACE, values)

    def greatest(self, values: NDArray[Any]) -> None:
        """Take an array's maximum over the ranks, in place."""
        if self.size > 1:
            self.comm.Allreduce(mpi().IN_PLACE, values, mpi().MAX)

    def funnel(self, pieces: Iterable[T]) -> Iterator[T]:
        """Yield all ranks' pieces on rank 0, one at a time. Every rank must exhaust it."""
        if self.rank > 0:
            for piece in itertools.chain(pieces, [None]):
                self._send_to_root(piece)
            return
        yield from pieces
        for rank in range(1, self.size):
            while (piece := large_messages(self.comm).recv(source=rank)) is not None:
                yield piece

    def _send_to_root(self, piece: object) -> None:
        """Returns once rank 0 is receiving it, so that pieces do not pile up there."""
        request = large_messages(self.comm).issend(piece, 0)
        if crowded():
            _sleep_until(lambda: request.test()[0])
        else:
            request.wait()

    def doze(self) -> None:
        """Wait for all ranks, without the spinning that would take a core from those at work."""
        if self.size > 1:
            _sleep_until(self.comm.Ibarrier().Test)

    def memory(self) -> int:
        """The bytes that each rank can count on: its share of its node or of its job's limit."""
        hosts = self.gather(socket.gethostname())
        node = int(min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), cgroup_limit()))
        share = node // hosts.count(hosts[self.rank])
        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        return min(self.gather(share if limit == resource.RLIM_INFINITY else min(share, limit)))
