"""Tours against enumeration, and against distances worked out in plain Python."""

import copy
import csv
import io
import itertools
import math

import numpy as np
import pytest
from chain_parts import assert_refused, begin
from harness import assert_agrees

import pytemper as pt
from pytemper.kernels.tour_search import TourMerge
from pytemper.reports import plots, tables, text
from pytemper.tours import neighbours, search

POINTS = np.random.default_rng(3).random((8, 2)) * [10, 6]
SAMPLERS = [
    pt.Metropolis(0.8),
    pt.SimulatedTempering(temperatures=[0.5, 1, 3]),
    pt.AcceleratedTempering(temperatures=[0.5, 1, 3]),
    pt.ParallelTempering(temperatures=[0.5, 1, 3]),
    pt.ParallelTempering(0.5, 3),
    pt.CoolWalking(0.5, 3, levels=4),
]


def matrix_of(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


def all_lengths(matrix):
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, len(matrix)))])
    return matrix[orders, np.roll(orders, 1, 1)].sum(1)


def exact(points, temperatures):
    lengths = all_lengths(matrix_of(points))
    weights = np.exp((lengths.min() - lengths) / temperatures[:, None])
    mean, square = (weights @ lengths**k / weights.sum(1) for k in (1, 2))
    return {"energy": mean, "specific_heat": (square - mean**2) / temperatures**2}


def edges_of(order):
    return {frozenset(edge) for edge in zip(order, np.roll(order, 1), strict=True)}


@pytest.fixture
def short_lists(monkeypatch):
    """Full lists would make every proposal among 8 cities symmetric."""
    monkeypatch.setattr(neighbours, "NEIGHBOURS", 2)


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize("method", SAMPLERS, ids=lambda method: method.kind)
def test_sampling_is_exact(method):
    result = pt.run(pt.Tour(POINTS), method, sweeps=100_000, seed=1)
    assert_agrees(result, exact(POINTS, result.temperatures), precision=0.05)
    assert result.equilibrated


@pytest.mark.parametrize("n", [4, 5, 6, 8])
def test_sampling_is_exact_with_full_lists_and_a_matrix(n):
    tour = pt.Tour(distances=matrix_of(POINTS[:n]))
    result = pt.run(tour, pt.Metropolis(2), sweeps=50_000, seed=1)
    assert_agrees(result, exact(POINTS[:n], result.temperatures))


@pytest.mark.usefixtures("short_lists")
def test_slow_annealing_follows_equilibrium():
    result = pt.run(pt.Tour(POINTS), pt.Annealing(schedule=[3, 1]), sweeps=100_000, seed=1)
    assert_agrees(result, exact(POINTS, result.temperatures))


def test_a_wrong_hastings_factor_is_caught():
    """A list that repeats a city breaks the kernel's bound of 4 on the factor, which clips it."""
    tour = pt.Tour(POINTS)
    tour.neighbours.near = np.ascontiguousarray(
        tour.neighbours.near[:, [0] * 30 + [1, 2, 3, 4, 5, 6]]
    )
    result = pt.run(tour, pt.Metropolis(0.8), sweeps=100_000, seed=1)
    with pytest.raises(AssertionError, match="energy"):
        assert_agrees(result, exact(POINTS, result.temperatures), precision=math.inf)


def test_a_sampler_that_is_two_per_cent_too_cold_is_caught():
    result = pt.run(pt.Tour(POINTS), pt.Metropolis(0.8), sweeps=100_000, seed=1)
    with pytest.raises(AssertionError, match="energy"):
        assert_agrees(result, exact(POINTS, 1.02 * result.temperatures), precision=math.inf)


def test_a_cold_or_brief_run_is_doubted():
    tour = pt.Tour(np.random.default_rng(1).random((200, 2)))
    for method, check in (
        (pt.Metropolis(1e-3), "trapped"),
        (pt.ParallelTempering(), "round_trips"),
    ):
        assert check in {doubt.check for doubt in pt.run(tour, method, 300, seed=1).doubts}


def nint(x):
    return int(x + 0.5)


