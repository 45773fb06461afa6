"""Variational tempering against exact answers, and its checks against samplers that are wrong."""

from dataclasses import replace

import numpy as np
import pytest
from harness import SIGMAS
from scipy import special, stats
from test_densities import assert_distributed, awkward_density, awkward_marginals, mixture

import pytemper as pt
from pytemper.densities.variational import chain, evidence, tuning
from pytemper.densities.variational.flows.fit import fit_flow
from pytemper.densities.variational.flows.flow import Flow
from pytemper.densities.variational.flows.layers import Affine, Marginal, Radial, Unbound
from pytemper.densities.variational.flows.triangular import Triangular
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.target import Support


def normal(x, mean=0.0, sd=1.0):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - np.log(2 * np.pi) / 2


def run(log_prob, bounds=None, seed=1, ess=None, **options):
    return pt.run(pt.Density(log_prob, bounds, vectorized=True, **options), seed=seed, ess=ess)


def assert_right(result, log_z, event, probability):
    assert result.equilibrated, result.doubts
    assert abs(result.log_z - log_z) < SIGMAS * result.log_z_error < SIGMAS * 0.025
    assert event(result.draws).mean() == pytest.approx(probability, abs=0.025)


def banana(x):
    return normal(x[:, 0], 0, 3) + normal(x[:, 1], 0.2 * x[:, 0] ** 2)


def shell(x):
    return normal(np.linalg.norm(x, axis=1), 2, 0.05)


