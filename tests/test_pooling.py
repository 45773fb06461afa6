"""Files that differ only in their seeds."""

import csv
import io
import json
import shutil

import cases
import exact
import numpy as np
import pytest
from harness import SIGMAS, assert_agrees

import pytemper as pt
from pytemper.analysis.interpolation import interpolated
from pytemper.cli import main

LADDER = pt.ParallelTempering(0.9, 3, levels=9)


@pytest.fixture
def files(tmp_path):
    def make(models, method=LADDER, sweeps=20_000, name="run"):
        paths = [tmp_path / f"{name}.{seed}.h5" for seed in range(len(models))]
        for seed, (model, path) in enumerate(zip(models, paths, strict=True)):
            pt.run(model, method, sweeps, seed, path)
        return paths

    return make


def pytemper(capsys, *words):
    assert main(list(map(str, words))) == 0
    return capsys.readouterr().out


def test_runs_of_one_sample_give_its_exact_values_more_precisely(files):
    model = pt.Lattice((4, 3), "gaussian")
    pooled = pt.load(files([model] * 16))
    first, *others = pooled.members.values()
    assert not any(np.array_equal(run.temperatures, first.temperatures) for run in others)
    assert_agrees(pooled, exact.disorder_average(model, pooled.temperatures, paired=True))
    assert 2.5 < np.median(first.error("q2") / pooled.error("q2")) < 4.5
    assert pooled.best_energy == pytest.approx(model.energy(pooled.best_state))
    assert pooled.round_trips == sum(run.round_trips for run in pooled.members.values())
    assert pooled.equilibrated


@pytest.mark.parametrize(("count", "samples"), [(24, 1), (3, 20)])
def test_other_model_seeds_add_samples(files, count, samples):
    models = [pt.Lattice((4, 3), "gaussian", samples=samples, seed=seed) for seed in range(count)]
    pooled = pt.load(files(models))
    each = [exact.Enumeration(model, sample) for model in models for sample in range(samples)]
    values = [one.observables(pooled.temperatures, paired=True) for one in each]
    assert pooled.best_energy == pytest.approx([one.energies.min() for one in each])
    assert models[-1].energy(pooled.best_state[-1], samples - 1) == pytest.approx(
        pooled.best_energy[-1]
    )
    for name in ("energy", "q2"):
        truth = np.array([value[name] for value in values])
        scatter = truth.std(0, ddof=1) / len(truth) ** 0.5
        errors = [run.error(name, s) for run in pooled.members.values() for s in range(samples)]
        thermal, words = np.mean(errors, 0), count * min(samples, 8)
        assert np.all(np.abs(pooled.mean(name) - truth.mean(0)) < SIGMAS * thermal / words**0.5)
        assert np.all(np.abs(np.log(pooled.error(name) / scatter)) < 0.4)
        assert np.all(np.abs(pooled.by_sample()[name].T - truth) < SIGMAS * np.max(errors, 0))
    assert pooled.mean("u4") == pytest.approx(pooled.mean("q4") / pooled.mean("q2") ** 2)
    q, density, _ = pooled.overlap_distribution()
    assert density @ q**2 / density.sum(1) == pytest.approx(pooled.mean("q2"), abs=0.01)


def test_the_same_samples_twice_do_not_halve_the_error_of_the_disorder(files):
    pooled = pt.load(files([pt.Lattice((4, 4), samples=64)] * 4, sweeps=5000))
    first = next(iter(pooled.members.values()))
    assert pooled.samples == 64
    assert pooled.error("energy")[0] == pytest.approx(first.error("energy")[0], rel=0.1)


def test_the_chains_of_a_density_join(files):
    paths = files([pt.Density("mixture", start=[0, 0])] * 3, None, 2000)
    pooled = pt.load(paths)
    assert np.array_equal(pooled.draws, np.concatenate([pt.load(path).draws for path in paths]))
    assert abs(pooled.log_z) < SIGMAS * pooled.log_z_error + 1e-9
    assert pooled.evaluations == sum(pt.load(path).evaluations for path in paths)


@pytest.mark.parametrize(
    "model", [pt.Lattice((30, 30)), cases.GRAPH, cases.TOUR], ids=lambda model: model.kind
)
def test_searches_give_their_best(files, model, capsys, tmp_path):
    paths = files([model] * 4, pt.Annealing(), 20)
    best = min(map(pt.load, paths), key=lambda run: run.best_energy)
    assert pt.load(paths).best_energy == best.best_energy
    assert np.array_equal(pt.load(paths).best_state, best.best_state)
    assert "pooled over 4 files" in pytemper(capsys, "report", *paths)
    pytemper(capsys, "plot", *paths, "-o", tmp_path / "best.png")


