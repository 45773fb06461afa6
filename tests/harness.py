"""The one statistical check, and ways to compare and to launch runs."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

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
    "OPENBLAS_NUM_THREADS": "1",
}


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
        arrays.append(result.draws)
    if "q2" in result.estimates:
        arrays.append(result.overlap_distribution()[1])
    return json.dumps(summary), [(array.shape, array.tobytes()) for array in arrays]


def command(*words, ranks=1):
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, sys.executable, *map(str, words)]


def launch(*words, ranks=1, cwd=None, timeout=300, **variables):
    """Run Python with these arguments, under mpirun if there are several ranks."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = command(*words, ranks=ranks)
    with subprocess.Popen(arguments, cwd=cwd, env=ENVIRONMENT | variables, **options) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.terminate()
            try:
                process.wait(5)
            finally:
                process.kill()
            raise
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)
