"""Checkpoints: stopping, resuming, extending, and refusing what is not ours."""

import json

import cases
import h5py
import numpy as np
import pytest
from harness import fingerprint, first_is_quick

import pytemper as pt
from pytemper.cli import main
from pytemper.core.sampler import Sampler
from pytemper.running.stopping import Alarm
from pytemper.storage.file import Snapshot
from pytemper.storage.store import Store

LATTICE = pt.Lattice((20, 18))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


@pytest.mark.parametrize("case", cases.CASES)
def test_stopping_anywhere_changes_no_bit(case, output, monkeypatch):
    whole, sweeps = cases.run(case), cases.CASES[case][2]["sweeps"]
    tuning = whole.job["tune_sweeps"]
    stops = {*np.random.default_rng(0).integers(1, sweeps, 6).tolist(), 1, 20, tuning // 2, tuning}
    for stop in sorted(stop for stop in stops if 0 < stop < sweeps):
        stopped = cases.run_until(case, stop, monkeypatch, output=output)
        assert (stopped.sweeps, pt.load(output).summary()["finished"]) == (stop, False)
    assert fingerprint(cases.run(case, output=output)) == fingerprint(whole)
    assert fingerprint(pt.load(output)) == fingerprint(whole)
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize(
    "case", [name for name in cases.CASES if "anneal" not in name and "4D" not in name]
)
@pytest.mark.kernels
def test_an_extended_run_equals_a_fresh_one(case, output):
    first = cases.run(case, output=output, seed=None)
    longer = 3 * first.sweeps + 1
    recorded = {"tune_sweeps": first.job["tune_sweeps"]}
    # Without tune_sweeps, an uncertified density would tune again.
    kept = recorded if isinstance(cases.CASES[case][0], pt.Density) else {}
    extended = cases.run(case, output=output, sweeps=longer, seed=None, **kept)
    assert fingerprint(extended) == fingerprint(
        cases.run(case, sweeps=longer, seed=first.seed, **recorded)
    )


def test_a_finished_run_is_left_as_it_is(output):
    pt.run(LATTICE, sweeps=100, output=output)
    before = output.read_bytes()
    assert pt.run(LATTICE, sweeps=100, output=output).finished
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 2}, "its seed is 1, not 2"),
        ({"sweeps": 50}, "it has run 100 sweeps, not 50"),
        ({"tune_sweeps": 7}, "its tune_sweeps is 45, not 7"),
        ({"method": pt.SimulatedTempering(1, 3)}, "its method.t_max is 2.0, not 3.0"),
        ({"method": pt.Metropolis()}, "its method.kind"),
        ({"model": pt.Lattice((20, 18), seed=5)}, "its model.seed is 0, not 5"),
        ({"model": pt.Lattice((20, 18), field=np.eye(20, 18))}, "its model.field differs"),
        ({"initial_state": np.ones((20, 18))}, "its initial_state differs"),
    ],
)
def test_another_job_is_refused(change, cause, output):
    job = {"model": LATTICE, "method": pt.SimulatedTempering(1, 2), "sweeps": 100, "seed": 1}
    pt.run(**job, output=output)
    before = output.read_bytes()
    with pytest.raises(ValueError, match=f"holds a different job .{cause}"):
        pt.run(**job | change, output=output)
    assert output.read_bytes() == before


def test_annealing_cannot_be_extended(output):
    pt.run(LATTICE, pt.Annealing(), sweeps=100, output=output)
    with pytest.raises(ValueError, match="annealing cannot be extended"):
        pt.run(LATTICE, pt.Annealing(), sweeps=200, output=output)


def test_other_files_are_never_overwritten(output):
    with h5py.File(output, "w") as file:
        file["data"] = [1, 2]
    for content in (output.read_bytes(), b"notes"):
        output.write_bytes(content)
        with pytest.raises(ValueError, match="not a pytemper file"):
            pt.run(LATTICE, sweeps=10, output=output)
        assert output.read_bytes() == content


