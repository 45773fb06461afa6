"""Checkpoints: stopping, resuming, extending, and refusing what is not ours."""

import json
import os
import signal
import subprocess
import time

import cases
import h5py
import numpy as np
import pytest
from harness import ENVIRONMENT, command, fingerprint, launch

import pytemper as pt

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
def test_an_extended_run_equals_a_fresh_one(case, output):
    first = cases.run(case, output=output, seed=None)
    longer = 3 * first.sweeps + 1
    recorded = {"tune_sweeps": first.job["tune_sweeps"]}
    extended = cases.run(case, output=output, sweeps=longer, seed=None)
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


def test_a_full_disk_names_the_cause_and_the_checkpoint_stands(output):
    job = f"pt.run(pt.Lattice((512, 512)), pt.Metropolis(), output={str(output)!r}, sweeps=%d)"
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))"
    done = launch("-c", f"import resource, pytemper as pt; {job % 5}; {limit}; {job % 9}")
    assert done.returncode == 1
    assert done.stderr.endswith(f"OSError: cannot write {output}: File too large\n")
    assert pt.load(output).sweeps == 5
    assert list(output.parent.iterdir()) == [output]


def test_h5py_alone_reads_the_results(output):
    result = pt.run(pt.Lattice((10, 70)), pt.SimulatedTempering(1, 2), 3000, output=output)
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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_loses_nothing_but_the_work_since_a_checkpoint(number, output, tmp_path):
    (tmp_path / "job.toml").write_text(
        'seed = 1\nsweeps = 1e12\ntune_sweeps = 900\nmodel = {kind = "lattice", shape = [20, 18]}'
    )
    words = command("-m", "pytemper", "run", "job.toml", "-o", output, "--checkpoint-every", 0)
    with subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as job:
        try:
            while job.poll() is None and not (output.exists() and pt.load(output).sweeps > 1000):
                time.sleep(0.02)
            os.kill(job.pid, number)
            assert job.wait(30) == (-9 if number == signal.SIGKILL else 75)
        finally:
            job.kill()
    sweeps = pt.load(output).sweeps + 100
    resumed = pt.run(LATTICE, sweeps=sweeps, output=output)
    assert fingerprint(resumed) == fingerprint(pt.run(LATTICE, None, sweeps, 1, tune_sweeps=900))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.toml", "run.h5"]
