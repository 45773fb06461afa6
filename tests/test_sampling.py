"""Every sampler against exact answers."""

import exact
import numpy as np
import pytest
from harness import SIGMAS, assert_agrees

import pytemper as pt
from pytemper.kernels import core, rules
from pytemper.spins import lattice as lattices

L, PT, ST = pt.Lattice, pt.ParallelTempering, pt.SimulatedTempering
RNG = np.random.default_rng(3)
SMALL = {
    "4x4": L((4, 4), seed=2),
    "4x4 ferro": L((4, 4), "ferro"),
    "4x4 field": L((4, 4), field=0.4),
    "3x5": L((3, 5), seed=1),
    "3x5 random field": L((3, 5), "gaussian", random_field=0.7),
    "3x5 open": L((3, 5), periodic=[False, True]),
    "4x4 open": L((4, 4), periodic=False, seed=3),
    "3x4 strong field": L((3, 4), field=-1.0),
    "3x4 random signs": L((3, 4), random_field=0.8, field_distribution="bimodal"),
    "2x2x3 field": L((2, 2, 3), field=0.3, seed=4),
    "2x2x3 open": L((2, 2, 3), periodic=False, seed=4),
    "open chain": L((9,), periodic=False),
    "2x2x3": L((2, 2, 3), seed=4),
    "2x2x3 array": L((2, 2, 3), RNG.normal(0, 0.7, (2, 2, 3, 3)), RNG.normal(size=(2, 2, 3))),
    "2x2x2x2": L((2, 2, 2, 2), seed=1),
    "chain": L((10,), "ferro"),
    "odd chain": L((11,), seed=1),
    "open chain field": L((9,), "gaussian", -0.3, periodic=False),
    "free spins": L((3, 3), np.zeros((3, 3, 2))),
    "pinned": L((3, 4), "gaussian", 1e9 * (RNG.random((3, 4)) < 0.2)),
}
small = pytest.mark.parametrize("lattice", SMALL.values(), ids=SMALL)


@pytest.fixture(params=["lanes", "blocks"])
def either_engine(request, monkeypatch):
    if request.param == "blocks":
        monkeypatch.setattr(lattices, "SMALL_SITES", 0)


def assert_exact(result, **options):
    paired = "q2" in result.estimates
    expected = exact.disorder_average(result.model, result.temperatures, paired)
    # Where it is near 0, the square root gives xi no normal error.
    if paired and expected["xi_over_l"].min() < 0.15:
        del expected["xi_over_l"]
    if result.job["method"]["kind"] == "cool-walking":
        del expected["free_energy"]
    assert_agrees(result, expected, **options)


@small
@pytest.mark.parametrize("temperature", [1.5, 3.0, 100.0])
def test_metropolis(lattice, temperature):
    assert_exact(pt.run(lattice, pt.Metropolis(temperature), sweeps=200_000, seed=1, chains=2))


@pytest.mark.parametrize("name", ["chain", "odd chain", "open chain field", "4x4", "3x5"])
def test_cold_metropolis(name):
    assert_exact(pt.run(SMALL[name], pt.Metropolis(0.5), sweeps=2_000_000, seed=1))


@small
@pytest.mark.parametrize("reversible", [False, True])
def test_simulated_tempering(lattice, reversible):
    result = pt.run(lattice, ST(0.5, 100, reversible=reversible), sweeps=600_000, seed=2)
    assert_exact(result)
    np.testing.assert_allclose(result.occupancy * len(result.occupancy), 1, atol=0.15)
    assert result.equilibrated


@small
@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("clusters", [False, True])
def test_parallel_tempering(lattice, clusters):
    method = PT(0.5, 100, replicas=2 + clusters, swap_every=2, cluster_moves=clusters)
    result = pt.run(lattice, method, sweeps=60_000, seed=3, measure_every=2)
    assert_exact(result)
    assert result.equilibrated


