"""The sampler plugin, through bilby itself."""

import logging
import signal

import numpy as np
import pytest
from harness import SIGMAS
from scipy import special, stats

import pytemper as pt

bilby = pytest.importorskip("bilby")
priors = bilby.core.prior

X = np.linspace(0, 1, 20)
Y = 2 * X + 1 + np.random.default_rng(1).normal(0, 0.5, len(X))


@pytest.fixture
def run(tmp_path, monkeypatch):
    # It would ask pip for a list of all packages, which takes seconds.
    monkeypatch.setattr(bilby.core.sampler, "env_package_list", lambda **_: None)
    monkeypatch.setattr(bilby.core.utils.logger, "level", logging.WARNING)
    usual = {"sampler": "pytemper", "outdir": str(tmp_path), "ess": 400, "chains": 2}
    return lambda *fit, **options: bilby.run_sampler(*fit, **usual | options)


def line(x, m, c):
    return m * x + c


def fit_of_a_line(function=line):
    prior = {"m": priors.Gaussian(0, 3), "c": priors.Gaussian(0, 3), "sigma": 0.5}
    return bilby.likelihood.GaussianLikelihood(X, Y, function), prior


def test_a_line_has_its_exact_evidence(run, tmp_path):
    result = run(*fit_of_a_line(), seed=1)
    covariance = 0.25 * np.eye(len(X)) + 9 * (np.outer(X, X) + 1)
    exact = stats.multivariate_normal(cov=covariance).logpdf(Y)
    assert abs(result.log_evidence - exact) < SIGMAS * result.log_evidence_err < 0.3
    m, c, values = (result.posterior[key].to_numpy() for key in ("m", "c", "log_likelihood"))
    assert values == pytest.approx(
        stats.norm(line(X[:, None], m, c), 0.5).logpdf(Y[:, None]).sum(0)
    )
    assert m.mean() == pytest.approx(9 * X @ np.linalg.solve(covariance, Y), abs=0.08)
    assert (result.posterior["sigma"] == 0.5).all()
    saved = bilby.read_in_result(outdir=str(tmp_path), label="label")
    assert (saved.log_evidence, saved.meta_data["pytemper"]["equilibrated"]) == (
        result.log_evidence,
        True,
    )


@pytest.mark.usefixtures("usual_signals")
def test_an_alarm_checkpoints_and_the_same_call_carries_on(run, tmp_path):
    calls, options = [], {"evaluations": 4000, "save": False}

    def alarming(x, m, c):
        calls.append(m)
        if len(calls) == 2500:
            signal.raise_signal(signal.SIGALRM)
        return line(x, m, c)

    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(SystemExit, match="77"):
        run(*fit_of_a_line(alarming), sampling_seed=3, exit_code=77, **options)
    signal.signal(signal.SIGALRM, before)
    assert not pt.load(tmp_path / "label_pytemper.h5").finished
    resumed = run(*fit_of_a_line(alarming), **options)
    assert len(calls) < 4500
    fresh = run(*fit_of_a_line(alarming), seed=3, resume=False, **options)
    assert len(calls) > 6000
    assert np.array_equal(resumed.samples, fresh.samples)


class Wave(bilby.Likelihood):
    def log_likelihood(self, parameters):
        return 2 * np.cos(parameters["angle"]) + np.log(parameters["b"])


def test_constrained_conditional_and_periodic_priors(run):
    """a is uniform on (0, 1), b is uniform on (0, a), and their sum is under 1."""
    prior = priors.ConditionalPriorDict(
        {
            "b": priors.ConditionalUniform(
                lambda usual, a: usual | {"maximum": a}, minimum=0, maximum=1
            ),
            "a": priors.Uniform(0, 1),
            "angle": priors.Uniform(0, 2 * np.pi, boundary="periodic"),
            "excess": priors.Constraint(-9, 0),
        },
        conversion_function=lambda p: dict(p) | {"excess": p["a"] + p["b"] - 1},
    )
    result = run(Wave(), prior, seed=1, save=False)
    mass, moment = np.log(2), 1 / 16 + (np.log(2) - 5 / 8) / 2
    exact = np.log(special.i0(2) * moment / mass)
    assert abs(result.log_evidence - exact) < SIGMAS * result.log_evidence_err < 0.3
    a, b = result.posterior["a"], result.posterior["b"]
    assert ((b < a) & (a + b < 1)).all()