# The log density, its bounds and log integral, and an event with its probability.
SHAPES = {
    "funnel": (
        lambda x: normal(x[:, 2], 0, 2) + normal(x[:, :2], 0, np.exp(x[:, 2:] / 2)).sum(1),
        [(-999, 999), (-999, 999), (-12, 12)],
        (0, lambda x: x[..., 2] < -2, stats.norm.cdf(-1)),
    ),
    "ridge": (banana, [(-20, 20), (-10, 90)], (0, lambda x: x[..., 0] > 3, stats.norm.sf(1))),
    "shell": (shell, [(-3, 3)] * 3, (np.log(4 * np.pi * 4.0025), lambda x: x[..., 0] > 1, 0.25)),
    "heavy tails": (
        stats.multivariate_t(np.zeros(5), df=2).logpdf,
        [(-1e4, 1e4)] * 5,
        (0, lambda x: x[..., 0] > 2, stats.t.sf(2, 2)),
    ),
    "against bounds": (lambda x: -x.sum(1), [(0, 40)] * 6, (0, lambda x: x[..., 0] > 1, 1 / np.e)),
    "plateau on a floor": (
        lambda x: np.where(np.abs(x[:, 0] - x[:, 1]) < 0.002, 0, -1e300),
        [(0, 1)] * 2,
        (np.log(0.004 - 4e-6), lambda x: x[..., 0] < 0.25, 0.25),
    ),
    "spike on a slab": (
        lambda x: np.logaddexp(normal(x).sum(1), normal(x, 0.4, 0.05).sum(1)),
        [(-7, 7)] * 5,
        (np.log(2), lambda x: np.abs(x - 0.4).max(-1) < 0.25, 0.5),
    ),
    "cusp on a slab": (
        lambda x: np.logaddexp(*((-np.abs(x) / b - np.log(2 * b)).sum(1) for b in (1, 0.05))),
        [(-20, 20)] * 8,
        (np.log(2), lambda x: np.abs(x).sum(-1) < 1.5, 0.5),
    ),
    "flat tops": (
        lambda x: np.logaddexp(*(-(((x - at) / 1.5) ** 4).sum(1) for at in (-3, 3))),
        [(-12, 12)] * 5,
        (np.log(2 * (3 * special.gamma(1.25)) ** 5), lambda x: x[..., 0] > 0, 0.5),
    ),
    "scales 10^12 apart": (
        lambda x: normal(x, 3, np.array([1e-7, 1, 1e5])).sum(1),
        [(-1e7, 1e7)] * 3,
        (0, lambda x: x[..., 0] < 3, 0.5),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_hard_shapes_are_right_and_certified(name):
    log_prob, bounds, truth = SHAPES[name]
    assert_right(run(log_prob, bounds), *truth)


def test_modes_and_their_weights():
    centres, weights = np.random.default_rng(2).uniform(-8, 8, (5, 4)), np.arange(5, 0, -1) / 15
    result = run(
        lambda x: special.logsumexp(normal(x[:, None], centres, 0.4).sum(2), 1, weights),
        [(-12, 12)] * 4,
    )
    np.testing.assert_allclose(result.modes, centres, atol=0.1)
    np.testing.assert_allclose(result.mode_weights, weights, atol=0.02)
    assert 0 < result.smallest_basin < 0.05


def test_a_narrow_mode_in_line_with_broad_ones():
    density = mixture(widths=(0.3, 1, 2))
    result = run(density, [(-20, 20)] * 10)
    assert_right(result, 0, lambda x: x.mean(-1) < -4, 0.6)


def test_an_unused_parameter_leaves_the_evidence_alone():
    result = run(lambda x: normal(x[:, 0]), [(-10, 10), (0, 1000)])
    assert abs(result.log_evidence + np.log(20)) < SIGMAS * result.log_evidence_error


def test_a_prior_need_not_be_normalised_or_even_proper():
    def likelihood(x):
        return normal(x, 1, 0.5).sum(1)

    result = run(likelihood, start=[0, 0], log_prior=lambda x: 3 - np.square(x).sum(1) / 8)
    exact = 2 * normal(1, 0, np.hypot(2, 0.5))
    assert abs(result.log_evidence - exact) < SIGMAS * result.log_evidence_error < 0.1
    assert result.log_evidence_error > result.log_z_error
    flat = run(likelihood, start=[0, 0], log_prior=lambda x: 0 * x[:, 0])
    assert (flat.equilibrated, flat.log_evidence, flat.log_z) == (True, None, None)


def test_a_mean_and_a_width_from_a_poor_start_with_open_bounds():
    y = np.random.default_rng(0).normal(8, 1, 100)

    def log_prob(x):
        return np.where(x[:, 1] > 0, normal(y, x[:, :1], np.abs(x[:, 1:])).sum(1), -np.inf)

    result = run(log_prob, start=[0, 1])
    assert result.equilibrated
    assert abs(result.mean("x0")[0] - y.mean()) < SIGMAS * result.error("x0")[0]
    density = pt.Density(log_prob, start=[0, 1], vectorized=True)
    ladder = pt.run(density, pt.ParallelTempering(), evaluations=200_000, seed=1)
    assert abs(ladder.mean("x0")[0] - y.mean()) < SIGMAS * ladder.error("x0")[0]
    best = pt.solve(density, evaluations=20_000, seed=1).best_state
    np.testing.assert_allclose(best, [y.mean(), y.std()], atol=1e-4)


IMPROPER = {
    "unused": (lambda x: normal(x[:, 0]), None),
    "only a sum is known": (lambda x: normal(x.sum(1)), None),
    "a low plateau": (lambda x: np.logaddexp(normal(x).sum(1), -25), None),
    "1 / x at a bound": (
        lambda x: normal(x[:, 0]) + np.logaddexp(normal(x[:, 1], 5), -12 - np.log(x[:, 1])),
        [(-9, 9), (0, 20)],
    ),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_density_is_not_certified(name):
    result = run(*IMPROPER[name], start=[1, 1])
    assert "improper" in {doubt.check for doubt in result.doubts}


def test_a_cut_off_makes_it_proper_but_floating_point_is_no_cut_off():
    result = run(lambda x: -np.log(x[:, 0]), [(1e-12, 20)])
    assert_right(result, np.log(np.log(2e13)), lambda x: x < 1e-5, np.log(1e7) / np.log(2e13))
    result = run(lambda x: -0.95 * np.log1p(-x[:, 0]), [(0, 1)])
    assert "rounding" in {doubt.check for doubt in result.doubts}


def test_a_plain_function_is_called_sparingly():
    result = pt.run(pt.Density(lambda x: -2 * x @ x, [(-10, 10)] * 5), seed=1, ess=1000)
    assert result.equilibrated
    assert result.evaluations < 30_000


def with_moves(monkeypatch, schedule, betas=(1.0,)):
    """Every round after the first has this schedule and this ladder."""
    tuned = tuning.next_kernel

    def kernel(*arguments):
        return replace(tuned(*arguments), schedule=np.array(schedule), betas=np.array(betas))

    monkeypatch.setattr(tuning, "next_kernel", kernel)


def awkward_gradient(x):
    terms = np.array([-((x[:, 0] + 1) ** 2) / 0.5, -0.5 * (x[:, 0] - 1.5) ** 2 - 1])
    first = (special.softmax(terms, 0) * [-4 * (x[:, 0] + 1), 1.5 - x[:, 0]]).sum(0)
    return np.column_stack([first, np.full(len(x), -2), -2 * np.sin(x[:, 2] - 3)])


MOVES = {
    "differences": ([chain.DIFFERENCE] * 15, [1.0]),
    "latent": ([chain.LATENT] * 7, [1.0]),
    "hamiltonian": ([chain.HAMILTONIAN] * 3, [1.0]),
    "jumps": ([chain.SWAP] * 15, [1.0]),
    "all on a ladder": ([chain.DIFFERENCE, chain.LATENT, chain.HAMILTONIAN], [0.1, 0.4, 1.0]),
}


@pytest.mark.parametrize("name", MOVES)
def test_each_move_keeps_the_distribution(name, monkeypatch):
    moves, betas = MOVES[name]
    with_moves(monkeypatch, [*moves, chain.SWAP], betas)
    density = awkward_density(gradient=awkward_gradient)
    result = pt.run(density, evaluations=120_000 * len(betas), seed=1)
    assert len(result.jump_acceptance) == len(betas)
    assert_distributed(result.draws, awkward_marginals(), 0.02)
    exact = sum(log_z for *_, log_z in awkward_marginals())
    assert abs(result.log_z - exact) < SIGMAS * result.log_z_error


def test_a_move_without_its_hastings_ratio_fails_that_test_and_is_doubted(monkeypatch):
    honest = Flow.perturb
    monkeypatch.setattr(Flow, "perturb", lambda *a: (honest(*a)[0], np.zeros(len(a[2]))))
    with_moves(monkeypatch, [chain.LATENT] * 15 + [chain.SWAP])
    result = pt.run(awkward_density(), evaluations=120_000, seed=1)
    with pytest.raises(AssertionError):
        assert_distributed(result.draws, awkward_marginals(), 0.02)
    assert "bridge" in {doubt.check for doubt in result.doubts}


def test_walkers_that_lost_a_mode_are_doubted(monkeypatch):
    add = Findings.add

    def forgetful(self, support, searches):
        add(self, support, searches)
        self.peaks = [peak for peak in self.peaks if peak.shape.mean[0] < 0]
        self.annealed = np.random.default_rng(0).normal(-40, 1, (256, 2))
        for search in searches:
            search.annealing = None

    def log_prob(x):
        return np.logaddexp(normal(x, -40).sum(1), normal(x, 40).sum(1) + 3)

    monkeypatch.setattr(Findings, "add", forgetful)
    result = pt.run(pt.Density(log_prob, [(-50, 50)] * 2, None, True), evaluations=200_000, seed=1)
    assert "missing_mass" in {doubt.check for doubt in result.doubts}


def test_levels_are_added_when_no_reference_fits(monkeypatch):
    def wide_normal(support, *_):
        shape = Affine(np.zeros(2), 1.5 * np.eye(2), np.eye(2) / 1.5, -2 * np.log(1.5))
        return tuning.Reference([Flow.normal(support, shape)], np.ones(1))

    monkeypatch.setattr(tuning, "fit_reference", wide_normal)
    monkeypatch.setattr(tuning, "_covering", lambda reference, *_: reference)
    ring = pt.Density(
        lambda x: normal(np.linalg.norm(x, axis=1), 2, 0.005), [(-3, 3)] * 2, None, True
    )
    monkeypatch.setattr("pytemper.densities.variational.settings.WALKERS", 64)
    monkeypatch.setattr("pytemper.densities.variational.settings.SEARCH_SHARE", 0.03)
    result = pt.run(ring, evaluations=350_000, seed=1)
    assert len(result.jump_acceptance) > 1
    assert abs(result.log_z - np.log(4 * np.pi)) < SIGMAS * result.log_z_error


@pytest.mark.validation
def test_errors_cover_the_truth_as_often_as_they_claim():
    runs = [run(banana, [(-20, 20), (-10, 90)], seed) for seed in range(60)]
    assert all(result.equilibrated for result in runs)
    for scores in (
        [result.log_z / result.log_z_error for result in runs],
        [(result.mean("x1")[0] - 1.8) / result.error("x1")[0] for result in runs],
    ):
        assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.35


def test_the_error_of_the_bridge_allows_for_correlated_walkers():
    def score(rng):
        """Normal log weights of spread 2 and log Z = 0. Each walker repeats its draws 8 times."""
        proposed = rng.normal(-2, 2, (64, 100))
        held = rng.normal(2, 2, (8, 100)).repeat(8, 0)
        found = evidence.bridge(np.stack([proposed, held], 2), np.ones(1))
        return found.log_z / found.error

    scores = [score(np.random.default_rng(seed)) for seed in range(150)]
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.2


def skewed_sample(count=2000):
    z = np.random.default_rng(0).normal(size=(count, 3))
    return np.column_stack([np.exp(z[:, 0] / 2), z[:, 0] ** 2 + z[:, 1] * np.exp(z[:, 0]), z[:, 2]])


LAYERS = {
    "affine": lambda x: Affine.robust(x, 0.1),
    "unbound": lambda x: Unbound(
        np.arange(3), np.array([0, -np.inf, -9]), np.array([np.inf, 99, 9])
    ),
    "marginal": lambda x: Marginal.fit(x, len(x)),
    "radial": lambda x: Radial.fit(x, len(x)),
    "triangular": lambda x: Triangular.fit(x, len(x)),
}


@pytest.mark.parametrize("name", LAYERS)
@np.errstate(invalid="ignore")
def test_a_layer_has_its_inverse_and_its_jacobian(name):
    train, x = np.split(skewed_sample(), 2)
    layer = LAYERS[name](train)
    z, log_det = layer.forward(x)
    np.testing.assert_allclose(layer.inverse(z), x, atol=1e-8)
    slopes = [(layer.forward(x + step)[0] - z) / 1e-8 for step in 1e-8 * np.eye(3)]
    assert np.abs(np.linalg.slogdet(np.stack(slopes, 1))[1] - log_det).max() < 1e-3


@pytest.mark.parametrize("flaw", ["constant", "collinear", "two points"])
def test_a_degenerate_sample_still_gives_a_density(flaw):
    x = skewed_sample(400)
    x[:, 2] = 5 if flaw == "constant" else 2 * x[:, 0]
    x = x[np.arange(400) % 2] if flaw == "two points" else x
    support = Support(np.full(3, -np.inf), np.full(3, np.inf), np.zeros(3, bool))
    with np.errstate(all="ignore"):
        flow = fit_flow(support, x[:300], x[300:], np.arange(100.0), 300)
    assert np.isfinite(flow.log_density(x)).all()