@small
@pytest.mark.parametrize(
    "method",
    [
        pt.AcceleratedTempering(0.5, 100),
        pt.CoolWalking(0.7, 5),
        pt.CoolWalking(0.7, 3, levels=4, jump_probability=1, stop_probability=0.3),
    ],
    ids=["accelerated", "cool", "cool in few steps"],
)
def test_the_methods_of_2004(lattice, method):
    result = pt.run(lattice, method, sweeps=300_000, seed=2)
    assert_exact(result)
    assert result.round_trips > 100


def test_cool_walking_is_exact_where_jumps_do_the_mixing():
    """A chain of three is far from reversible in a fixed order, and every sweep has a jump."""
    lattice = L((3,), np.array([[1.0], [0.6], [-0.3]]), np.array([0.8, -0.2, 0.1]))
    method = pt.CoolWalking(temperatures=[0.5, 1.0, 30.0], jump_probability=1)
    assert_exact(pt.run(lattice, method, sweeps=3_000_000, seed=1), precision=0.003)


def test_given_temperatures_are_kept_and_weighted():
    given = [0.7, 1.1, 1.9, 100.0]
    result = pt.run(SMALL["4x4"], ST(temperatures=given[::-1], move_every=3), 900_000, 1, chains=3)
    assert result.temperatures.tolist() == given
    np.testing.assert_allclose(result.occupancy, 0.25, atol=0.03)
    assert_exact(result)


