"""The one statistical check, and ways to compare and to launch runs."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import pytemper as pt

SIGMAS = 4.5
TESTS = Path(__file__).parent
# A virtual environment that is not activated still has its own mpirun.
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
ENVIRONMENT = os.environ | {
    "PATH": PATH,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OPENBLAS_NUM_THREADS": "1",
}
# The environment's MPI, and Debian's Open MPI: a launcher, and what selects its library.
LIBRARIES = {
    "default": ("mpirun", {}),
    "openmpi": ("mpirun.openmpi", {"MPI4PY_LIBMPI": "libmpi.so.40"}),
}
needs_open_mpi = pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="needs openmpi-bin")
on_both_libraries = pytest.mark.parametrize(
    "library", ["default", pytest.param("openmpi", marks=needs_open_mpi)]
)


def assert_agrees(result, expected, precision=0.03, sample=None):
    """Every value is within SIGMAS errors of the exact one, and the errors are small.

    The floor stands for states too rare for the run to meet, which no error bar can know of.
    """
    for name, exact in expected.items():
        mean, error = result.mean(name, sample), result.error(name, sample)
        floor = (40 if name == "specific_heat" else 2) / result.sweeps
        assert np.all(np.abs(mean - exact) <= SIGMAS * error + floor), (name, mean, exact, error)
        assert np.all(error <= precision * np.maximum(1, np.abs(exact))), (name, error)


def fingerprint(result):
    """All of a result that the guarantees cover."""
    summary = result.summary()
    del summary["machine"]
    arrays = [result.best_state, result.final_states, result.minima, *result.trace.values()]
    if result.draws is not None:
        arrays += [result.draws, *result.derived.values()]
    if "q2" in result.estimates:
        arrays.append(result.overlap_distribution()[1])
    return json.dumps(summary), [(array.shape, array.tobytes()) for array in arrays]


@contextlib.contextmanager
def started(*words, ranks=1, cwd=None, library="default", **variables):
    """Python with these arguments, under mpirun for several ranks. It ends with the block."""
    mpirun, chosen = LIBRARIES[library]
    launcher = [mpirun, "-n", str(ranks)] if ranks > 1 else []
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    options |= {"text": True, "cwd": cwd, "env": ENVIRONMENT | chosen | variables}
    with subprocess.Popen([*launcher, sys.executable, *map(str, words)], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                send(signal.SIGKILL, family(process.pid))


def ended(process, timeout=300):
    out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def first_is_quick(name, values):
    """Parametrize a slow test, so that all values but the first are among the validation runs."""
    first, *others = values
    later = (pytest.param(value, marks=pytest.mark.validation) for value in others)
    return pytest.mark.parametrize(name, [first, *later])


def launch(*words, timeout=300, **options):
    with started(*words, **options) as process:
        return ended(process, timeout)


def family(pid):
    """A process and its descendants, parents first."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []


def send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def wait_until(condition, timeout=120, nap=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(nap)
    return value


def sweeps_in(output):
    return pt.load(output).sweeps if output.exists() else 0
