"""Functions that fail or change, and options that are wrong."""

import numpy as np
import pytest
from harness import fingerprint

import pytemper as pt
from pytemper.cli import main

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
    "not a real number, at a = ": lambda x: (normal(x), "blob"),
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
    assert (stored.summary()["finished"], stored.sweeps > 0) == (False, after > 0)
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


@pytest.mark.parametrize("method", [None, pt.CoolWalking(), pt.AcceleratedTempering()], ids=repr)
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
    "must have low < high": lambda: pt.Density(normal, [(1, 1)]),
    "the bounds of x0 must be a list": lambda: pt.Density(normal, (0, 1)),
    "start is outside the bounds of x1": lambda: pt.Density(normal, BOX, [0, 7]),
    "must span its period": lambda: pt.Density(normal, BOX, periods=[3, None]),
    "periods names no parameter 'thta'": lambda: pt.Density(
        normal, names=["theta"], periods={"thta": 1}
    ),
    "names has 'a' twice": lambda: pt.Density(normal, BOX, names=["a", "a"]),
    "did you mean 'mixture'": lambda: pt.Density("mixtur"),
    "log_prob must be a function": lambda: pt.Density(3, BOX),
    "must be from 1 to 1,000": lambda: pt.Density(normal, BOX * 1000),
    "minus infinity at the start": lambda: pt.run(pt.Density(lambda x: -np.inf, BOX, [0, 0])),
    "random points: give a start": lambda: pt.run(pt.Density(lambda x: -np.inf, BOX)),
    "does not fall off along x1": lambda: pt.run(pt.Density(lambda x: -(x[0] ** 2), start=[0, 0])),
    "evaluations must be at least": lambda: pt.run(pt.Density(normal, BOX), evaluations=9),
    "either sweeps or evaluations": lambda: pt.run(
        pt.Density(normal, BOX), sweeps=9, evaluations=9
    ),
    "a lattice takes sweeps": lambda: pt.run(pt.Lattice((4, 4)), evaluations=9),
    "has no cluster_moves": lambda: pt.run(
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