def test_report_and_plot_pool_each_size_and_cross_them(files, capsys, tmp_path):
    paths = []
    for side in (3, 4):
        models = [pt.Lattice((side,) * 3, samples=32, seed=seed) for seed in (1, 2)]
        paths += files(models, sweeps=3000, name=f"L{side}")
    summary = json.loads(pytemper(capsys, "report", *paths, "--json"))
    assert [len(run["best_energy"]) for run in summary["runs"].values()] == [64, 64]
    assert [crossing["sizes"] for crossing in summary["crossings"]] == [[3, 4]] * 2
    assert pytemper(capsys, "report", *paths).count("64 samples; parallel tempering, pooled") == 2
    rows = csv.DictReader(io.StringIO(pytemper(capsys, "report", *paths, "--csv", "samples")))
    assert len(list(rows)) == 2 * 64 * 9
    pytemper(capsys, "plot", *paths, "-o", tmp_path / "both.png")
    assert (tmp_path / "both.png").stat().st_size > 10_000


@pytest.mark.parametrize("ready", [0, 1, 2])
def test_a_run_that_is_still_tuning_is_named_and_left_out(files, ready, tmp_path, capsys):
    model = pt.Lattice((4, 4))
    paths, late = files([model] * ready), [tmp_path / "late.h5", tmp_path / "later.h5"]
    for seed, path in enumerate(late, 98):
        pt.run(model, LADDER, 20_000, seed, path, time_limit=0)
    pooled = pt.load([*late, *paths])
    assert not pooled.finished
    assert f"without {late[0]}" in pytemper(capsys, "report", *late, *paths)
    assert not ready or np.array_equal(pooled.mean("energy"), pt.load(paths).mean("energy"))


@pytest.mark.parametrize("name", ["metropolis", "replicas", "density"])
def test_a_run_that_has_barely_measured_spoils_nothing(name, tmp_path, monkeypatch, capsys):
    early, whole = tmp_path / "early.h5", tmp_path / "whole.h5"
    done = cases.run(name, seed=1, output=whole)
    cases.run_until(name, done.job["tune_sweeps"] + 1, monkeypatch, seed=2, output=early)
    pooled = pt.load([early, whole])
    assert pooled.left_out == [str(early)]
    assert np.array_equal(pooled.error("energy"), done.error("energy"))
    pytemper(capsys, "plot", early, whole)


def test_an_extended_run_stays_in_the_pool(files):
    model = pt.Lattice((4, 4))
    paths = files([model] * 2, sweeps=1000)
    pt.run(model, LADDER, 9000, output=paths[1])
    assert (len(pt.load(paths).members), pt.load(paths).left_out) == (2, [])


def test_a_doubt_about_one_file_names_it(files):
    paths = files([pt.Lattice((24, 24))] * 2, pt.ParallelTempering(0.3, 2), 300)
    assert any(f"in {paths[0]} and 1 more, " in doubt.message for doubt in pt.load(paths).doubts)


def test_a_copy_does_not_count_twice(files, tmp_path):
    (path,) = files([pt.Lattice((4, 4))], sweeps=100)
    shutil.copy(path, tmp_path / "copy.h5")
    with pytest.raises(ValueError, match="have the same seeds"):
        pt.load([path, tmp_path / "copy.h5"])


def peak_on_a_floor(correlation):
    """The fixed states all lie on the floor. Means and log Z do not depend on the correlation."""

    def log_prob(x):
        u, v = x.T
        shrink = 1 - correlation**2
        peak = -(u * u - 2 * correlation * u * v + v * v) / (2 * shrink) - np.log(shrink) / 2
        return np.maximum(peak, -50)

    return pt.Density(log_prob, [(-20, 300)] * 2, vectorized=True)


def test_functions_that_agree_at_the_fixed_states_are_told_apart_by_their_draws(tmp_path):
    paths = [tmp_path / f"{seed}.h5" for seed in range(4)]
    for seed, path in enumerate(paths):
        pt.run(peak_on_a_floor(0.5 * (seed % 2)), seed=seed, output=path, ess=500)
    pools = [list(run.members) for run in pt.load(paths).runs.values()]
    assert pools == [[*map(str, paths[::2])], [*map(str, paths[1::2])]]


@pytest.mark.parametrize("points", [1, 2, 3, 4])
def test_interpolation_is_exact_for_polynomials(points):
    rng = np.random.default_rng(points)
    levels, at = np.sort(rng.random(7)), rng.random(20)
    curve = np.polynomial.Polynomial(rng.normal(size=points))
    assert interpolated(levels, curve(levels), at, points) == pytest.approx(curve(at))


def shifted(shift):
    return pt.Density(lambda x: -np.square(x - shift).sum(), [(-5, 5)] * 2)


def weighted(weight):
    return pt.Problem(type("Heavier", (cases.Partition,), {"weights": np.arange(6) * weight}), 2)


@pytest.mark.parametrize("model", [shifted, weighted])
def test_files_of_different_functions_are_not_pooled(files, model):
    """They differ by far less than their error bars."""
    paths = files([model(1), model(1.0001), model(1), model(1.0001)], pt.Metropolis(), 100)
    pools = [list(run.members) for run in pt.load(paths).runs.values()]
    assert pools == [[*map(str, paths[::2])], [*map(str, paths[1::2])]]
