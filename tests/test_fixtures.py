"""Files of format version 1, each stopped half way, must open and resume in every release.

Neither they nor their jobs may change. As a script, this writes those that are missing.
"""

import shutil

import cases
import h5py
import numpy as np
import pytest
from harness import TESTS, fingerprint

import pytemper as pt
from pytemper.cli import main

FOLDER = TESTS / "fixtures"
L, PT, ST = pt.Lattice, pt.ParallelTempering, pt.SimulatedTempering
NODES = np.arange(24)
GRAPH = pt.Graph(NODES % 12, (NODES + 1 + NODES // 12 * 4) % 12, NODES % 3 - 0.75, 0.25)
CITIES = np.column_stack([NODES * 7 % 24, NODES * NODES % 11])
ONE = {"chains": 1}
SPINS = {
    "metropolis": (L((9, 6), field=0.5), pt.Metropolis(1.5), {}),
    "annealing": (L((6, 6), "gaussian"), pt.Annealing(schedule=[2.0, 1.0, 0.5]), {}),
    "simulated-tempering": (L((6, 6), periodic=False), ST(1, 2, levels=3), {}),
    "accelerated-tempering": (L((6, 6)), pt.AcceleratedTempering(1, 2, levels=3), {}),
    "cool-walking": (L((6, 6)), pt.CoolWalking(1, 2, levels=3), {}),
    "parallel-tempering": (L((16, 4)), PT(1, 2, levels=3), {}),
    "ensemble": (L((3, 3, 3), samples=16), PT(1, 2, levels=2), {"measure_every": 50}),
    "lattice-solve": (L((12, 12)), None, {}),
    "graph": (GRAPH, PT(1, 2, levels=3), {}),
    "graph-solve": (GRAPH, None, {}),
    "instance-solve": (pt.read(FOLDER / "four.qubo"), None, {}),
}
# Their last bits may differ between machines.
OTHERS = {
    "density": (pt.Density("mixture", start=[0], batch=1), PT(levels=3), ONE),
    "density-solve": (pt.Density("funnel", batch=1), None, ONE),
    "tour": (pt.Tour(CITIES), PT(levels=3), ONE),
    "tour-solve": (pt.Tour(CITIES), None, ONE),
    "problem": (cases.PROBLEM, PT(levels=3), ONE),
}
JOBS = {name: (*job[:2], job[2] | {"sweeps": 400}) for name, job in (SPINS | OTHERS).items()}
STUDY = """seed = 1
sweeps = 200
model = {kind = "lattice", shape = [4, 4]}
method = {kind = "metropolis"}
runs.cold.method.temperature = 1
runs.hot.method.temperature = 3
"""


@pytest.mark.parametrize("name", JOBS)
def test_it_opens_and_resumes(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CASES", JOBS)
    path = shutil.copy(FOLDER / f"v1-{name}.h5", tmp_path)
    old = pt.load(path)
    assert (old.sweeps, old.finished) == (250, False)
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 1
        for key, stored in file["runs/run/results/observables"].items():
            np.testing.assert_allclose(old.mean(key), stored["mean"], 1e-9, 1e-12)
    assert fingerprint(old)
    assert main(["report", path]) == 0
    resumed = cases.run(name, output=path)
    assert (resumed.sweeps, resumed.finished) == (400, True)
    assert np.all(resumed.best_energy <= old.best_energy)
    assert np.array_equal(resumed.trace["energy"][: len(old.trace["energy"])], old.trace["energy"])
    if name in SPINS:
        assert fingerprint(resumed) == fingerprint(cases.run(name))


def test_a_study_opens_and_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "v1-study.h5", "old.h5")
    assert [run.sweeps for run in pt.load("old.h5").runs.values()] == [200, 200]
    (tmp_path / "job.toml").write_text(STUDY + "tune_sweeps = 12")
    for output in ("old.h5", "new.h5"):
        assert main(["run", "job.toml", "--set", "sweeps=300", "-o", output]) == 0
    for run in ("cold", "hot"):
        assert fingerprint(pt.load("old.h5", run)) == fingerprint(pt.load("new.h5", run))


if __name__ == "__main__":
    cases.CASES = JOBS
    for name in JOBS:
        if not (path := FOLDER / f"v1-{name}.h5").exists():
            cases.run_until(name, 250, pytest.MonkeyPatch(), output=path)