def att(p, q):
    r = math.sqrt(((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2) / 10)
    return nint(r) + (nint(r) < r)


def geo(p, q):
    (a, b), (c, d) = ([3.141592 * (int(x) + 5 * (x - int(x)) / 3) / 180 for x in r] for r in (p, q))
    q1, q2, q3 = math.cos(b - d), math.cos(a - c), math.cos(a + c)
    return int(6378.388 * math.acos(0.5 * ((1 + q1) * q2 - (1 - q1) * q3)) + 1)


DISTANCES = {"euclidean": math.dist, "att": att, "geo": geo}
DISTANCES["ceil_2d"] = lambda p, q: math.ceil(math.dist(p, q))
for dim in ("2d", "3d"):
    DISTANCES[f"euc_{dim}"] = lambda p, q: nint(math.dist(p, q))
    DISTANCES[f"man_{dim}"] = lambda p, q: nint(abs(p - q).sum())
    DISTANCES[f"max_{dim}"] = lambda p, q: max(map(nint, abs(p - q)))


@pytest.mark.parametrize("n", [40, 1100])
@pytest.mark.parametrize("metric", DISTANCES)
def test_lengths_follow_tsplib(metric, n):
    rng = np.random.default_rng(n)
    points = rng.integers(-320, 320, (n, 3 if "3d" in metric else 2)) / 4
    tour = pt.Tour(points, metric=metric.upper())
    result = pt.solve(tour, sweeps=32, seed=1, chains=1)
    order = result.best_state
    expected = sum(map(DISTANCES[metric], points[order], points[np.roll(order, 1)]))
    assert result.best_energy == tour.length(order[::-1]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("n", range(1, 10))
@pytest.mark.kernels
def test_solve_matches_brute_force(n):
    matrix = np.triu(np.random.default_rng(n).integers(0, 50, (n, n)), 1)
    result = pt.solve(pt.Tour(distances=matrix + matrix.T), sweeps=200, seed=1)
    assert result.best_energy == all_lengths(matrix + matrix.T).min()
    assert sorted(result.best_state) == list(range(n))


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.kernels
def test_every_method_takes_a_trivial_tour(n):
    tour = pt.Tour(POINTS[:n])
    for method in (pt.Annealing(), *(type(method)() for method in SAMPLERS)):
        assert pt.run(tour, method, sweeps=500, seed=1).best_energy == tour.length(range(n))


@pytest.mark.parametrize(("side", "copies", "scale"), [(20, 1, 1e-6), (6, 15, 1e6), (16, 1, 1)])
def test_solve_finds_the_best_tour_of_a_grid(side, copies, scale):
    points = np.indices((side, side)).reshape(2, -1).T.repeat(copies, 0) * scale
    best = side * side * scale * (1 + 1e-9)
    assert pt.solve(pt.Tour(points), sweeps=20_000, target=best, seed=1).best_energy <= best


def test_solve_reorders_distant_clusters():
    """A tour passes through 100 tight clusters on a grid as it would through their centres."""
    centres = np.indices((10, 10)).reshape(2, -1).T.repeat(6, 0)
    points = centres + 1e-4 * np.random.default_rng(1).random(centres.shape)
    assert pt.solve(pt.Tour(points), sweeps=5000, target=100.2, seed=1).best_energy < 100.2


def test_equal_points_have_a_tour_of_no_length():
    assert pt.solve(pt.Tour(np.ones((5000, 2))), sweeps=64, seed=1).best_energy == 0


def test_windows_reach_every_city(monkeypatch):
    monkeypatch.setattr(search, "WINDOW", 32)
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    circle = pt.Tour(np.column_stack([np.cos(angles), np.sin(angles)]))
    start = np.arange(300)
    start[::10], start[1::10] = start[1::10].copy(), start[::10].copy()
    result = pt.solve(circle, sweeps=400, seed=1, initial_state=start)
    assert result.best_state.tolist() == list(range(300))


def merged(tour, one, other):
    child = neighbours.with_places(one)
    TourMerge(tour.cities).merge(neighbours.with_places(one), neighbours.with_places(other), child)
    return child[0]


def test_a_merge_takes_the_better_part_of_each():
    tour = pt.Tour(np.arange(12)[:, None])
    child = merged(tour, [0, 2, 1, *range(3, 12)], [*range(7), 8, 7, 9, 10, 11])
    assert edges_of(child) == edges_of(range(12))


@pytest.mark.kernels
def test_a_merge_is_a_tour_of_its_parents_edges_and_no_longer():
    rng = np.random.default_rng(2)
    tour = pt.Tour(rng.random((40, 2)))
    for _ in range(300):
        parents = np.tile(rng.permutation(40), (2, 1))
        for order in (*parents, *parents, *parents):
            i, j = np.sort(rng.integers(0, 40, 2))
            order[i:j] = order[i:j][::-1]
        child = merged(tour, *parents)
        assert edges_of(child) <= edges_of(parents[0]) | edges_of(parents[1])
        assert tour.length(child) <= min(map(tour.length, parents)) + 1e-12


@pytest.mark.parametrize("method", [pt.Reheating(), pt.Annealing(), pt.ParallelTempering()])
def test_a_stored_run_is_reported_and_drawn(method, tmp_path):
    tour = pt.Tour(POINTS, labels=range(10, 18))
    pt.run(tour, method, sweeps=2000, seed=1, output=tmp_path / "run.h5")
    result = pt.load(tmp_path / "run.h5")
    assert (result.best_labels == result.best_state + 10).all()
    assert f"best energy {all_lengths(matrix_of(POINTS)).min():.10g}"[:-1] in text.report(result)
    tables.write_csv(result, "solution", table := io.StringIO())
    rows = csv.DictReader(table.getvalue().splitlines())
    assert [int(row["label"]) for row in rows] == result.best_labels.tolist()
    drawn = plots.figure({"run": result}).axes[0].lines[0].get_xydata()
    assert (drawn == POINTS[[*result.best_state, 0]]).all()
    assert copy.deepcopy(tour).length(result.best_state) == result.best_energy


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either coordinates or distances"),
        ({"coordinates": POINTS, "distances": np.eye(8)}, "either coordinates or distances"),
        ({"coordinates": np.zeros((0, 2))}, "must have shape"),
        ({"coordinates": [[0, math.nan]]}, r"coordinates\[0, 1\] must be finite"),
        ({"coordinates": POINTS, "metric": "euc_3d"}, r"shape \(cities, 3\)"),
        ({"coordinates": POINTS, "metric": "euc2d"}, "did you mean 'euc_2d'"),
        ({"coordinates": POINTS, "labels": [1] * 8}, "8 different integers"),
        ({"distances": POINTS}, "square"),
        ({"distances": [[0, 1], [2, 0]]}, r"symmetric, but \[0, 1\] is 1"),
        ({"distances": [[0, -1], [-1, 0]]}, "at least 0"),
        ({"distances": np.eye(3), "metric": "geo"}, "only to coordinates"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        pt.Tour(**options)


@pytest.mark.parametrize("order", [[0, 1], [0, 1, 1], [1, 2, 3], [0, 1, 2.5]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(ValueError, match="each of 0 to 2 once"):
        pt.Tour(POINTS[:3]).length(order)


@pytest.mark.parametrize("diagonal", [np.inf, np.nan, np.ma.masked], ids=str)
def test_the_diagonal_of_a_matrix_is_ignored(diagonal):
    plain = matrix_of(POINTS)
    matrix = np.ma.array(plain.copy()) if diagonal is np.ma.masked else plain.copy()
    matrix[np.diag_indices(8)] = diagonal
    tour = pt.Tour(distances=matrix)
    assert tour.distances.tobytes() == plain.tobytes()
    best = pt.solve(tour, sweeps=200, seed=1).best_energy
    assert best == pytest.approx(all_lengths(plain).min())


def test_a_matrix_may_be_asymmetric_in_the_last_digit_but_not_masked():
    matrix = matrix_of(POINTS) + 7 * np.eye(8)
    assert pt.Tour(distances=matrix).distances.tobytes() == matrix.tobytes()
    matrix[2, 5] = np.nextafter(matrix[2, 5], 99)
    accepted = pt.Tour(distances=matrix).distances
    assert (accepted == accepted.T).all()
    np.testing.assert_allclose(accepted, matrix, rtol=1e-15)
    with pytest.raises(ValueError, match=r"\[0, 1\] is masked"):
        pt.Tour(distances=np.ma.array(matrix, mask=np.eye(8) + np.eye(8, k=1)))


def test_walkers_take_and_give_plain_states():
    tour = pt.Tour(POINTS)
    walkers = begin(tour)[1].walkers
    states = np.random.default_rng(1).permuted(walkers.states(), axis=-1)
    walkers.set_states(states)
    assert walkers.energies().ravel().tolist() == [*map(tour.length, states.reshape(-1, 8))]
    for bad in (states[:1], states + 1, 0 * states, states[..., :7]):
        with pytest.raises(ValueError, match="states must have"):
            walkers.set_states(bad)
    assert np.array_equal(walkers.states(), states)


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("space/best_state", lambda order: order + 1),
        ("space/best_state", lambda order: np.arange(9)),
        ("space/evaluations", lambda _: -1),
        ("walkers/states", lambda orders: 0 * orders),
        ("walkers/states", lambda orders: orders[:1]),
        ("search/kept", lambda orders: orders - 1),
        ("search/cycle", lambda _: -1),
        ("search/descended_at", lambda _: 0.5),
    ],
)
def test_a_damaged_checkpoint_is_refused(path, damage):
    assert_refused(pt.Tour(POINTS), path, damage)
