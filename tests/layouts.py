"""A small job file for each layout of two ranks, of about a third of a second."""

import functools
import tempfile
from pathlib import Path

import pytest
from harness import fingerprint

import pytemper as pt
from pytemper.parallel.world import World
from pytemper.running import jobfile
from pytemper.running.runner import execute
from pytemper.running.stopping import Alarm

JOBS = {
    "torus": """sweeps = 20_000
        model = {kind = "lattice", shape = [128, 96]}
        method = {kind = "simulated-tempering", t_min = 1.5, t_max = 2}""",
    "replica per rank": """sweeps = 20_000
        model = {kind = "lattice", shape = [20, 18], couplings = "gaussian"}
        method = {kind = "parallel-tempering", levels = 4}""",
    "ensemble": """sweeps = 20_000
        model = {kind = "lattice", shape = [4, 4, 4], samples = 128}""",
    "independent chains": """sweeps = 10_000
        draw_limit = 1024
        model = {kind = "density", log_prob = "mixture", start = [0, 0, 0]}""",
}
_FOLDER = tempfile.TemporaryDirectory()
on_every_layout = pytest.mark.parametrize("layout", JOBS)


def write(layout, folder, name="job.toml"):
    (folder / name).write_text(f"seed = 5\ntune_sweeps = 900\n{JOBS[layout]}")
    return folder / name


@functools.cache
def _file(layout):
    return write(layout, Path(_FOLDER.name), f"{layout}.toml")


def run(layout, output=None, comm=None, **settings):
    jobs, _ = jobfile.read_jobs(_file(layout), [settings])
    return execute(jobs, output, World.of(comm), Alarm(), False)["run"]


@functools.cache
def undisturbed(layout, **settings):
    return fingerprint(run(layout, **settings))


def assert_undisturbed(layout, output, **settings):
    """The file has the bits of a run that nothing happened to, and no hidden file is beside it."""
    result = pt.load(output)
    assert result.finished
    assert fingerprint(result) == undisturbed(layout, **settings)
    assert not list(output.parent.glob(".*"))
