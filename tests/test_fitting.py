"""Fits with priors, data, fixed and integer parameters, derived values and NaNs."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import SIGMAS, fingerprint
from scipy import special, stats

import pytemper as pt
from pytemper.cli import main
from pytemper.densities import memo
from pytemper.densities.likelihood import Likelihood
from pytemper.running.stopping import Alarm

TURN, NAMES = 2 * np.pi, ["a", "fixed", "k", "angle"]
WHOLE = np.arange(1, 7)
ODDS = np.exp(-0.5 * (WHOLE - 3.3) ** 2)


def log_likelihood(x, centre, width):
    a, fixed, k, angle = x.T
    value = -0.5 * ((a - centre) / width) ** 2 - 0.5 * (k - 3.3) ** 2 + 2 * np.cos(angle)
    return value + (fixed - 0.1), {"sum": a + k}


def transform(u):
    """As dynesty's users write them: in place."""
    u[..., 0] = 2 * special.ndtri((1 + u[..., 0]) / 2)
    u[..., 1] = 0.1
    u[..., 2] = 1 + np.floor(6 * u[..., 2])
    u[..., 3] *= TURN
    return u


PRIORS = {
    "prior": {
        "prior": dict(
            zip(NAMES, [stats.norm(0, 2), 0.1, stats.randint(0, 9), "uniform(0, 9)"], strict=True)
        ),
        "bounds": {"a": (0, None), "k": (1, 6), "angle": (0, TURN)},
    },
    "transform": {"prior_transform": transform, "names": NAMES},
    "box": {"bounds": [(0, 4), (0.1, 0.1), (1, 6), None], "names": NAMES, "integers": ["k"]},
}


def fit(case, function=log_likelihood, **options):
    usual = {"args": [0.5], "kwargs": {"width": 0.7}, "vectorized": True, "derived": ["sum"]}
    return pt.Density(function, periods={"angle": TURN}, **usual | PRIORS[case] | options)


def exact(case):
    """The log evidence, and the means of a and k."""
    a = np.linspace(0, 4 if case == "box" else 12, 20_001)
    prior = 1 / 4 if case == "box" else stats.halfnorm(0, 2).pdf(a)
    weights = prior * np.exp(-0.5 * ((a - 0.5) / 0.7) ** 2)
    mass = np.trapezoid(weights, a)
    means = {"a": np.trapezoid(a * weights, a) / mass, "k": WHOLE @ ODDS / ODDS.sum()}
    return np.log(mass * ODDS.mean() * special.i0(2)), means


class Counted:
    def __init__(self):
        self.sizes = Counter()

    def __call__(self, x, centre, width):
        self.sizes[len(np.atleast_2d(x))] += 1
        return log_likelihood(x, centre, width)

    def assert_matches(self, result, budget):
        assert sum(size * n for size, n in self.sizes.items()) == result.evaluations <= budget
        assert len(self.sizes) <= 6


def assert_in_users_parameters(points):
    a, fixed, k, angle = points.reshape(-1, 4).T
    assert len(a)
    assert ((a >= 0) & (fixed == 0.1) & np.isin(k, WHOLE) & (angle >= 0) & (angle <= TURN)).all()


