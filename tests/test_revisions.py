"""An output outlives changes to defaults, options and analysis."""

import dataclasses
import json

import cases
import h5py
import pytest
from extensions import PottsChain, RandomSwaps
from harness import fingerprint

import pytemper as pt
from pytemper import extend
from pytemper.analysis import equilibration, measurements
from pytemper.core.description import REVISION
from pytemper.core.method import METHODS
from pytemper.running.job import Job

LATTICE = pt.Lattice((6, 6))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


def test_the_file_and_the_summary_give_the_revision(output):
    assert pt.run(LATTICE, sweeps=20, output=output).summary()["revision"] == REVISION
    with h5py.File(output) as file:
        run = file["runs/run"].attrs
        assert run["revision"] == run["first_revision"] == REVISION
        assert {"method", "method.t_min", "seed"} <= set(json.loads(run["defaults"]))
        assert "sweeps" not in json.loads(run["defaults"])


@pytest.mark.parametrize("method", [None, pt.ParallelTempering(t_max=3), pt.AcceleratedTempering()])
@pytest.mark.parametrize(
    "model", [LATTICE, pt.Density("periodic"), cases.PROBLEM], ids=lambda m: m.kind
)
def test_new_defaults_do_not_make_it_another_job(model, method, output, monkeypatch):
    whole = pt.run(model, method, 120, 1)
    pt.run(model, method, 100, 1, output, tune_sweeps=whole.job["tune_sweeps"])
    with monkeypatch.context() as patch:
        patch.setattr(Job, "_default_method", lambda *_: pt.Metropolis())
        patch.setattr("pytemper.running.job.FEWEST_CHAINS", 7)
        patch.setattr("pytemper.problems.problem.MOST_DEFAULT_MOVES", 1)
        patch.setattr("pytemper.densities.options.COMPILED_BATCH", 5)
        for kind in (pt.ParallelTempering, pt.AcceleratedTempering):
            patch.setattr(kind, "measure_every", lambda *_: 7)
        if not model.independent_chains:
            patch.setattr(
                "pytemper.methods.ladder.LadderMethod.with_temperatures",
                lambda m, _: m.within(0.3, 9),
            )
        assert fingerprint(pt.run(model, method, 120, output=output)) == fingerprint(whole)


def test_a_default_budget_is_reused(output, monkeypatch):
    first = pt.run(LATTICE, pt.Annealing(), output=output)
    monkeypatch.setattr(
        pt.Lattice, "traits", dataclasses.replace(LATTICE.traits, default_sweeps=50)
    )
    assert pt.run(pt.Lattice((6, 6)), pt.Annealing()).sweeps == 50
    assert pt.run(pt.Lattice((6, 6)), pt.Annealing(), output=output).sweeps == first.sweeps > 50


@pytest.mark.parametrize(
    "given",
    [{"method": pt.ParallelTempering(t_min=0.3)}, {"measure_every": 3}, {"trace_points": 8}],
)
def test_what_was_given_must_be_given_again(given, output):
    pt.run(LATTICE, sweeps=50, output=output, **given)
    with pytest.raises(ValueError, match="holds a different job"):
        pt.run(LATTICE, sweeps=60, output=output)


def later_version(**fields):
    """The method as a later release might have it."""
    fields = [(name, int, value) for name, value in fields.items()]
    kind = {"kind": RandomSwaps.kind}
    return dataclasses.make_dataclass(
        "Later", fields, bases=(RandomSwaps,), namespace=kind, frozen=True
    )


def test_a_new_option_is_read_as_what_its_absence_meant(output, monkeypatch):
    monkeypatch.setitem(METHODS, RandomSwaps.kind, RandomSwaps)
    pt.run(PottsChain(4), RandomSwaps((1, 2)), 20, output=output)
    later = later_version(
        every=dataclasses.field(default=5),
        plain=dataclasses.field(default=1),
        better=extend.option(9, formerly=0),
    )
    with pytest.raises(ValueError, match=r"its method.better is 0, not 3"):
        pt.run(PottsChain(4), later((1, 2), better=3), 30, output=output)
    for sweeps in (30, 40):
        method = pt.run(PottsChain(4), later((1, 2)), sweeps, output=output).job["method"]
        assert (method["every"], method["plain"], method["better"]) == (2, 1, 0)


@pytest.mark.parametrize("case", ["small ladder", "density", "tour"])
def test_a_later_revision_reports_the_same_numbers_and_doubts(case, output, monkeypatch):
    then = cases.run(case, output=output).summary()
    monkeypatch.setattr(measurements.Measurements, "after_burn_in", lambda data: data.bins(1))
    monkeypatch.setattr(equilibration, "FEWEST_ROUND_TRIPS", 10**9)
    assert pt.load(output).summary() != then
    monkeypatch.setattr("pytemper.results.base.REVISION", REVISION + 1)
    assert pt.load(output).summary() == then
