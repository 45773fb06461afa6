"""Users' own problems: exact sampling, states of several arrays, and faults."""

import itertools
import math
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from cases import Partition
from harness import TESTS, assert_agrees, launch

import pytemper as pt
from pytemper.reports import plots
from pytemper.reports.text import report

Queens = runpy.run_path(str(TESTS.parent / "jobs" / "queens.py"))["Queens"]
LADDER = {"temperatures": [0.7, 1.5, 4]}


def problem(moves=None, **changes):
    """A walk on the integers."""
    parts = {"start": np.array([3]), "cost": lambda x: abs(x[0])}
    parts["move"] = lambda x, rng: x + int(3 * rng.random()) - 1
    return pt.Problem(SimpleNamespace(**parts | changes), moves)


def exact(costs, temperatures):
    weights = np.exp(-costs / temperatures[:, None])
    return {"energy": weights @ costs / weights.sum(1)}


@pytest.mark.parametrize(
    "method",
    [
        pt.Metropolis(1.5),
        pt.Annealing(schedule=[1.5, 1]),
        pt.SimulatedTempering(**LADDER),
        pt.AcceleratedTempering(**LADDER),
        pt.ParallelTempering(**LADDER),
        pt.CoolWalking(**LADDER),
    ],
    ids=lambda method: method.kind,
)
def test_sampling_is_exact_among_the_allowed_states(method):
    walk = problem(2, cost=lambda x: abs(x[0]) if -2 <= x[0] <= 4 else math.inf)
    result = pt.run(walk, method, evaluations=120_000, seed=1)
    assert_agrees(result, exact(np.abs(np.arange(-2, 5)), result.temperatures), precision=0.08)
    assert result.evaluations <= 120_000


def test_a_lopsided_move_is_caught():
    walk = problem(move=lambda x, rng: x + (1 if rng.random() < 0.58 else -1))
    result = pt.run(walk, pt.Metropolis(1.5), sweeps=20_000, seed=1)
    with pytest.raises(AssertionError, match="energy"):
        assert_agrees(result, exact(np.abs(np.arange(-50, 51)), result.temperatures), math.inf)


def test_chains_share_default_temperatures_that_follow_the_scale_of_the_cost():
    plain, scaled = (
        pt.run(problem(cost=lambda x, k=k: k * abs(x[0])), sweeps=300, seed=1) for k in (1, 1024)
    )
    assert scaled.temperatures[[0, -1]] == pytest.approx(1024 * plain.temperatures[[0, -1]])
    ends = {tuple(chain.temperatures[[0, -1]]) for chain in plain._chains}
    assert len(ends) == 1


def test_solve_matches_brute_force():
    best = min(Partition().cost(np.array(s)) for s in itertools.product([-1, 1], repeat=6))
    result = pt.solve(pt.Problem(Partition), sweeps=200, seed=1)
    assert result.best_energy == Partition().cost(result.best_state) == best


def test_a_job_file_names_a_class(tmp_path):
    output = tmp_path / "queens.h5"
    done = launch("-m", "pytemper", "run", TESTS.parent / "jobs" / "queens.toml", "-o", output)
    assert done.returncode == 0, done.stderr
    result = pt.load(output)
    assert Queens().cost(result.best_state) == 0
    assert "best energy 0" in report(result)
    assert plots.figure({"run": result}).axes[0].get_ylabel() == "energy"


def test_the_page_shows_the_example():
    example = (TESTS.parent / "jobs" / "queens.py").read_text()
    assert example in (TESTS.parent / "docs" / "problems.md").read_text()


class Mixed:
    def start(self, rng):
        return {"x": rng.normal(size=(2, 2)), "on": np.zeros(3, bool), "count": 4}

    def move(self, state, rng):
        state["x"] += rng.normal(size=(2, 2))
        state["on"][rng.integers(3)] ^= True
        state["count"] = state["count"] + rng.integers(-1, 2)

    def cost(self, state):
        return np.square(state["x"]).sum() + state["on"].sum() + abs(state["count"])


@pytest.mark.parametrize("method", [pt.ParallelTempering(levels=3), pt.Reheating()])
def test_a_dict_of_arrays_resumes_bit_for_bit(method, tmp_path):
    start = {"count": 2, "x": np.ones((2, 2), int), "on": np.ones(3, bool)}
    options = {"seed": 1, "tune_sweeps": 10, "initial_state": start, "chains": 2}
    whole = pt.run(pt.Problem(Mixed), method, 90, **options)
    for sweeps in (40, 90):
        pt.run(pt.Problem(Mixed), method, sweeps, output=tmp_path / "run.h5", **options)
    resumed = pt.load(tmp_path / "run.h5")
    assert resumed.final_states.tobytes() == whole.final_states.tobytes()
    assert resumed.final_states["x"].shape[1:] == (2, 2)
    assert Mixed().cost(resumed.best_state) == whole.best_energy


@pytest.mark.parametrize(
    "changes", [{"cost": lambda x: abs(x[0]) + 1}, {"start": np.array([3, 3])}]
)
def test_another_problem_cannot_take_over_an_output(changes, tmp_path):
    output = tmp_path / "run.h5"
    pt.solve(problem(1), sweeps=50, output=output)
    before = output.read_bytes()
    with pytest.raises(ValueError, match="holds a different job"):
        pt.solve(problem(1, **changes), sweeps=100, output=output)
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cost": lambda x: math.nan if x[0] == 1 else 0}, r"not nan for the state array\(\[1"),
        ({"cost": lambda x: -math.inf}, "not -inf"),
        ({"cost": lambda x: None}, "not None"),
        ({"cost": lambda x: math.inf}, "start has an infinite cost"),
        ({"cost": lambda x: 1 / int(x[0] - 3)}, "cost raised ZeroDivisionError"),
        ({"cost": lambda x: x.fill(0)}, "cost raised .* read-only"),
        ({"move": lambda x, rng: x[5]}, "move raised IndexError"),
        ({"move": lambda x, rng: np.append(x, 1)}, r"shape from \(1,\) to \(2,\)"),
        ({"move": lambda x, rng: x + 0.5}, "type from int64 to float64"),
        ({"start": {"a": 1}, "cost": len, "move": lambda x, rng: {}}, "dict with the keys a"),
        ({"start": "text"}, "start must be an array of numbers"),
        ({"start": {}}, "start must be an array of numbers"),
        ({"move": None}, "must have a start, move"),
    ],
)
def test_a_fault_is_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        pt.run(problem(**changes), sweeps=200, seed=1)


def test_a_fault_in_mid_run_is_named():
    calls = itertools.count()
    with pytest.raises(ValueError, match="not nan"):
        pt.run(problem(cost=lambda x: 0 if next(calls) < 3000 else math.nan), sweeps=2000, seed=1)
