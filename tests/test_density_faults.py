"""Functions that fail or change, and options that are wrong."""

import ctypes
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from chain_parts import assert_refused, begin, sweep
from harness import fingerprint
from scipy import LowLevelCallable

import pytemper as pt
from pytemper.cli import main
from pytemper.core.walkers import Request
from pytemper.densities.posterior import Posterior
from pytemper.densities.probe import probe_points, probe_values

BOX = [(-5, 5)] * 2


def normal(x):
    return -0.5 * (x * x).sum(-1)


def raising(x):
    raise ZeroDivisionError("oops")


FAULTS = {
    "returned nan at a = ": lambda x: normal(x) * np.nan,
    "returned inf at a = ": lambda x: normal(x) + np.inf,
    "raised ZeroDivisionError: oops at a = ": raising,
    r"returned shape \(.*2,?\), not .* at a = ": lambda x: x,
    "returned None, not a real number, at a = ": lambda x: None,
    "not a real number .*derived=.*, at a = ": lambda x: (normal(x), "blob"),
}


@pytest.mark.parametrize("message", FAULTS)
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("after", [0, 1000])
def test_a_failure_names_the_point_and_leaves_a_resumable_file(
    message, vectorized, after, tmp_path
):
    calls = []

    def failing(x):
        calls.append(len(np.atleast_2d(x)))
        return FAULTS[message](x) if sum(calls) > after else normal(x)

    def run(function, **options):
        density = pt.Density(function, BOX, vectorized=vectorized, names=["a", "b"], batch=8)
        return pt.run(density, evaluations=6000, seed=1, chains=2, **options)

    with pytest.raises(ValueError, match=message):
        run(failing, output=tmp_path / "run.h5", checkpoint_every=0)
    stored = pt.load(tmp_path / "run.h5")
    assert (stored.summary()["finished"], stored.evaluations > 100) == (False, after > 0)
    assert fingerprint(run(normal, output=tmp_path / "run.h5")) == fingerprint(run(normal))


def test_the_very_point_of_a_batch_is_named():
    def picky(x):
        if (x[:, 0] > 4).any():
            raise RuntimeError("too far")
        return normal(x)

    with pytest.raises(ValueError, match=r"too far at x0 = 4\.") as caught:
        pt.run(pt.Density(picky, BOX, vectorized=True), seed=1)
    assert isinstance(caught.value.__cause__, RuntimeError)


def test_a_function_is_recognised_by_its_values(tmp_path):
    output = tmp_path / "run.h5"
    pt.run(pt.Density(lambda x: -0.5 * x @ x, BOX), sweeps=300, output=output)
    before = output.read_bytes()
    with pytest.raises(ValueError, match="different job: its function gave another value at x0"):
        pt.run(pt.Density(lambda x: -0.5001 * x @ x, BOX), sweeps=600, output=output)
    assert output.read_bytes() == before
    assert pt.run(pt.Density(normal, BOX), sweeps=600, output=output).sweeps == 600


@pytest.mark.parametrize(
    "method", [pt.ParallelTempering(), pt.CoolWalking(), pt.AcceleratedTempering()], ids=repr
)
def test_more_evaluations_extend_a_run(method, tmp_path):
    density, output = pt.Density("funnel"), tmp_path / "run.h5"
    first = pt.run(density, method, evaluations=50_000, output=output)
    options = {"evaluations": 90_001, "seed": first.seed, "tune_sweeps": first.job["tune_sweeps"]}
    extended = pt.run(density, method, evaluations=90_001, output=output)
    assert fingerprint(extended) == fingerprint(pt.run(density, method, **options))
    with pytest.raises(ValueError, match="evaluations, not 60,000"):
        pt.run(density, method, evaluations=60_000, output=output)


