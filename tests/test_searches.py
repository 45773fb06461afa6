"""Annealing, quenches and `solve` against exact minima."""

import exact
import numpy as np
import pytest
from test_sampling import small

import pytemper as pt


@small
def test_every_search_finds_the_exact_minimum(lattice):
    lowest = exact.Enumeration(lattice).energies.min()
    results = [
        pt.solve(lattice, sweeps=3000, seed=1),
        pt.run(lattice, pt.Annealing(), sweeps=5000, seed=1),
        pt.run(lattice, pt.SimulatedTempering(), sweeps=20_000, seed=1),
        pt.run(lattice, sweeps=20_000, seed=1),
    ]
    for result in results:
        assert result.best_energy == pytest.approx(lowest, rel=1e-14, abs=1e-12)
        assert lattice.energy(result.best_state) == pytest.approx(lowest, rel=1e-14, abs=1e-12)
        assert result.minima.min() >= lowest - 1e-5
    assert min(len(results[0].minima), len(results[2].minima), len(results[3].minima)) > 50


@pytest.mark.parametrize("couplings", ["bimodal", "gaussian"])
def test_each_sample_of_an_ensemble_gets_its_minimum(couplings):
    lattice = pt.Lattice((3, 4), couplings, samples=37)
    lowest = [exact.Enumeration(lattice, sample).energies.min() for sample in range(37)]
    for result in (pt.solve(lattice, 3000, seed=1), pt.run(lattice, pt.Annealing(), 20_000, 1)):
        np.testing.assert_allclose(result.best_energy, lowest, rtol=1e-14)
        assert result.best_state.shape == (37, 3, 4)


@pytest.mark.parametrize("shape", [(96, 96), (16, 16, 16)])
def test_solve_finds_a_hidden_ferromagnet(shape):
    gauge = np.random.default_rng(1).choice([-1, 1], shape)
    couplings = np.stack([gauge * np.roll(gauge, -1, axis) for axis in range(len(shape))], -1)
    result = pt.solve(pt.Lattice(shape, couplings), sweeps=200_000, target=-couplings.size, seed=1)
    assert result.best_energy == -couplings.size
    assert result.finished
    assert result.sweeps < 200_000


def test_merging_beats_annealing_at_equal_sweeps():
    """The bound is that of benchmarks/ground_states.py for this sample."""
    lattice, bound = pt.Lattice((256, 256), seed=1), -91_836
    annealed = pt.run(lattice, pt.Annealing(), sweeps=10_000, seed=1)
    solved = pt.solve(lattice, sweeps=10_000, seed=1)
    assert 0 <= solved.best_energy - bound <= (annealed.best_energy - bound) / 3


def test_spending_a_time_budget_is_finishing(tmp_path):
    lattice, output = pt.Lattice((32, 32)), tmp_path / "run.h5"
    first = pt.solve(lattice, time_limit=0.2, output=output)
    assert first.finished
    assert pt.solve(lattice, time_limit=0.2, output=output).sweeps == first.sweeps
    assert pt.solve(
        lattice, time_limit=5, target=-1e9, output=output, sweeps=first.sweeps + 1
    ).finished
    assert not pt.solve(lattice, sweeps=10**9, time_limit=0.05).finished


def test_a_search_keeps_a_good_initial_state():
    lattice = pt.Lattice((40, 40), "gaussian")
    good = pt.solve(lattice, sweeps=20_000, seed=1)
    again = pt.solve(lattice, sweeps=40, seed=2, initial_state=good.best_state)
    assert again.best_energy <= good.best_energy


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (pt.Annealing(0, 3, "linear"), np.linspace(3, 0, 128)),
        (pt.Annealing(0.2, 3), np.geomspace(3, 0.2, 128)),
        (pt.Annealing(schedule=[2, 0.5, 1, 0]), [2, 0.5, 1, 0]),
    ],
)
def test_annealing_follows_its_schedule(method, expected):
    result = pt.run(pt.Lattice((20, 20)), method, sweeps=128, seed=1)
    np.testing.assert_allclose(
        result.trace["temperature"], np.repeat(expected, 128 // len(expected))
    )
    np.testing.assert_allclose(result.temperatures, np.sort(expected))
    assert not result.equilibrated