METHODS = {
    "default": None,
    "ladder": pt.ParallelTempering(),
    "population": pt.PopulationAnnealing(),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", PRIORS)
def test_every_kind_of_prior_gives_the_exact_answer(case, method, tmp_path):
    counted, (log_evidence, means) = Counted(), exact(case)
    pt.run(fit(case, counted), METHODS[method], None, 1, tmp_path / "run.h5", evaluations=100_000)
    result = pt.load(tmp_path / "run.h5")
    counted.assert_matches(result, 100_000)
    assert abs(result.log_evidence - log_evidence) < SIGMAS * result.log_evidence_error
    assert result.log_evidence_error < (0.1 if method == "population" else 0.02)
    for name, mean in (means | {"sum": means["a"] + means["k"]}).items():
        assert abs(result.mean(name)[0] - mean) < SIGMAS * result.error(name)[0] < 0.5
    assert result.mean("fixed")[0] == pytest.approx(0.1, rel=1e-12)
    assert np.array_equal(result.derived["sum"], result.draws[..., 0] + result.draws[..., 2])
    for points in (result.draws, result.final_states, result.best_state):
        assert_in_users_parameters(points)
    if method != "population":
        assert_in_users_parameters(result.modes)
        assert result.equilibrated


@pytest.mark.parametrize("case", PRIORS)
def test_solve_finds_the_best_parameters_within_its_budget(case):
    counted = Counted()
    result = pt.solve(fit(case, counted), evaluations=10_000, seed=1, chains=2)
    counted.assert_matches(result, 10_000)
    top = 0.5 / (1 + 0.7**2 / 4) if case == "prior" else 0.5
    assert result.best_state[:3] == pytest.approx([top, 0.1, 3], abs=0.01)


@pytest.mark.parametrize(
    "method", [pt.AcceleratedTempering(), pt.CoolWalking(), pt.Annealing(), pt.Metropolis()]
)
def test_the_other_methods_keep_to_few_sizes_and_their_budget(method):
    counted = Counted()
    result = pt.run(fit("transform", counted), method, evaluations=20_011, seed=1, chains=1)
    counted.assert_matches(result, 20_011)
    assert np.array_equal(result.derived["sum"], result.draws[..., 0] + result.draws[..., 2])


@pytest.mark.parametrize("case", PRIORS)
def test_starts_are_in_the_users_parameters(case):
    start = [1.25, 0.1, 5, 2]
    for given, options in ({"start": start}, {}), ({}, {"initial_state": start}):
        density = fit(case, step=1e-12, batch=1, **given)
        result = pt.run(density, pt.Metropolis(), 20, seed=1, chains=1, **options)
        assert result.final_states[0] == pytest.approx(start)
    with pytest.raises(ValueError, match=r"start.* (whole|unit cube)|unit cube to the start"):
        fit(case, start=[1, 0.1, 2.5, 2])


@pytest.mark.parametrize("method", ["default", "ladder"])
def test_an_integer_that_is_certain_has_one_mode_and_no_doubts(method):
    density = pt.Density(
        lambda x: -50 * (x[:, 0] - 37) ** 2, [(0, 100)], None, True, integers=["x0"]
    )
    result = pt.run(density, METHODS[method], evaluations=100_000, seed=1, ess=400)
    assert (result.modes.tolist(), result.equilibrated, np.ptp(result.draws)) == ([[37]], True, 0)
    assert abs(result.log_evidence + np.log(101)) < SIGMAS * result.log_evidence_error


def test_a_transform_that_mixes_its_coordinates_is_inverted():
    mixed = pt.Density(sum, start=[1, 2], prior_transform=lambda u: [4 * u[1], 3 * u.sum()])
    assert mixed.sampled_start == pytest.approx([5 / 12, 1 / 4])


# Derived values

FORMS = {
    "tuple": lambda v, x: (v, x[..., 0] ** 2, x[..., 0] > 0),
    "dictionary": lambda v, x: (v, {"up": x[..., 0] > 0, "square": x[..., 0] ** 2, "more": None}),
    "array": lambda v, x: (v, np.stack([x[..., 0] ** 2, x[..., 0] > 0], -1)),
    "emcee's list": lambda v, x: (
        [*zip(v, x[:, 0] ** 2, x[:, 0] > 0, strict=True)]
        if x.ndim > 1
        else [v, x[0] ** 2, x[0] > 0]
    ),
}


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_the_forms_of_derived_values(form, vectorized):
    def log_prob(x):
        if x.ndim == 1 and x[0] < -2:
            return -np.inf
        return FORMS[form](-(x[..., 0] ** 2), x)

    density = pt.Density(log_prob, [(-3, 3)], None, vectorized, derived=["square", "up"], step=1)
    result = pt.run(density, pt.Metropolis(), 100, seed=1, chains=1)
    assert np.array_equal(result.derived["square"], -result.log_probs)
    assert np.array_equal(result.derived["up"], result.draws[..., 0] > 0)
    assert 0 < result.derived["up"].mean() < 1


@pytest.mark.parametrize("method", ["default", "ladder"])
def test_derived_values_survive_stops_and_forgetting(method, tmp_path, monkeypatch):
    """Stops cut steps short, the memo forgets as soon as it may, and it can compute nothing."""
    options = {"seed": 1, "chains": 2, "evaluations": 10_000, "draw_limit": 1024}
    whole = pt.run(fit("transform"), METHODS[method], **options)
    monkeypatch.setattr(memo, "SLACK", 0)
    monkeypatch.setattr(memo.Memo, "rows", lambda *all, rows=memo.Memo.rows: rows(*all[:2], None))
    calls, stops = [], 0

    def stopping(x, centre, width):
        calls.append(len(x))
        return log_likelihood(x, centre, width)

    for name in ("raised", "overdue"):
        monkeypatch.setattr(Alarm, name, property(lambda _: sum(calls) > 2500))
    options |= {"output": tmp_path / "run.h5"}
    while not (result := pt.run(fit("transform", stopping), METHODS[method], **options)).finished:
        stops += 1
        calls.clear()
        result.summary()
    assert stops >= 2
    assert fingerprint(result) == fingerprint(whole)


@pytest.mark.parametrize("method", ["default", "ladder"])
def test_the_memo_stays_bounded(method, monkeypatch):
    sizes, save = [], Likelihood.save
    monkeypatch.setattr(Likelihood, "save", lambda s, x: sizes.append(len(s.memo)) or save(s, x))
    options = {"seed": 1, "chains": 1, "evaluations": 200_000, "draw_limit": 1024, "ess": 200}
    pt.run(fit("box"), METHODS[method], **options)
    assert 1000 < max(sizes) < 70_000


# Data, NaNs and job files


class Awkward:
    def __reduce__(self):
        raise AssertionError("arguments are never pickled")


@pytest.mark.parametrize("within", ["an array", "an object"])
def test_other_data_make_another_job(within, tmp_path):
    def run(centre, name, seed=1):
        holder = Awkward()
        holder.data = np.full(10**5, centre)
        density = pt.Density(
            lambda x, data, more: -((x[0] - getattr(data, "data", data)[0]) ** 2),
            [(-5, 5)],
            args=(holder.data if within == "an array" else holder,),
            kwargs={"more": {"object": Awkward(), "set": {1}, "nan": np.nan}},
            step=1,
        )
        return pt.run(density, pt.Metropolis(), 100, seed, tmp_path / name, chains=1)

    assert fingerprint(run(1.0, "a.h5")) == fingerprint(run(1.0, "a.h5"))
    assert (tmp_path / "a.h5").stat().st_size < 400_000
    with pytest.raises(ValueError, match="args differs" if within == "an array" else "another val"):
        run(1.5, "a.h5")
    run(1.0, "same.h5", 2), run(1.5, "other.h5", 3)
    assert pt.load([tmp_path / "a.h5", tmp_path / "same.h5"]).job["chains"] == 2
    assert isinstance(pt.load([tmp_path / "a.h5", tmp_path / "other.h5"]), pt.Study)


@pytest.mark.parametrize("method", METHODS)
def test_a_nan_may_be_counted_as_a_rejection(method):
    nans = []

    def log_prob(x):
        nans.append(x[0] < 0)
        return np.nan if x[0] < 0 else -x[0]

    density = pt.Density(log_prob, [(-2, 8)], reject_nan=True)
    result = pt.run(density, METHODS[method], evaluations=20_000, seed=1)
    assert result.nan_count == result.summary()["nan_count"] == sum(nans) > 0
    assert (result.evaluations, result.draws.min() >= 0) == (len(nans), True)
    assert abs(result.log_z - np.log(1 - np.exp(-8))) < SIGMAS * result.log_z_error


JOB = """
evaluations = 20_000
seed = 1
[model]
kind = "density"
log_prob = "fit.py:f"
vectorized = true
args = ["y.npy"]
kwargs = {Noise = 2.0}
derived = ["chi2"]
reject_nan = true
prior = {Fixed = 3, Mean = "norm(0, scale=5)"}
"""
CODE = """
import numpy as np
def f(x, y, Noise):
    chi = (((y - x[:, 1:]) / Noise) ** 2).sum(1)
    return np.where(x[:, 1] > 9, np.nan, -chi / 2), chi
"""


def test_a_fit_in_a_job_file_is_reported_without_its_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(JOB), Path("fit.py").write_text(CODE), np.save("y.npy", [1, 2, 3])
    assert main(["run", "job.toml", "--output", "run.h5"]) == 0
    Path("fit.py").unlink(), capsys.readouterr()
    result = pt.load("run.h5")
    assert abs(result.mean("Mean")[0] - 1.5 / 0.79) < SIGMAS * result.error("Mean")[0]
    assert np.array_equal(result.to_arviz().posterior["chi2"], result.derived["chi2"])
    assert main(["report", "run.h5"]) == 0
    text = capsys.readouterr().out
    assert f"{result.nan_count:,} points gave NaN" in text
    assert f"{result.derived['chi2'].mean():.5g}" in text.split("derived")[1]
    assert main(["report", "run.h5", "--csv", "draws"]) == 0
    assert capsys.readouterr().out.startswith("run,size,chain,draw,Fixed,Mean,chi2\n")
    assert main(["report", "run.h5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["nan_count"] > 0
    assert main(["plot", "run.h5"]) == 0


def run_with(function, **options):
    return lambda: pt.run(pt.Density(function, **{"bounds": [(0, 1)] * 2} | options), seed=1)


def made_with(**options):
    return lambda: pt.Density(sum, **options)


NORMAL = stats.norm()
BAD = {
    "name any further values in derived=": run_with(lambda x: (0.0, 1.0)),
    r"further values in derived=\), at x0": run_with(lambda x: (x[:, 0], x), vectorized=True),
    "returned 2 derived values, where derived names 1": run_with(
        lambda x: (0, 1, 2), derived=["d"]
    ),
    "returned no derived value 'd' at": run_with(lambda x: (0, {"e": 1}), derived=["d"]),
    "returned 'text', not a real": run_with(lambda x: (0, "text"), derived=["d"]),
    r"gradient returned shape \(\), not \(2,\)": run_with(sum, gradient=sum),
    r"prior_transform returned None.* at u\[0\]": run_with(
        sum, bounds=None, names=["a"], prior_transform=lambda u: None
    ),
    "log_prob returned inf": run_with(lambda x: np.inf, reject_nan=True),
    "both a parameter and a derived": made_with(start=[0], derived=["x0"]),
    "one prior, not both log_prior and prior": made_with(prior=[NORMAL], log_prior=sum),
    "give names": made_with(prior_transform=abs),
    "prior_transform sets the values of x0": made_with(prior_transform=abs, bounds=[(0, 1)]),
    "prior of a must be a number or a distribution": made_with(prior={"a": stats.norm}),
    "prior of x0 must be a scipy.stats": made_with(prior=["print(1)"]),
    "prior of x0 must have valid parameters": made_with(prior=[stats.norm(0, -1)]),
    "each one number": made_with(prior=[stats.norm([0, 1])]),
    "over whole numbers": made_with(prior=[stats.poisson(1, loc=0.5)]),
    "x0 has no mass": made_with(prior=[stats.expon()], bounds=[(-2, 0)]),
    "x1 has no mass": made_with(prior=[NORMAL] * 2, bounds={"x1": (90, 99)}),
    "names must be the keys of prior": made_with(prior={"a": NORMAL}, names=["b"]),
    "bounds has 2, prior has 1": made_with(prior=[NORMAL], bounds=[None] * 2),
    "multivariate prior": made_with(prior=stats.multivariate_normal([0]), bounds=[(0, 1)]),
    "must span its period": made_with(prior=[stats.uniform()], periods=[2]),
    "every parameter is fixed": made_with(prior=[1, 2]),
    "needs a discrete prior": made_with(prior=[NORMAL], integers=["x0"]),
    "no whole value": made_with(bounds=[(0.2, 0.8)], integers=["x0"]),
    "integers names no parameter 'b'": made_with(bounds={"a": (0, 3)}, integers=["b"]),
    r"write \(data,\)": made_with(start=[0], args=np.zeros(3)),
    "args needs a log_prob that is written in Python": lambda: pt.Density("mixture", args=[1]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()