@pytest.mark.parametrize("samples", [5, 33])
@pytest.mark.parametrize("clusters", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"couplings": "gaussian"}, {"field": 0.3, "random_field": 0.5}], ids=str
)
def test_ensembles(samples, clusters, options):
    lattice = L((3, 4), samples=samples, seed=samples, **options)
    result = pt.run(lattice, PT(0.5, 5, cluster_moves=clusters), sweeps=100_000, seed=4)
    each = [
        exact.Enumeration(lattice, s).observables(result.temperatures, True) for s in range(samples)
    ]
    for sample in {0, 1, samples // 2, samples - 1}:
        expected = {name: each[sample][name] for name in ("energy", "q2", "q4", "link_overlap")}
        assert_agrees(result, expected, sample=sample)
    for name in ("energy", "q2", "q4"):
        values = np.array([one[name] for one in each])
        scatter = values.std(0, ddof=1) / np.sqrt(samples)
        thermal = np.mean([result.error(name, s) for s in range(0, samples, 4)], 0)
        assert np.all(np.abs(result.mean(name) - values.mean(0)) < SIGMAS * thermal + 1e-4)
        assert np.all(np.abs(result.error(name) - scatter) < scatter + thermal)


@pytest.mark.parametrize("couplings", ["bimodal", "gaussian"])
def test_an_ensemble_under_metropolis(couplings):
    lattice = L((2, 2, 2), couplings, samples=300)
    result = pt.run(lattice, pt.Metropolis(2.5), sweeps=100_000, seed=1, chains=2)
    for sample in (0, 31, 32, 299):
        expected = exact.Enumeration(lattice, sample).observables([2.5], True)
        assert_agrees(result, {name: expected[name] for name in ("energy", "q2")}, sample=sample)


def test_samples_without_disorder_share_no_random_numbers():
    result = pt.run(L((8, 8), "ferro", samples=64), pt.Metropolis(3), sweeps=500, seed=1)
    assert len(np.unique(result.final_states, axis=0)) == 64


@pytest.mark.parametrize(
    ("shape", "method", "sweeps"),
    [
        ((16, 24), ST(1.8, 3.0), 600_000),
        ((15, 15), PT(1.8, 3.0), 100_000),
        ((32, 32), PT(2.0, 2.6), 100_000),
        ((130, 67), pt.Metropolis(2.6), 50_000),
    ],
)
def test_the_finite_ferromagnet(shape, method, sweeps):
    result = pt.run(L(shape, "ferro"), method, sweeps=sweeps, seed=5)
    assert_agrees(result, exact.ferromagnet(*shape, result.temperatures), precision=0.08)


@pytest.mark.parametrize("shape", [(512, 511), (64, 64, 64), (22, 22, 22, 22)])
@pytest.mark.parametrize("couplings", ["bimodal", "gaussian"])
def test_the_nishimori_line(shape, couplings):
    """There the all-up state is itself in equilibrium; the error is mostly that of the disorder."""
    beta = 0.9 / len(shape)
    options = (
        {"mean": beta}
        if couplings == "gaussian"
        else {"negative_share": 1 / (1 + np.exp(2 * beta))}
    )
    lattice = L(shape, couplings, **options)
    result = pt.run(lattice, pt.Metropolis(1 / beta), 400, 6, initial_state=np.ones(shape))
    per_bond = beta if couplings == "gaussian" else np.tanh(beta)
    error = np.sqrt(lattice.links) / lattice.sites
    assert result.mean("energy")[0] == pytest.approx(-len(shape) * per_bond, abs=3 * error)


def test_the_nishimori_line_of_an_ensemble():
    lattice = L((6, 6, 6), negative_share=1 / (1 + np.exp(1.2)), samples=2000)
    result = pt.run(lattice, PT(temperatures=[1 / 0.6, 1.9, 2.2]), sweeps=4000, seed=1)
    error = result.error("energy")[0]
    assert error < 0.002
    assert result.mean("energy")[0] == pytest.approx(-3 * np.tanh(0.6), abs=SIGMAS * error)


@pytest.mark.parametrize(
    ("rule", "method"), [("Rule", pt.Metropolis(2.0)), ("LevelWalk", ST(1, 3)), ("Swaps", PT(1, 3))]
)
def test_the_check_catches_a_sampler_that_is_two_per_cent_cold(rule, method, monkeypatch):
    module = core if rule == "Rule" else rules
    honest = getattr(module, rule)
    monkeypatch.setattr(module, rule, lambda betas, *a, **k: honest(1.02 * betas, *a, **k))
    with pytest.raises(AssertionError, match="energy"):
        assert_exact(pt.run(SMALL["4x4"], method, sweeps=600_000, seed=1))


@pytest.mark.parametrize(
    ("method", "sweeps"),
    [(pt.Metropolis(1.2), 20_000), (ST(0.8, 2, levels=4), 30_000), (PT(0.8, 2, levels=4), 20_000)],
)
def test_error_bars_cover_the_exact_value_as_often_as_they_should(method, sweeps):
    lattice, scores = L((3, 4), "gaussian", seed=7), {}
    enumeration = exact.Enumeration(lattice)
    for seed in range(100):
        result = pt.run(lattice, method, sweeps=sweeps, seed=seed)
        expected = enumeration.observables(result.temperatures[[0, -1]], paired=True)
        for name in set(expected) & set(result.estimates):
            if result.error(name)[0] > 0:
                score = (result.mean(name)[0] - expected[name][0]) / result.error(name)[0]
                scores.setdefault(name, []).append(score)
    for name, found in scores.items():
        assert 0.53 <= np.mean(np.abs(found) < 1) <= 0.85, name
        assert np.mean(np.abs(found) < 2) >= 0.88, name


def test_error_bars_over_disorder_cover_the_exact_value_as_often_as_they_should():
    """A ring's averages depend only on whether it is frustrated, which half of all are."""
    rings = [L((8,), np.array([[sign]] + [[1]] * 7)) for sign in (1, -1)]
    each = [exact.Enumeration(ring).observables([0.8, 1.2], paired=True) for ring in rings]
    scores = {"energy": [], "q2": [], "q4": []}
    for seed in range(100):
        lattice = L((8,), samples=(33, 256)[seed % 2], seed=seed)
        result = pt.run(lattice, PT(temperatures=[0.8, 1.2]), sweeps=1500, seed=seed)
        for name, found in scores.items():
            truth = (each[0][name][0] + each[1][name][0]) / 2
            found.append((result.mean(name)[0] - truth) / result.error(name)[0])
    for name, found in scores.items():
        assert 0.53 <= np.mean(np.abs(found) < 1) <= 0.85, name
        assert np.mean(np.abs(found) < 2) >= 0.88, name
