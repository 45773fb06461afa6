"""Memory that the ranks of a node share, for messages so short that MPI's overhead would rule."""

import resource
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pytemper.kernels.mailbox import SharedMailbox
from pytemper.parallel.launch import mpi
from pytemper.parallel.world import World

LARGEST_MESSAGE = 2**17  # bytes
LINE = 128  # bytes in a cache line, which two ranks must not both write to
SHARED_FILES = Path("/dev/shm")


def _has_room(ranks: int) -> bool:
    """MPI keeps shared memory in a file, and cannot recover if that fails."""
    need, limit = 8 * ranks * LARGEST_MESSAGE, resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    free = shutil.disk_usage(SHARED_FILES).free if SHARED_FILES.is_dir() else need
    return free >= need and (limit == resource.RLIM_INFINITY or limit >= need)


def mailbox_of(world: World, size: int, peers: Iterable[int] | None = None) -> SharedMailbox | None:
    """A mailbox for messages of `size` bytes between `peers`, by default all ranks.

    None if the messages are long, there is no room, or the ranks are not on one node.
    """
    if world.size == 1:
        return None
    node = world.child(world.comm.Split_type(mpi().COMM_TYPE_SHARED))
    largest = np.array([size, not _has_room(world.size)])
    world.greatest(largest)
    if node.size < world.size or largest[0] > LARGEST_MESSAGE or largest[1]:
        return None
    shape = world.size, 2, LINE * (2 + int(largest[0]) // LINE)
    total = int(np.prod(shape))
    window = mpi().Win.Allocate_shared((total + LINE) * (world.rank == 0), comm=world.comm)
    memory = world.own(window).Shared_query(0)[0]
    buffers = np.frombuffer(memory, np.uint8, total, -memory.address % LINE).reshape(shape)
    buffers[world.rank] = 0
    world.comm.Barrier()
    others = sorted({*(range(world.size) if peers is None else peers)} - {world.rank})
    return SharedMailbox(buffers, world.rank, np.array(others, np.int64), world.comm.Iprobe)
