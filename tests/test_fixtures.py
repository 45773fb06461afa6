"""Files of format version 1 must open whole, report what they did, and carry on, in every release.

The release that wrote them stopped most half way, and its summaries are in v1-reported.json.
Neither they nor their jobs may change. Nothing here depends on today's random numbers.
"""

import json
import shutil

import cases
import exact
import h5py
import numpy as np
import pytest
from harness import SIGMAS, TESTS, assert_agrees, fingerprint

import pytemper as pt
from pytemper.analysis import chains, equilibration, measurements
from pytemper.cli import main
from pytemper.core.description import REVISION

FOLDER = TESTS / "fixtures"
L, PT, ST = pt.Lattice, pt.ParallelTempering, pt.SimulatedTempering
NODES = np.arange(24)
GRAPH = pt.Graph(NODES % 12, (NODES + 1 + NODES // 12 * 4) % 12, NODES % 3 - 0.75, 0.25)
CITIES = np.column_stack([NODES * 7 % 24, NODES * NODES % 11])
ONE = {"chains": 1}
FILLER = np.ones((5, 4, 2))
FILLER[::2, ::3], FILLER[-1, :, 0] = -1, 999
JOBS = {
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
    "defaults": (L((4, 4)), PT(), {}),
    "filler": (L((5, 4), FILLER, periodic=[False, True]), PT(levels=3), {}),
    "cool-density": (pt.Density("periodic", batch=1), pt.CoolWalking(levels=3), ONE),
    "tempered-density": (pt.Density("periodic", batch=1), ST(levels=3), ONE),
    "problem-solve": (cases.PROBLEM, None, ONE),
    "density": (pt.Density("mixture", start=[0], batch=1), PT(levels=3), ONE),
    "density-solve": (pt.Density("funnel", batch=1), None, ONE),
    "tour": (pt.Tour(CITIES), PT(levels=3), ONE),
    "tour-solve": (pt.Tour(CITIES), None, ONE),
    "problem": (cases.PROBLEM, PT(levels=3), ONE),
}
JOBS = {name: (*job[:2], job[2] | {"sweeps": 400}) for name, job in JOBS.items()}
REPORTED = json.loads((FOLDER / "v1-reported.json").read_text())
STUDY = """seed = 1
sweeps = 200
model = {kind = "lattice", shape = [4, 4]}
method = {kind = "metropolis"}
runs.cold.method.temperature = 1
runs.hot.method.temperature = 3
"""


def assert_reports(summary, then):
    for key, value in then.items():
        if key == "runs":
            for name, run in value.items():
                assert_reports(summary[key][name], run)
        elif key == "warnings":
            assert [[w["check"], w["temperatures"], w["samples"]] for w in summary[key]] == value
        else:
            assert summary[key] == value, key


@pytest.mark.parametrize("name", REPORTED)
def test_it_opens_whole_and_reports_what_it_did(name, tmp_path):
    path = FOLDER / f"v1-{name}.h5"
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 1
    found = pt.load(path)
    assert_reports(found.summary(), REPORTED[name])
    for result in getattr(found, "runs", {"run": found}).values():
        assert result.revision == 1
        assert fingerprint(result)
    assert main(["report", str(path)]) == main(["plot", str(path), f"-o{tmp_path}/a.svg"]) == 0


@pytest.mark.parametrize("name", ["parallel-tempering", "ensemble", "function-0", "tour", "study"])
def test_its_numbers_outlast_a_change_of_the_analysis(name, monkeypatch):
    monkeypatch.setattr(measurements.Measurements, "after_burn_in", lambda data: data.bins(1))
    monkeypatch.setattr(equilibration, "FEWEST_ROUND_TRIPS", 0)
    monkeypatch.setattr(equilibration, "FEWEST_INDEPENDENT_BINS", 10**6)
    monkeypatch.setattr(chains, "BLOCKS", 5)
    then = json.loads(json.dumps(REPORTED[name]))
    for run in then.get("runs", {"run": then}).values():
        del run["warnings"]  # format 1 stored the verdicts, but not their reasons
    assert_reports(pt.load(FOLDER / f"v1-{name}.h5").summary(), then)


def records_of(path):
    with h5py.File(path) as file:
        run = file["runs/run"]
        records = run.get("records") or run.get("chains/0/records")
        return records and (records["sums"][:], records["counts"][:], records.attrs["width"])


@pytest.mark.parametrize("name", JOBS)
def test_it_carries_on_from_its_states_and_records(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CASES", JOBS)
    original = FOLDER / f"v1-{name}.h5"
    path, stepwise = (shutil.copy(original, tmp_path / each) for each in ("a.h5", "b.h5"))
    old = pt.load(path)
    assert (old.sweeps, old.finished) == (250, False)
    untouched = cases.run(name, output=stepwise, time_limit=0)
    assert np.array_equal(untouched.final_states, old.final_states)
    step = cases.run_until(name, 251, monkeypatch, output=stepwise)
    assert (step.sweeps, step.revision) == (251, REVISION)
    assert np.array_equal(step.temperatures, old.temperatures)
    if before := records_of(original):
        sums, counts, width = records_of(stepwise)
        closed = len(before[0]) - 1 if name != "annealing" else 0
        assert width == before[2]
        assert np.array_equal(sums[:closed], before[0][:closed])
        assert counts.sum() >= before[1].sum() > 0
    resumed = cases.run(name, output=path)
    assert (resumed.sweeps, resumed.finished) == (400, True)
    assert np.all(resumed.best_energy <= old.best_energy + 1e-12)
    assert np.array_equal(resumed.trace["energy"][: len(old.trace["energy"])], old.trace["energy"])
    assert fingerprint(cases.run(name, output=stepwise)) == fingerprint(resumed)
    with h5py.File(path) as file:
        assert (file.attrs["format_version"], file["runs/run"].attrs["first_revision"]) == (2, 1)


@pytest.mark.parametrize("name", ["defaults", "simulated-tempering", "graph", "cool-walking"])
def test_what_it_goes_on_to_measure_is_exact(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CASES", JOBS)
    path = shutil.copy(FOLDER / f"v1-{name}.h5", tmp_path)
    result = cases.run(name, output=path, sweeps=200_000)
    model, method, _ = JOBS[name]
    if name == "defaults":
        assert_agrees(result, exact.Enumeration(model).observables(result.temperatures))
    fresh = pt.run(model, type(method)(temperatures=result.temperatures), 200_000, 5)
    error = np.hypot(result.error("energy"), fresh.error("energy"))
    assert np.all(np.abs(result.mean("energy") - fresh.mean("energy")) < SIGMAS * error)
    assert error.max() < 0.02


def test_a_finished_study_is_left_as_it_is_and_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FOLDER / "v1-study.h5", "old.h5")
    (tmp_path / "job.toml").write_text(STUDY)
    assert main(["run", "job.toml", "-o", "old.h5"]) == 0
    assert (tmp_path / "old.h5").read_bytes() == (FOLDER / "v1-study.h5").read_bytes()
    assert main(["run", "job.toml", "--set", "runs.hot.sweeps=300", "-o", "old.h5"]) == 0
    study = pt.load("old.h5")
    assert [(run.sweeps, run.revision) for run in study.runs.values()] == [
        (200, 1),
        (300, REVISION),
    ]
    assert_reports(study["cold"].summary(), REPORTED["study"]["runs"]["cold"])


def test_it_is_still_refused_to_another_job(tmp_path):
    path = shutil.copy(FOLDER / "v1-parallel-tempering.h5", tmp_path)
    model = JOBS["parallel-tempering"][0]
    for method in (PT(1, 3, levels=3), PT(1, 2), PT(1, 2, levels=3, replicas=4), None):
        with pytest.raises(ValueError, match="holds a different job"):
            pt.run(model, method, 400, output=path)


def test_files_of_one_function_pool_and_those_of_another_do_not():
    """The third function is the same but for a constant."""
    same, twin, other = (FOLDER / f"v1-function-{seed}.h5" for seed in range(3))
    assert len(pt.load([same, twin]).members) == 2
    assert [len(run.members) for run in pt.load([same, other, twin]).runs.values()] == [2, 0]
