"""A run that is given no budget goes on until it is certified."""

import cases
import exact
import numpy as np
import pytest
from cases import Brief
from harness import SIGMAS, assert_agrees, fingerprint

import pytemper as pt


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


def test_a_run_that_is_certified_at_once_takes_one_round():
    lattice = pt.Lattice((4, 4))
    result = pt.run(lattice, seed=1)
    assert (result.equilibrated, result.sweeps) == (True, lattice.traits.default_sweeps)


def test_it_doubles_until_it_is_certified_and_is_then_right():
    lattice, method, lengths = (
        Brief((3, 4), "gaussian"),
        pt.ParallelTempering(1, 2, swap_every=4),
        [],
    )
    for seed in range(8):
        result = pt.run(lattice, method, seed=seed, measure_every=1)
        lengths.append(result.sweeps)
        assert result.finished
        assert result.equilibrated or result.sweeps == 800
        assert result.sweeps == 100 or result.sweeps // 2 < result.tuned_at
        if result.equilibrated:
            expected = exact.Enumeration(lattice).observables(result.temperatures)
            assert_agrees(result, {"energy": expected["energy"]}, precision=0.1)
    assert {200, 400} & set(lengths)
    assert set(lengths) <= {100, 200, 400, 800}


def test_a_doubt_that_no_longer_run_mends_ends_it():
    result = pt.run(Brief((8, 8), "gaussian"), pt.Metropolis(0.001), seed=1)
    assert (result.finished, result.sweeps) == (True, 100)
    assert not all(doubt.mendable for doubt in result.doubts)


def test_a_search_and_a_given_budget_take_one_round():
    assert pt.run(Brief((70, 5)), pt.Annealing()).sweeps == pt.solve(Brief((70, 5))).sweeps == 100
    assert pt.run(Brief((70, 5)), sweeps=100).sweeps == 100


@pytest.mark.parametrize("case", cases.ROUNDS)
def test_stopping_in_any_round_changes_no_bit(case, output, monkeypatch):
    monkeypatch.setattr(cases, "CASES", cases.ROUNDS)
    whole = cases.run(case)
    assert (whole.finished, whole.equilibrated) == (True, False)
    assert whole.sweeps // 2 < whole.tuned_at < whole.sweeps
    for stop in sorted({whole.sweeps * k // 16 + d for k in (1, 2, 3, 4, 8, 13) for d in (0, 1)}):
        assert not cases.run_until(case, stop, monkeypatch, output=output).finished
        assert not pt.load(output).finished
    assert fingerprint(cases.run(case, output=output)) == fingerprint(whole)
    before = output.read_bytes()
    assert cases.run(case, output=output).finished
    assert output.read_bytes() == before


def test_a_budget_may_be_given_later_and_taken_away(output):
    job = Brief((70, 5)), pt.ParallelTempering(0.5, 2)
    assert pt.run(*job, sweeps=50, seed=1, output=output).sweeps == 50
    assert pt.run(*job, output=output).sweeps == 800
    with pytest.raises(ValueError, match="it has run 800 sweeps, not 700"):
        pt.run(*job, sweeps=700, output=output)
    assert pt.run(*job, sweeps=900, output=output).sweeps == 900


def test_extending_an_uncertified_density_tunes_it_again(output):
    def banana(x):
        return -0.5 * (x[:, 0] ** 2 / 9 + (x[:, 1] - 0.2 * x[:, 0] ** 2) ** 2)

    job = pt.Density(banana, [(-20, 20), (-10, 90)], vectorized=True), pt.ParallelTempering()
    poor = pt.run(*job, evaluations=6000, seed=1, output=output)
    assert not poor.equilibrated
    better = pt.run(*job, evaluations=1_000_000, output=output)
    kept = pt.run(*job, evaluations=1_000_000, seed=1, tune_sweeps=poor.job["tune_sweeps"])
    assert better.tuned_at > poor.sweeps > kept.tuned_at
    assert better.ess.min() > 2 * kept.ess.min()
    assert abs(better.log_z - np.log(6 * np.pi)) < SIGMAS * better.log_z_error


@pytest.mark.parametrize(
    ("model", "ess", "cause"),
    [
        (pt.Lattice((4, 4)), 500, "only to sampling a density"),
        (pt.Density("mixture"), 5, "at least 100"),
    ],
)
def test_a_bad_ess_is_refused(model, ess, cause):
    with pytest.raises(ValueError, match=cause):
        pt.run(model, ess=ess)
