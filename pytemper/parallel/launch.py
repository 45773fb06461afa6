"""Starting MPI, if a launcher started this process, and checking that the two belong together."""

import functools
import os
import sys
from typing import Any

# How launchers tell a process the number of ranks. SLURM_NTASKS is set in the batch shell too.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID")
LOCAL_SIZE_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


@functools.cache
def crowded() -> bool:
    """Whether this node has more ranks than cores, as when 16 are tried on a laptop."""
    return max(int(os.getenv(name, 1)) for name in LOCAL_SIZE_VARIABLES) > (os.cpu_count() or 1)


def mpi() -> Any:
    """mpi4py's MPI module, once there is a communicator."""
    return sys.modules["mpi4py.MPI"]


def _mismatch(what: str) -> ValueError:
    library = " ".join(mpi().Get_library_version().splitlines()[0].split(",")[0].split())
    return ValueError(f"{what}: use the launcher that belongs to the library in use, {library}")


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
        # Such an MPICH would abort as it starts, with no word of the remedy.
        version = MPI.Get_library_version().lower()
        only_pmix = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
        if only_pmix and "mpich configure" in version and "pmix" not in version:
            raise _mismatch("the launcher speaks PMIx, as Open MPI's does, but MPI does not")
        MPI.Init_thread()


def launched() -> Any:
    """The communicator of all ranks, or None if this is a lone process."""
    sizes = [(name, os.environ[name]) for name in SIZE_VARIABLES if name in os.environ]
    name, size = sizes[0] if sizes else ("", "")
    ranked = any(variable in os.environ for variable in RANK_VARIABLES)
    if "mpi4py.MPI" not in sys.modules and (size == "1" or not (size or ranked)):
        return None
    _start()
    if size and size != "1" and mpi().COMM_WORLD.size == 1:
        raise _mismatch(f"the launcher started {size} ranks ({name}), but MPI sees 1")
    return mpi().COMM_WORLD
