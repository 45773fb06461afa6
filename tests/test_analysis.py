"""Error bars, checks of equilibrium, reweighting and crossings."""

from pathlib import Path

import exact
import numpy as np
import pytest
from harness import SIGMAS
from scipy.signal import lfilter

import pytemper as pt
from pytemper.analysis.errors import inefficiency
from pytemper.analysis.measurements import Estimate
from pytemper.analysis.scaling import Curve, crossing
from pytemper.running import jobfile

PT = pt.ParallelTempering


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.8])
def test_the_autocorrelation_time_of_a_known_process(memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=(400, 500)), 0)[200:]
    assert np.median(inefficiency(series)) == pytest.approx((1 + memory) / (1 - memory), rel=0.2)


def checks(result):
    return {warning["check"] for warning in result.summary()["warnings"]}


@pytest.mark.parametrize(
    ("lattice", "method", "sweeps", "check"),
    [
        (pt.Lattice((128, 128)), pt.Metropolis(0.5), 5000, "autocorrelation"),
        (pt.Lattice((8, 8), "gaussian"), pt.Metropolis(0.001), 5000, "frozen"),
        (pt.Lattice((128, 128)), pt.SimulatedTempering(0.5, 2), 5000, "round_trips"),
        (pt.Lattice((8, 8)), pt.Metropolis(3), 5, "measurements"),
        (pt.Lattice((8, 8, 8), samples=1024), pt.Metropolis(0.9), 1000, "logarithmic_bins"),
    ],
)
def test_a_run_that_did_not_equilibrate_says_so(lattice, method, sweeps, check):
    result = pt.run(lattice, method, sweeps=sweeps, seed=1)
    assert check in checks(result)
    assert not result.equilibrated
    assert not result.trusted[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_walker_trapped_in_one_valley_says_so(seed):
    result = pt.run(pt.Lattice((12, 12), "gaussian", seed=seed), pt.Metropolis(0.15), 100_000, seed)
    assert not result.equilibrated


@pytest.mark.parametrize(
    "method", [pt.Metropolis(0.8), pt.SimulatedTempering(0.5, 1), PT(0.5, 1)], ids=repr
)
def test_a_ferromagnet_trapped_against_its_field_says_so(method):
    lattice = pt.Lattice((6, 6), "ferro", field=0.05)
    result = pt.run(lattice, method, sweeps=50_000, seed=1, initial_state=-np.ones((6, 6)))
    assert "trapped" in checks(result)


COLD_GLASS = (
    pt.Lattice((5, 5, 5), "gaussian", samples=512),
    PT(temperatures=np.geomspace(0.4, 2.5, 16)),
)


def test_the_failures_of_a_short_run_are_named():
    short = pt.run(*COLD_GLASS, sweeps=320, seed=1)
    warnings = {warning["check"]: warning for warning in short.summary()["warnings"]}
    assert (
        warnings["round_trips"]["samples"] == np.flatnonzero(short.sample_round_trips < 5).tolist()
    )
    for check in ("link_overlap", "logarithmic_bins"):
        assert 0.4 in warnings[check]["temperatures"]
        assert 2.5 not in warnings[check]["temperatures"]


@pytest.mark.validation
def test_extending_a_short_run_mends_its_failures(tmp_path):
    assert not pt.run(*COLD_GLASS, sweeps=320, seed=1, output=tmp_path / "run.h5").equilibrated
    assert pt.run(*COLD_GLASS, sweeps=30_000, output=tmp_path / "run.h5").equilibrated


@pytest.mark.parametrize(
    "options", [{"mean": 0.5}, {"field": 0.5}, {"couplings": "bimodal"}], ids=str
)
def test_the_link_identity_is_not_applied_where_it_does_not_hold(options):
    lattice = pt.Lattice((4, 4), **{"couplings": "gaussian"} | options, samples=1000)
    assert pt.run(lattice, PT(1, 2), sweeps=6000, seed=1).equilibrated


def test_good_runs_are_rarely_doubted():
    methods = pt.Metropolis(2.0), pt.SimulatedTempering(1, 2), PT(1, 2)
    runs = [pt.run(pt.Lattice((6, 6), seed=s), methods[s % 3], 30_000, s) for s in range(60)]
    assert sum(not result.equilibrated for result in runs) <= 2


@pytest.mark.parametrize("method", [PT(0.8, 3), pt.SimulatedTempering(0.8, 3)], ids=repr)
def test_reweighting_between_levels(method):
    lattice, between = pt.Lattice((4, 4), "gaussian", field=0.2), np.linspace(0.8, 3, 23)
    result = pt.run(lattice, method, sweeps=600_000, seed=1)
    expected = exact.Enumeration(lattice).observables(between)
    for name in ("energy", "specific_heat"):
        mean, error = result.reweight(name, between)
        assert np.all(np.abs(mean - expected[name]) < SIGMAS * error)
        assert error.max() < 0.02
        np.testing.assert_allclose(result.reweight(name, result.temperatures)[0], result.mean(name))
    with pytest.raises(ValueError, match="within the ladder"):
        result.reweight("energy", 3.1)


def test_reweighting_through_a_critical_peak():
    result = pt.run(pt.Lattice((16, 16), "ferro", samples=16), PT(2, 2.8), sweeps=100_000, seed=1)
    between = np.linspace(2, 2.8, 17)
    mean, error = result.reweight("specific_heat", between)
    assert np.all(
        np.abs(mean - exact.ferromagnet(16, 16, between)["specific_heat"]) < SIGMAS * error
    )
    assert error.max() < 0.05


def test_the_overlap_distribution():
    lattice = pt.Lattice((3, 4), field=0.2, samples=3)
    result = pt.run(lattice, PT(temperatures=[1.0, 2.0]), sweeps=1_000_000, seed=1)
    for sample in range(3):
        enumeration = exact.Enumeration(lattice, sample)
        expected = np.bincount((enumeration.spins > 0).sum(1), enumeration.overlaps(1.0))
        q, density, _ = result.overlap_distribution(sample)
        np.testing.assert_allclose(q, np.linspace(-1, 1, 13), atol=1e-12)
        np.testing.assert_allclose(density[0] * 2 / 12, expected, atol=0.015)


def test_a_flat_overlap_histogram_shows_no_comb():
    result = pt.run(pt.Lattice((10, 10), samples=64), pt.Metropolis(1e3), 100_000, 1, chains=2)
    q, density, error = result.overlap_distribution()
    normal = np.exp(-50 * q**2) * np.sqrt(50 / np.pi)
    assert np.all(np.abs(density[0] - normal) < 0.08 + SIGMAS * error[0])


def test_crossings_and_their_errors():
    t, rng = np.linspace(0.9, 1.5, 9), np.random.default_rng(2)

    def curve(slope):
        samples = (
            np.tanh(slope * (1.13 - t))
            + rng.normal(0, 0.2, (100, 1))
            + rng.normal(0, 0.02, (100, 9))
        )
        left_out = (samples.sum(0) - samples) / 99
        return Curve(t, Estimate(samples.mean(0), samples.std(0, ddof=1) / 10, left_out, t))

    found = np.array([crossing(curve(1), curve(2), 1) for _ in range(60)])
    assert 0.5 < np.mean(np.abs(found[:, 0] - 1.13) < found[:, 1]) < 0.85
    high = curve(1)
    assert (
        crossing(
            curve(1),
            Curve(t, Estimate(high.estimate.mean + 1, t / 100, high.estimate.left_out, t)),
            1,
        )
        is None
    )


# peapods' validation/spin_glass_3d, 3,840 samples: L, T, xi/L and U4 with their errors.
REFERENCE = [(4, 1.0, 0.6852, 0.0044, 1.4277, 0.0053), (4, 1.6, 0.3792, 0.0020, 1.9405, 0.0063)]


def test_the_study_of_the_3d_glass_at_its_smallest_size():
    job = jobfile.read_jobs(Path(__file__).parents[1] / "jobs/ea3d.toml")[0]["L4"]
    result = pt.run(job.model, job.method, sweeps=5120, seed=job.seed)
    for _, temperature, *values in REFERENCE:
        level = result.temperatures.tolist().index(temperature)
        for name, mean, error in (("xi_over_l", *values[:2]), ("u4", *values[2:])):
            assert abs(result.mean(name)[level] - mean) < 3.5 * np.hypot(
                error, result.error(name)[level]
            )
