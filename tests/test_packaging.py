"""Installed copies, outside the checkout, give the checkout's numbers."""

import json
import subprocess
import sys
import venv

import pytest
from harness import ENVIRONMENT, TESTS

pytestmark = pytest.mark.validation


def summary(*python, cwd, ranks=()):
    options = {"cwd": cwd, "env": ENVIRONMENT, "check": True, "capture_output": True}
    subprocess.run([*ranks, *python, "-m", "pytemper"], **options)
    report = subprocess.run(
        [*python, "-m", "pytemper", "report", "pytemper.h5", "--json"], **options
    )
    (cwd / "pytemper.h5").unlink()
    return json.loads(report.stdout) | {"machine": None}


@pytest.mark.parametrize("source", ["sdist", "wheel", "git"])
def test_an_installed_copy(source, tmp_path):
    """Only the copy from git has an MPI library."""
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    wanted = f"pytemper[mpich] @ git+file://localhost{TESTS.parent}"
    if source != "git":
        subprocess.run(["git", "clone", "-q", TESTS.parent, tmp_path / "clone"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "build"], check=True)
        subprocess.run([python, "-m", "build", f"--{source}", tmp_path / "clone"], check=True)
        (wanted,) = (tmp_path / "clone/dist").iterdir()
    subprocess.run([python, "-m", "pip", "install", "-q", wanted], check=True)
    ranks = [tmp_path / "env/bin/mpirun", "-n", "16"] if source == "git" else []
    assert summary(python, cwd=tmp_path, ranks=ranks) == summary(sys.executable, cwd=tmp_path)
