"""Priors from SciPy, gradients and batches, each against its slow and obvious twin."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import pytemper as pt
from pytemper.densities.batches import Batches
from pytemper.densities.distributions import FORMULAS
from pytemper.densities.posterior import Posterior
from pytemper.densities.probe import probe_values

SHAPES = {"truncnorm": (-1, 2), "randint": (2, 9), "loguniform": (0.1, 9), "reciprocal": (1, 3)}
SHAPES |= {"beta": (0.5, 3), "t": (3,), "lognorm": (0.7,), "gamma": (2.5,), "invgamma": (3,)}
SHAPES |= {"vonmises": (2,)}


def flat(x):
    return 0 * x[..., 0]


def with_prior(*prior, **options):
    return pt.Density(flat, prior=list(prior), vectorized=True, **options)


@pytest.mark.parametrize("family", FORMULAS)
def test_each_formula_is_scipys_density_and_never_calls_it(family, monkeypatch):
    make, shapes = getattr(stats, family), SHAPES.get(family, ())
    moved = {"loc": -3} if family == "randint" else {"loc": -3, "scale": 0.5}
    prior, method = [make(*shapes), make(*shapes, **moved)], "logpmf"
    method = method if family == "randint" else "logpdf"
    posterior = Posterior(with_prior(*prior))
    points = posterior.draw_prior(np.random.default_rng(1), 200)
    values = posterior.density.to_parameters(points)
    exact = sum(getattr(each, method)(x) for each, x in zip(prior, values.T, strict=True))
    monkeypatch.setattr(type(make), method, None)
    assert posterior.evaluate(points)[0] == pytest.approx(exact, abs=1e-10)
    assert posterior.log_prior_integral == pytest.approx(0, abs=1e-9)


def test_a_wrong_formula_gives_way_to_scipy(monkeypatch):
    monkeypatch.setitem(FORMULAS, "norm", lambda z: -z * z)
    found = Posterior(with_prior(stats.norm(0, 2))).evaluate(np.array([[3.0]]))[0]
    assert found == pytest.approx(stats.norm(0, 2).logpdf(3))


CUT = {
    "far tail": (stats.norm(), (9, 10)),
    "no formula": (stats.weibull_min(1.5), (0.5, None)),
    "histogram": (stats.rv_histogram(([1, 3], [0, 1, 2]), density=True), (0.5, 2)),
    "angle": (stats.vonmises(1.5, 1), (0, 2 * np.pi)),
    "discrete": (stats.poisson(3), (1.5, 6)),
    "discrete tail": (stats.poisson(3), (20, 25)),
    "listed": (stats.rv_discrete(values=([0, 2, 3], [0.2, 0.5, 0.3])), (0, 2)),
    "text": ("expon(scale=2)", (1, 3)),
}
if hasattr(stats, "Binomial"):
    CUT["new"] = stats.Normal(mu=1, sigma=2), (0, 3)
    CUT["new, transformed"] = stats.exp(stats.Normal()), (0.5, 4)
    CUT["new, discrete"] = stats.Binomial(n=9, p=0.3), (2, 5)


@pytest.mark.parametrize("case", CUT)
def test_bounds_cut_a_prior_and_its_draws_follow_it(case):
    given, bounds = CUT[case]
    posterior = Posterior(with_prior(given, bounds=[bounds]))
    low, high = np.minimum(posterior.density.limits[:, 0], 30)
    edges = np.linspace(low, high, 30_001)
    heights = np.exp(posterior.prior((edges[1:, None] + edges[:-1, None]) / 2))
    below = np.append(0, heights.cumsum()) * (edges[1] - edges[0])
    assert posterior.log_prior_integral == pytest.approx(np.log(below[-1]), abs=1e-4)
    draws = posterior.draw_prior(np.random.default_rng(1), 4000)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, edges, below / below[-1])).pvalue > 1e-3


def test_a_multivariate_prior_has_a_name_for_each_parameter():
    joint = stats.multivariate_normal([1, 2], [[1, 0.8], [0.8, 2]])
    density = pt.Density(flat, prior={"f": 3, ("a", "b"): joint, "c": stats.expon()})
    posterior = Posterior(pickle.loads(pickle.dumps(density)))
    draws = posterior.draw_prior(np.random.default_rng(1), 4000)
    assert (density.names, density.dim) == (("f", "a", "b", "c"), 3)
    assert np.cov(draws[:, :2].T) == pytest.approx(joint.cov, abs=0.15)
    assert posterior.prior(draws) == pytest.approx(joint.logpdf(draws[:, :2]) - draws[:, 2])


# Gradients


def curved(x, scale):
    return -scale * (x[..., 0] - x[..., 2] ** 2) ** 2 + x[..., 1] * np.sin(x[..., 2])


def slopes(x, scale):
    pull, (_, b, c) = -2 * scale * (x[..., 0] - x[..., 2] ** 2), np.moveaxis(x, -1, 0)
    return np.stack([pull, np.sin(c), b * np.cos(c) - 2 * c * pull], -1)


def nested(u):
    u[..., 0] = special.ndtri(u[..., 0])
    u[..., 2] = u[..., 0] - 2 * u[..., 2]
    return u


BOX = {"a": (-2, 2), "b": (1, 1), "c": (-1, 3)}
PRIORS = {
    "box": {"bounds": BOX},
    "log_prior": {"bounds": BOX, "log_prior": lambda x: -np.cosh(x).sum(-1)},
    "prior": {"prior": {"a": stats.t(4), "b": stats.poisson(2), "c": stats.gamma(2)}},
    "joint": {"prior": {"a": stats.logistic(), ("b", "c"): stats.multivariate_t([0, 1], df=9)}},
    "transform": {"prior_transform": nested, "names": list(BOX)},
}


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("case", PRIORS)
def test_the_gradient_is_of_the_whole_density(case, vectorized):
    density = pt.Density(curved, vectorized=vectorized, args=[3], gradient=slopes, **PRIORS[case])
    posterior, rng = Posterior(density), np.random.default_rng(1)
    probe_values(density, posterior)
    points = (posterior.draw_prior or (lambda rng, n: rng.random((n, 2))))(rng, 7)
    before, found = posterior.evaluations, posterior.gradient(points)
    assert posterior.evaluations - before == (8 if vectorized else 7)
    for shift, slope in zip(1e-7 * np.eye(density.dim), found.T, strict=True):
        ahead, behind = (np.subtract(*posterior.evaluate(points + s)) for s in (shift, -shift))
        assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("method", [None, pt.Metropolis()])
@pytest.mark.parametrize("case", ["box", "prior", "transform"])
def test_a_wrong_gradient_is_refused_by_name(case, method):
    def wrong(x, scale):
        return slopes(x, scale) * [1, 1, 1.05]

    name = "a" if case == "transform" else "c"  # a's coordinate moves c too
    with pytest.raises(ValueError, match=f"gradient is wrong for {name}"):
        pt.run(pt.Density(curved, args=[3], gradient=wrong, **PRIORS[case]), method, seed=1)


@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
def test_a_right_gradient_passes_in_single_precision(offset):
    def rough(x, scale):
        return np.float32(curved(x.astype("f4"), scale) + offset)

    density = pt.Density(rough, BOX, args=[3], gradient=slopes)
    assert np.isfinite(probe_values(density, Posterior(density))).all()


# Batches


@pytest.mark.parametrize("usual", [1, 100, 128, 300, 1024, 2**14])
def test_batches_have_six_sizes_and_little_padding(usual):
    batches, counts = Batches(usual), np.arange(1, 3000)
    rows = np.array([batches.rows(count) for count in counts.tolist()])
    assert len({size for count in counts.tolist() for size in batches.split(count)}) <= 6
    assert Batches(128).split(128) == (128,)
    assert (np.diff(rows) >= 0).all()
    assert ((counts <= rows) & (rows <= 1.25 * counts)).all()
    for count in (1, 7, 59, 1500):
        points = np.arange(count, dtype=float)[:, None]
        assert np.array_equal(batches.apply(np.negative, points), -points)
