"""Ladders and weights that find themselves."""

import numpy as np
import pytest
from harness import first_is_quick

import pytemper as pt


@pytest.mark.parametrize(
    ("side", "seed"),
    [(128, 0), *(pytest.param(256, s, marks=pytest.mark.validation) for s in range(10))],
)
def test_simulated_tempering_solves_the_open_problem_of_1992(side, seed):
    lattice, sweeps = pt.Lattice((side, side), seed=seed), 3_000_000 * side**2 // 256**2
    result = pt.run(lattice, pt.SimulatedTempering(1.0, 2.5), sweeps=sweeps, seed=seed)
    evenness = result.occupancy * len(result.occupancy)
    assert result.round_trips >= 15
    assert 0.5 < evenness.min() <= evenness.max() < 2
    assert result.occupancy.sum() == pytest.approx(1)
    assert len(np.unique(result.minima)) > 15


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("lattice", "t_min"),
    [
        (pt.Lattice((8, 8), "gaussian"), 0.1),
        (pt.Lattice((4, 4), "ferro", 0.1), 0.1),
        (pt.Lattice((4, 4)), 0.01),
    ],
    ids=["glass", "two valleys", "frozen"],
)
def test_a_survey_that_is_trapped_or_frozen_does_not_spoil_a_wide_ladder(lattice, t_min, seed):
    result = pt.run(lattice, pt.SimulatedTempering(t_min, 100), sweeps=100_000, seed=seed)
    assert len(result.temperatures) < 20
    assert result.round_trips > 20
    assert result.occupancy.min() * len(result.occupancy) > 0.3


def test_levels_grow_as_the_root_of_the_size_and_a_kept_direction_pays():
    runs = [
        pt.run(pt.Lattice((side, side)), pt.SimulatedTempering(1.2, 2.5, **options), 400_000, 1)
        for side, options in [
            (32, {}),
            (64, {}),
            (32, {"levels": 40}),
            (32, {"levels": 40, "reversible": True}),
        ]
    ]
    assert 1.6 < len(runs[1].temperatures) / len(runs[0].temperatures) < 2.3
    assert runs[2].round_trips > 2 * runs[3].round_trips > 0


@first_is_quick(
    "lattice", [pt.Lattice((24, 24), "ferro"), pt.Lattice((5, 5, 5), "gaussian", samples=40)]
)
def test_parallel_tempering_evens_out_rejection(lattice):
    result = pt.run(
        lattice, pt.ParallelTempering(1.5, 6), sweeps=80_000, seed=1, tune_sweeps=50_000
    )
    assert result.temperatures[[0, -1]].tolist() == [1.5, 6]
    assert np.ptp(result.acceptance) < 0.12
    assert 0.45 < result.acceptance.mean() < 0.7
    assert result.flow[0] == 1 > result.flow[len(result.flow) // 2] > result.flow[-1] == 0


def test_a_given_ladder_is_kept_and_a_given_length_too():
    lattice, given = pt.Lattice((6, 6)), [0.9, 1.0, 1.7]
    kept = pt.run(lattice, pt.ParallelTempering(temperatures=given), 9000, 1, tune_sweeps=6000)
    assert kept.temperatures.tolist() == given
    assert len(pt.run(lattice, pt.ParallelTempering(levels=7), 9000, 1).temperatures) == 7


@pytest.mark.parametrize(
    "method", [pt.SimulatedTempering(), pt.ParallelTempering(), pt.Annealing()], ids=repr
)
def test_defaults_scale_with_the_couplings(method):
    couplings = pt.Lattice((8, 8), "gaussian").coefficients()[0]
    plain, scaled = (pt.run(pt.Lattice((8, 8), k * couplings), method, 5000, 1) for k in (1, 1024))
    np.testing.assert_allclose(scaled.temperatures, 1024 * plain.temperatures, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "couplings", "replicas", "clusters"),
    [
        ((8, 8), "bimodal", 2, True),
        ((80, 80), "bimodal", 2, False),
        ((4, 4, 4), "gaussian", 2, False),
        ((8, 8), "ferro", 1, False),
    ],
)
def test_the_default_method(shape, couplings, replicas, clusters):
    method = pt.run(pt.Lattice(shape, couplings), sweeps=20).job["method"]
    assert method["kind"] == "parallel-tempering"
    assert (method["replicas"], method["cluster_moves"]) == (replicas, clusters)


@pytest.mark.parametrize("samples", [1, pytest.param(8, marks=pytest.mark.validation)])
def test_cluster_moves_hasten_round_trips_in_2d(samples):
    lattice, ladder = pt.Lattice((20, 20), "gaussian", samples=samples), np.geomspace(0.25, 1.5, 16)
    without, with_ = (
        pt.run(lattice, pt.ParallelTempering(temperatures=ladder, cluster_moves=on), 40_000, 1)
        for on in (False, True)
    )
    assert with_.round_trips > 1.3 * without.round_trips


@pytest.mark.parametrize("sweeps", [1, 2, 7, 30, 100, 1000])
@pytest.mark.parametrize(
    "method", [pt.Metropolis(), pt.Annealing(), pt.SimulatedTempering(), None], ids=repr
)
def test_a_run_of_any_length_finishes_and_reports(method, sweeps):
    result = pt.run(pt.Lattice((6, 17)), method, sweeps=sweeps, seed=1)
    assert result.summary()["finished"]
    assert result.best_energy == result.model.energy(result.best_state)
    assert result.occupancy.sum() == pytest.approx(1)