BAD = {
    "give bounds or a start": lambda: pt.Density(normal),
    "finite bounds for every parameter, or a start": lambda: pt.Density(normal, [(0, None)]),
    "bounds has 2, start has 3": lambda: pt.Density(normal, BOX, [0, 0, 0]),
    "must have low <= high": lambda: pt.Density(normal, [(2, 1)]),
    "the bounds of x0 must be a list": lambda: pt.Density(normal, (0, 1)),
    "start is outside the bounds of x1": lambda: pt.Density(normal, BOX, [0, 7]),
    "must span its period": lambda: pt.Density(normal, BOX, periods=[3, None]),
    "periods names no parameter 'thta'": lambda: pt.Density(
        normal, names=["theta"], periods={"thta": 1}
    ),
    "periods names no parameter 'b'": lambda: pt.Density(normal, {"a": (0, 1)}, periods={"b": 1}),
    "start has 2, bounds has 1": lambda: pt.Density(normal, {"a": (0, 1)}, [0, 0]),
    "'energy' cannot name": lambda: pt.Density(normal, {"energy": (0, 1)}),
    "names has 'a' twice": lambda: pt.Density(normal, BOX, names=["a", "a"]),
    "did you mean 'mixture'": lambda: pt.Density("mixtur"),
    "log_prob must be a function": lambda: pt.Density(3, BOX),
    "must be from 1 to 1,000": lambda: pt.Density(normal, BOX * 1000),
    "minus infinity at the start": lambda: pt.run(pt.Density(lambda x: -np.inf, BOX, [0, 0])),
    "random points: give a start": lambda: pt.run(pt.Density(lambda x: -np.inf, BOX)),
    "does not fall off along x1": lambda: pt.run(
        pt.Density(lambda x: -(x[0] ** 2), start=[0, 0]), pt.ParallelTempering()
    ),
    "evaluations must be at least": lambda: pt.run(pt.Density(normal, BOX), evaluations=9),
    "either sweeps or evaluations": lambda: pt.run(
        pt.Density(normal, BOX), sweeps=9, evaluations=9
    ),
    "a lattice takes sweeps": lambda: pt.run(pt.Lattice((4, 4)), evaluations=9),
    "cannot make cluster_moves": lambda: pt.run(
        pt.Density("funnel"), pt.ParallelTempering(cluster_moves=True)
    ),
    "cannot be annealed to T = 0": lambda: pt.run(
        pt.Density("funnel"), pt.Annealing(0, 1, "linear")
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_a_function_in_a_job_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helper_of_the_job.py").write_text("WIDTH = 2")
    (tmp_path / "my model.py").write_text(
        "from helper_of_the_job import WIDTH\ndef log_p(x): return -0.5 * (x @ x) / WIDTH**2"
    )
    (tmp_path / "job.toml").write_text(
        'sweeps = 3000\n[model]\nkind = "density"\nlog_prob = "my model.py:log_p"\n'
        'names = ["=A$", "b/c"]\nbounds = {"=A$" = [-20, 20], "b/c" = [0, inf]}\nstart = [0, 1]'
    )
    assert main(["run", "job.toml", "--set", "model.log_prob=my model.py:logp"]) == 2
    assert "did you mean 'log_p'" in capsys.readouterr().err
    assert main(["run", "job.toml"]) == 0
    assert "No log Z: there is no proper reference" in capsys.readouterr().out
    assert main(["report", "job.h5", "--csv", "draws"]) == 0
    assert capsys.readouterr().out.startswith("run,size,chain,draw,'=A$,b/c\n")
    assert main(["plot", "job.h5", "-o", "job.svg"]) == 0
    for words in ("=A$", "Traces", "The ladder"):
        assert words in (tmp_path / "job.svg").read_text()
    assert pt.load("job.h5").draws[..., 0].std() == pytest.approx(2, rel=0.1)


def c_function(function, count=ctypes.c_int):
    return ctypes.CFUNCTYPE(ctypes.c_double, count, ctypes.POINTER(ctypes.c_double))(function)


def fussy(n, x):
    if x[0] > 4:
        raise ValueError("too far")
    return -0.5 * x[0] * x[0]


@pytest.fixture(scope="module", params=["numba", "ctypes"])
def fussy_in_c(request):
    numba_type = "float64(intc, CPointer(float64))"
    return numba.cfunc(numba_type)(fussy) if request.param == "numba" else c_function(fussy)


@pytest.mark.parametrize("role", ["log_prob", "log_prior"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_compiled_function_that_raises_names_the_point(fussy_in_c, wrapped, role, capfd):
    function = fussy_in_c
    if wrapped:
        function = LowLevelCallable(getattr(function, "ctypes", function))
    hook, density = (
        sys.unraisablehook,
        pt.Density(**{"log_prob": normal, role: function}, bounds=BOX),
    )
    with pytest.raises(ValueError, match=rf"{role} raised ValueError: too far at x0 = 4\."):
        pt.run(density, seed=1)
    assert sys.unraisablehook is hook
    assert "too far" not in capfd.readouterr().err


def test_it_is_caught_in_a_sweep_and_on_any_thread():
    def fail_after(calls):
        left = iter(range(calls))
        density = pt.Density(c_function(lambda n, x: 0.0 * next(left)), BOX, step=1)
        with pytest.raises(ValueError, match="raised StopIteration"):
            pt.run(density, pt.Metropolis(), seed=1, chains=1)
        left = iter(range(calls))
        parts = begin(density)[1]
        with pytest.raises(ValueError, match="raised StopIteration"):
            sweep(parts, calls)

    hook = sys.unraisablehook
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fail_after, [3000, 5000, 2000]))
    assert sys.unraisablehook is hook


def test_zero_is_a_value_and_a_finaliser_is_not_the_function(monkeypatch):
    class Litter:
        def __del__(self):
            raise KeyError

    def flat(n, x):
        Litter()
        return 0.0

    monkeypatch.setattr(sys, "unraisablehook", (seen := []).append)
    posterior = Posterior(pt.Density(normal, BOX, log_prior=c_function(flat)))
    assert posterior.evaluate(np.ones((3, 2))).tolist() == [[0] * 3, [1] * 3]
    assert [report.exc_type for report in seen] == [KeyError] * 3


@pytest.mark.parametrize(
    "count", ["size_t", "ssize_t", "uint", "ulong", "ulonglong", "short", "uint16", "int8", "uint8"]
)
def test_the_count_may_be_any_integer(count):
    function = c_function(lambda n, x: -x[n - 1], getattr(ctypes, f"c_{count}"))
    assert Posterior(pt.Density(function, BOX)).evaluate(np.array([[1.0, 3.0]]))[1] == 3


def test_a_count_that_is_no_integer_or_too_narrow_is_refused():
    with pytest.raises(ValueError, match="a compiled function must be"):
        pt.Density(c_function(fussy, ctypes.c_float), BOX)
    with pytest.raises(ValueError, match="cannot count so far"):
        pt.Density(c_function(fussy, ctypes.c_int8), BOX * 100)


@pytest.mark.parametrize("role", ["log_prob", "log_prior"])
@pytest.mark.parametrize(
    ("function", "vectorized"),
    [
        (lambda x: np.ma.log(x[0]), False),
        (lambda x: np.ma.log(x[:1]), False),
        (lambda x: np.ma.log(x[:, 0]), True),
        (lambda x: list(np.ma.log(x[:, 0])), True),
    ],
)
def test_a_masked_value_is_refused(function, vectorized, role):
    options = {"log_prob": normal, role: function}
    posterior = Posterior(pt.Density(**options, bounds=BOX, vectorized=vectorized))
    assert np.isfinite(posterior.evaluate(np.ones((2, 2)))).all()
    with pytest.raises(ValueError, match=rf"{role} returned a masked value at x0 = -2\.0, x1 = 3"):
        posterior.evaluate(np.array([[1.0, 1], [-2, 3], [1, 2]]))


def test_the_keys_of_bounds_or_periods_are_the_names():
    bounds = {"temperature": (1, 2), "a_error": (0, 3), "occupancy": None}
    density = pt.Density(normal, bounds, periods={"occupancy": 4}).with_defaults()
    assert density.names == tuple(bounds)
    assert density.bounds == ((1, 2), (0, 3), (0, 4))
    assert pt.Density(normal, periods={"phi": 1, "chi": 2}).names == ("phi", "chi")
    by_default_name = pt.Density(normal, {"x1": (0, 1)}, [5, 0.5])
    assert by_default_name.bounds == ((None, None), (0, 1))


def test_the_batch_is_left_open_until_defaults_are_filled_in():
    assert pt.Density(normal, BOX).batch is None
    densities = [pt.Density(normal, BOX, None, many) for many in (False, True)]
    densities += [pt.Density("periodic"), pt.Density("funnel", batch=5)]
    assert [density.with_defaults().batch for density in densities] == [1, 128, 24, 5]


def probe(density):
    return probe_values(density, Posterior(density))


def test_probes_tell_functions_apart_and_never_change():
    density = pt.Density(normal, BOX, log_prior=lambda x: x[0])
    points = probe_points(density)
    assert points[0].tolist() == [4.0036773681640625, 4.0633392333984375]
    assert probe(density).tolist() == [*normal(points), *points[:, 0]]
    assert len(np.unique(points)) == 16
    near = probe_points(pt.Density(normal, [(0, None), (None, None)], [0, 100]))
    assert near[0].tolist() == [0, 100]
    assert (near[1:, 0] > 0).all()
    assert np.abs(near - near[0]).max() < 25
    assert not probe(pt.Density("funnel")).size
    assert np.isfinite(probe(pt.Density("funnel", log_prior=normal))).sum() == 16
    failed = np.isnan(probe(pt.Density(lambda x: raising(x) if x[0] > 0 else 0, BOX)))
    assert failed[:8].tolist() == (points[:, 0] > 0).tolist()
    with pytest.raises(ValueError, match="oops"):
        probe(pt.Density(raising, BOX))


def test_draws_take_memory_only_as_they_come_and_are_counted():
    density = pt.Density("mixture")
    assert density.chain_memory(2**30) > 2**30 * 8 * 13
    tracemalloc.start()
    try:
        landscape, parts = begin(density, draw_limit=2**30)
        sweep(parts, 1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    sweeps = landscape.draws.table()[:, 0]
    assert np.array_equal(sweeps, np.arange(1, 1001).repeat(24))
    assert peak < density.memory(Request(1, 2, 3), 1) + density.chain_memory(len(sweeps))


def test_walkers_take_and_give_plain_states():
    walkers = begin(pt.Density(normal, BOX, periods=[10, None]))[1].walkers
    states = np.random.default_rng(1).integers(-4, 5, (2, 3, 1, 2))
    walkers.set_states(states + np.array([10, 0]))
    assert np.array_equal(walkers.energies(), -normal(states))
    for bad, cause in ((states[:1], "shape"), (states + 20, "is 0"), (states * np.nan, "finite")):
        with pytest.raises(ValueError, match=cause):
            walkers.set_states(bad)
    assert np.array_equal(walkers.states(), states)


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("space/evaluations", lambda _: -1),
        ("space/gain", lambda _: 0.0),
        ("space/box", lambda box: box[::-1]),
        ("space/best", lambda best: best[:-1]),
        ("space/draw_stride", lambda _: 0),
        ("space/draw_stride", lambda _: 3),
        ("space/draws", lambda rows: rows[:, :-1]),
        ("space/draws", lambda rows: np.resize(rows, (1001, 5))),
        ("space/draws", lambda rows: -rows),
        ("space/mixture/heights", lambda _: np.zeros(65)),
        ("space/mixture/heights", lambda _: np.zeros(0)),
        ("space/mixture/means", lambda means: means[:, :1]),
        ("space/mixture/roots", lambda roots: 0 * roots),
        ("space/modes/roots", lambda roots: roots + np.inf),
        ("space/tuning/log_steps", lambda steps: steps + np.nan),
        ("space/tuning/jump_shares", lambda shares: shares + 1),
        ("walkers/points", lambda points: points[:1]),
        ("walkers/points", lambda points: points + np.inf),
        ("move/scores", lambda scores: scores[:1]),
        ("move/scores", lambda scores: scores + 1e6 * (np.arange(8) == 1)),
        ("move/bridges", lambda sums: -1 - sums),
        ("search/kept", lambda rows: rows[:1]),
        ("search/minimum", lambda row: np.append(row[1:], 0)),
    ],
)
def test_a_damaged_checkpoint_is_refused(path, damage):
    assert_refused(pt.Density("funnel"), path, damage)
