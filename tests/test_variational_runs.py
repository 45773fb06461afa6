"""Variational tempering as a job: budgets, stops, files, reports and pooling."""

import cases
import h5py
import numpy as np
import pytest
from harness import SIGMAS, fingerprint

import pytemper as pt
from pytemper.cli import main
from pytemper.densities.variational import records
from pytemper.densities.variational.moves import Menu
from pytemper.running.stopping import Alarm

BOX = [(-9, 9)] * 2
LOG_2PI = np.log(2 * np.pi)


def normal(x):
    return -0.5 * (x * x).sum(-1)


NORMAL = pt.Density(normal, BOX, vectorized=True)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


def test_it_is_the_default_unless_the_job_speaks_of_sweeps_or_plain_steps():
    def kind(density=NORMAL, **options):
        return pt.run(density, time_limit=0, **options).job["method"]["kind"]

    assert kind() == kind(evaluations=10**5) == "variational-tempering"
    assert kind(sweeps=100) == kind(pt.Density(normal, BOX, step=1)) == "parallel-tempering"
    with pytest.raises(ValueError, match="cannot have a reference density fitted"):
        pt.run(pt.Lattice((4, 4)), pt.VariationalTempering())


@pytest.mark.parametrize("case", cases.VARIATIONAL)
def test_stopping_at_any_stage_changes_no_bit(case, output, monkeypatch, capsys):
    monkeypatch.setattr(cases, "CASES", cases.VARIATIONAL)
    whole = cases.run(case)
    stops = {*np.linspace(1, whole.sweeps - 13, 7, dtype=int), *range(whole.sweeps)[-12::2]}
    for stop in sorted(stops):
        stopped = cases.run_until(case, stop, monkeypatch, output=output)
        assert (stopped.summary()["finished"], stopped.equilibrated) == (False, False)
        assert main(["report", str(output)]) == 0
    assert fingerprint(cases.run(case, output=output)) == fingerprint(whole)
    before = output.read_bytes()
    assert cases.run(case, output=output).finished
    assert output.read_bytes() == before


def test_a_slow_function_stops_within_a_step_and_loses_nothing(output, monkeypatch):
    calls, alarms, listening = [], [], Alarm.listening

    def log_prob(x):
        calls[-1] += 1
        if calls[-1] == 150 and len(calls) > 1:
            alarms[-1].ring()
        return normal(x)

    def run(**options):
        calls.append(0)
        return pt.run(pt.Density(log_prob, BOX), evaluations=2500, seed=1, chains=1, **options)

    monkeypatch.setattr(Alarm, "listening", lambda self: alarms.append(self) or listening(self))
    monkeypatch.setattr("pytemper.running.stopping.GRACE_SECONDS", 0)
    monkeypatch.setattr("pytemper.densities.variational.run.SLOW", 0)
    whole = run()
    while not (result := run(output=output)).finished:
        assert len(calls) < 40
    assert max(calls[1:]) <= 150 + 16
    assert fingerprint(result) == fingerprint(whole)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("budget", [800, 3000, 40_000])
def test_a_budget_is_nearly_used_and_never_exceeded(budget, vectorized):
    calls = []
    counted = lambda x: calls.append(x.size // 2) or normal(x)  # noqa: E731
    result = pt.run(pt.Density(counted, BOX, None, vectorized), evaluations=budget, seed=1)
    assert 0.8 * budget < sum(calls) == result.evaluations <= budget
    assert abs(result.log_z - LOG_2PI) < SIGMAS * result.log_z_error
    assert not result.equilibrated or result.ess.min() >= 4000


def test_a_larger_budget_searches_and_tunes_again(output):
    def narrow_and_broad(x):
        return np.logaddexp(normal(x + 4), normal((x - 5) / 0.2) + 2 * np.log(5))

    density = pt.Density(narrow_and_broad, BOX, vectorized=True)
    assert not pt.run(density, evaluations=800, seed=1, output=output).equilibrated
    result = pt.run(density, evaluations=250_000, output=output)
    assert result.equilibrated
    assert abs(result.log_z - np.log(2) - LOG_2PI) < SIGMAS * result.log_z_error < 0.05


def test_a_run_that_cannot_be_certified_ends_at_its_cap(monkeypatch):
    monkeypatch.setattr("pytemper.densities.variational.settings.CAP", 8000)
    result = pt.run(NORMAL, seed=1)
    assert (result.finished, result.equilibrated) == (True, False)
    assert result.evaluations <= 8000


def test_draws_are_thinned_to_their_limit_without_blame():
    result = pt.run(NORMAL, seed=1, ess=10_000, draw_limit=1024)
    assert result.draws.shape == (4, 1024, 2)
    assert result.equilibrated
    np.testing.assert_allclose(result.log_probs, normal(result.draws))


def test_an_initial_state_shows_a_mode_that_no_search_would_find():
    def needle(x):
        return np.logaddexp(normal(x), normal((x - 3) / 1e-5) + 2 * np.log(1e5))

    result = pt.run(pt.Density(needle, BOX, vectorized=True), seed=1, initial_state=[3, 3])
    np.testing.assert_allclose(result.mode_weights, 0.5, atol=0.03)


def test_another_function_or_a_damaged_state_is_refused(output):
    pt.run(NORMAL, evaluations=9000, seed=1, output=output)
    other = pt.Density(lambda x: 1.001 * normal(x), BOX, vectorized=True)
    with pytest.raises(ValueError, match="its function gave another value"):
        pt.run(other, evaluations=20_000, output=output)
    packed = records.pack(Menu.even(3))
    assert records.unpack(packed).shares.tolist() == [1 / 3] * 3
    for name in packed:
        with pytest.raises(ValueError, match="the output is damaged"):
            records.unpack(packed | {name: packed[name][:-1]})


def test_the_file_the_report_and_pooling(tmp_path, capsys):
    files = [str(tmp_path / f"{seed}.h5") for seed in range(2)]
    runs = [pt.run(NORMAL, seed=seed, output=file) for seed, file in enumerate(files)]
    with h5py.File(files[0]) as file:
        assert file["runs/run/results"].attrs["log_evidence"] == runs[0].log_evidence
        assert np.isin(runs[0].draws[0], file["runs/run/chains/0/space/draws"][:, 3:]).all()
    assert main(["report", files[0]]) == 0
    report = capsys.readouterr().out
    assert (
        report.index("log evidence") < report.index("log Z") < report.index("may have been missed")
    )
    assert main(["report", files[0], "--csv", "draws"]) == 0
    assert main(["plot", files[0], "-o", str(tmp_path / "run.svg")]) == 0
    assert capsys.readouterr().out.startswith("run,size,chain,draw,x0,x1")
    pooled = pt.load(files)
    assert (len(pooled.draws), pooled.equilibrated) == (8, True)
    assert pooled.evaluations == sum(run.evaluations for run in runs)
    assert pooled.log_z == pytest.approx(np.mean([run.log_z for run in runs]))
    assert pooled.smallest_basin < runs[0].smallest_basin
    assert abs(pooled.mean("specific_heat")[0] - 1) < SIGMAS * pooled.error("specific_heat")[0]