def test_any_damage_is_reported_and_left_alone(output):
    pt.run(LATTICE, sweeps=100, output=output)
    good, rng = output.read_bytes(), np.random.default_rng(1)
    spoiled = [good[:size] for size in (5, 600, len(good) // 2, len(good) - 1)]
    for at in [0, 30, 300, *range(512, 800, 5), *rng.integers(len(good), size=60)]:
        spoiled.append(good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :])
    for content in spoiled:
        output.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            pt.run(LATTICE, sweeps=200, output=output)
        assert output.read_bytes() == content


def test_a_newer_format_says_so(output):
    pt.run(LATTICE, sweeps=10, output=output)
    with h5py.File(output, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(ValueError, match="newer than this pytemper"):
        pt.load(output)


def test_h5py_alone_reads_the_results(output):
    result = pt.run(pt.Lattice((10, 70)), pt.SimulatedTempering(1, 2), 30_000, 1, output=output)
    with h5py.File(output) as file:
        run = file["runs/run"]
        assert json.loads(run.attrs["job"])["seed"] == result.seed
        assert np.array_equal(run["results/observables/energy/mean"], result.mean("energy"))
        axis = run["walkers"].attrs["packed_axis"]
        down = np.unpackbits(run["walkers/best_state"], axis, (10, 70)[axis], "little")
    assert np.array_equal(1 - 2 * down.astype(int), result.best_state)


def test_a_large_state_is_read_lazily_from_the_version_that_was_loaded(output):
    job = pt.Lattice((4096, 2100)), pt.Metropolis(1.0)
    early = pt.run(*job, sweeps=1, seed=1, output=output)
    assert not isinstance(early._tree["walkers"]["best_state"], np.ndarray)
    pt.run(*job, sweeps=3, output=output)
    assert np.array_equal(early.best_state, pt.run(*job, sweeps=1, seed=1).best_state)


def test_the_file_does_not_grow_with_the_run(output):
    sizes = []
    for sweeps in (2**12, 2**22):
        pt.run(pt.Lattice((4, 4)), pt.Metropolis(), sweeps=sweeps, output=output)
        sizes.append(output.stat().st_size)
    assert sizes[1] < sizes[0] + 4096


@first_is_quick("method", [pt.ParallelTempering(levels=2), pt.Annealing(), None])
def test_a_search_for_modes_stops_half_way_and_loses_nothing(method, output, monkeypatch):
    """Each start gets 50 evaluations, which is less than a search takes."""
    calls, alarms, listening = [], [], Alarm.listening

    def log_prob(x):
        calls[-1] += 1
        if calls[-1] == 50 and len(calls) > 1:
            alarms[-1].ring()
        return -np.abs(x * x - 1).sum()

    def run(**options):
        calls.append(0)
        options |= {"sweeps": 700, "tune_sweeps": 600, "chains": 1 + (method is None)}
        options |= {"model": pt.Density(log_prob, [(-3, 3)] * 3), "seed": 1}
        return pt.run(method=method, **options) if method else pt.solve(**options)

    monkeypatch.setattr(Alarm, "listening", lambda self: alarms.append(self) or listening(self))
    monkeypatch.setattr("pytemper.running.stopping.GRACE_SECONDS", 0)
    monkeypatch.setattr("pytemper.running.driver.STRETCH_SECONDS", 0)
    whole, stops = run(), []
    while not (result := run(output=output)).finished:
        stops.append((result.started, bool(result._tree["journals"])))
        assert len(stops) < 500
    assert {(False, True), (True, True)} <= set(stops)
    assert max(calls[1:]) < 100
    assert fingerprint(result) == fingerprint(whole)


def test_a_search_out_of_time_while_scouting_gives_its_best_point(output, monkeypatch, capsys):
    seen = []

    def log_prob(x):
        seen.append(-np.square(x - 1).sum())
        return seen[-1]

    monkeypatch.setattr("time.monotonic", lambda: len(seen) / 10)
    result = pt.solve(pt.Density(log_prob, [(-3, 3)] * 5), time_limit=10, seed=1, output=output)
    assert result.finished
    assert 100 <= result.evaluations == len(seen) < 130
    assert result.summary()["best_energy"] == -max(seen) == -log_prob(result.best_state)
    assert main(["report", str(output)]) == 0
    assert "searching for modes" in capsys.readouterr().out


def test_the_journal_of_another_function_is_not_believed(output, monkeypatch):
    def run(centre, **options):
        density = pt.Density(lambda x: -np.square(x - centre).sum(), [(-3, 3)] * 2)
        return pt.run(density, sweeps=300, seed=1, **options)

    monkeypatch.setattr("pytemper.running.stopping.GRACE_SECONDS", 0)
    assert not run(1, output=output, time_limit=0).started
    assert fingerprint(run(-1, output=output)) == fingerprint(run(-1))


class Clock:
    """Stands for time: a sweep takes a second, and a write takes 20."""

    def __init__(self, monkeypatch):
        self.now, self.writes = 0.0, 0
        advance, write = Sampler.advance, Store.write

        def timed_advance(sampler, stop):
            start, event = sampler.sweep, advance(sampler, stop)
            self.now += sampler.sweep - start
            return event

        def timed_write(*arguments):
            self.now, self.writes = self.now + 20, self.writes + 1
            write(*arguments)

        monkeypatch.setattr("time.monotonic", lambda: self.now)
        monkeypatch.setattr(Sampler, "advance", timed_advance)
        monkeypatch.setattr(Store, "write", timed_write)


@pytest.mark.parametrize("limit", [55, 70, 500])
def test_a_time_limit_leaves_time_for_a_slow_write(limit, output, monkeypatch):
    clock = Clock(monkeypatch)
    result = pt.run(LATTICE, pt.Metropolis(), 10**6, output=output, time_limit=limit)
    assert not result.finished
    assert limit - 41 <= clock.now <= limit


def test_slow_checkpoints_are_spaced_to_cost_little(output, monkeypatch):
    clock = Clock(monkeypatch)
    pt.run(LATTICE, pt.Metropolis(), 9000, output=output)
    assert clock.writes >= 5
    assert 20 * clock.writes < 0.02 * clock.now


def test_a_file_that_shows_late_on_another_node_is_awaited(output, monkeypatch):
    pt.run(LATTICE, sweeps=10, output=output)
    late = output.with_name("late.h5")
    monkeypatch.setattr("time.sleep", lambda _: late.write_bytes(output.read_bytes()))
    assert (
        Snapshot.awaited(late, Snapshot(output).header).headings().keys()
        == Snapshot(output).headings().keys()
    )
