"""Telling whether this process is a rank of an MPI launch and, if it is, starting MPI."""

import contextlib
import functools
import os
import stat
import sys
from typing import Any

from pytemper.parallel.ancestry import ancestors, replaced_a_shell

# How launchers give the number of ranks, innermost first. SLURM_NTASKS would not do: it is set in
# the batch shell too.
SLURM_SIZE = "SLURM_STEP_NUM_TASKS"
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", SLURM_SIZE)
LOCAL_SIZE_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
# Set only by a launcher that can connect the ranks, which `srun --mpi=none` cannot.
RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PMI_ID",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
)
# Together these identify one task of one launch, even of a launch made inside another.
TASK_VARIABLES = (
    *SIZE_VARIABLES,
    *LOCAL_SIZE_VARIABLES,
    *RANK_VARIABLES,
    *("PMIX_NAMESPACE", "SLURM_STEP_ID", "SLURM_TASK_PID"),
)
_IMPORTED_BY = os.getpid()


@functools.cache
def crowded() -> bool:
    """Whether this node has more ranks than cores, as when 16 are tried on a laptop."""
    return max(int(os.getenv(name, 1)) for name in LOCAL_SIZE_VARIABLES) > (os.cpu_count() or 1)


def mpi() -> Any:
    """mpi4py's MPI module, once there is a communicator."""
    return sys.modules["mpi4py.MPI"]


def large_messages(comm: Any) -> Any:
    """The same communicator, with pickling methods that are not limited to 2 GiB."""
    from mpi4py.util import pkl5

    return pkl5.Intracomm(comm)


def _mismatch(what: str) -> ValueError:
    library = " ".join(mpi().Get_library_version().splitlines()[0].split(",")[0].split())
    return ValueError(
        f"{what}: use the launcher that belongs to the library in use, {library}; "
        "or set PYTEMPER_MPI=0 for a separate run in each task"
    )


def _start() -> None:
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            "started on several ranks, but mpi4py finds no MPI library: load your cluster's "
            "MPI module, or install pytemper's mpich extra"
        ) from error
    if not MPI.Is_initialized():
        # An MPICH built without PMIx would abort in MPI_Init, without saying why.
        version = MPI.Get_library_version().lower()
        only_pmix = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
        if only_pmix and "mpich configure" in version and "pmix" not in version:
            raise _mismatch("the launcher speaks PMIx, as Open MPI's does, but MPI does not")
        MPI.Init_thread()


def _running() -> bool:
    return "mpi4py.MPI" in sys.modules and mpi().Is_initialized()


def _size() -> tuple[str, str]:
    """The variable that gives the number of tasks, and its value; empty if there is none."""
    return next(
        ((name, os.environ[name]) for name in SIZE_VARIABLES if name in os.environ), ("", "")
    )


def _rank() -> str | None:
    return next((os.environ[name] for name in RANK_VARIABLES if name in os.environ), None)


def _one_of_several() -> bool:
    """Whether this process is, or descends from, one of several tasks of a launcher."""
    size = _size()[1]
    return size != "1" if size else _rank() is not None


def _started_directly() -> bool:
    """Whether the launcher ran this very command, rather than a shell or another program."""
    return not ancestors(TASK_VARIABLES) and not replaced_a_shell(TASK_VARIABLES)


def _forked() -> bool:
    """Whether this is a worker of another process, whose MPI it must not touch."""
    pools = sys.modules.get("multiprocessing")
    return os.getpid() != _IMPORTED_BY or bool(pools and pools.parent_process())


def _lost_connection() -> bool:
    """Whether the socket on which MPICH would reach its launcher was closed on the way here."""
    if _size()[0] != "PMI_SIZE" or "PMI_FD" not in os.environ:
        return False
    with contextlib.suppress(OSError, ValueError):
        return not stat.S_ISSOCK(os.fstat(int(os.environ["PMI_FD"])).st_mode)
    return True


def _is_rank() -> bool:
    """Whether the launcher's other tasks can be expected to join this process in MPI_Init."""
    if not _one_of_several():
        return False
    parents = ancestors(TASK_VARIABLES)
    if any(parent.takes_the_rank for parent in parents) or (parents and _lost_connection()):
        return False
    # Under `srun --pty` only task 0 has the terminal, and the other tasks' shells end at once.
    terminal = "SLURM_PTY_PORT" in os.environ
    prompt = hasattr(sys, "ps1") and not _by_mpirun()
    if terminal and (prompt or any(parent.interactive for parent in parents)):
        return False
    if _rank() is not None or _size()[0] != SLURM_SIZE or "I_MPI_PMI_LIBRARY" in os.environ:
        return True
    # Here srun has set up no MPI. Commands in a shell are a task farm. A command that srun ran
    # itself was meant to be parallel: some libraries connect anyway, and the rest are refused.
    task = os.getenv("SLURM_TASK_PID")
    return _started_directly() and (task == str(os.getpid()) or not (task or terminal))


def _by_mpirun() -> bool:
    return any(name in os.environ for name in LOCAL_SIZE_VARIABLES)


def by_shell_under_srun() -> bool:
    """Whether srun started a shell or a script, which may give each task a command of its own."""
    return SLURM_SIZE in os.environ and not _by_mpirun() and not _started_directly()


def alone_among_tasks() -> bool:
    """Whether a launcher started several tasks, but this process has not joined them."""
    return _one_of_several() and not _running()


def repeats_rank_zero() -> bool:
    """Whether a launcher gave rank 0 this same command, as far as can be told without MPI."""
    rank = _rank() or os.getenv("SLURM_PROCID", "0")
    return _one_of_several() and rank != "0" and _started_directly()


def launched() -> Any:
    """The communicator of all ranks, or None if this process runs alone."""
    choice = os.getenv("PYTEMPER_MPI", "")
    if choice not in ("", "0", "1"):
        raise ValueError(f"PYTEMPER_MPI must be 0 or 1, not {choice!r}")
    if choice == "0" or _forked():
        return None
    if _running() and mpi().COMM_WORLD.size > 1:
        return mpi().COMM_WORLD
    if choice != "1" and not _is_rank():
        return None
    _start()
    name, size = _size()
    if size not in ("", "1") and mpi().COMM_WORLD.size == 1:
        raise _mismatch(f"the launcher started {size} ranks ({name}), but MPI sees 1")
    return mpi().COMM_WORLD
