"""One harness checks every ladder method against exact distributions."""

import ctypes
import math

import numba
import numpy as np
import pytest
from harness import SIGMAS, first_is_quick
from scipy import LowLevelCallable, integrate, special, stats

import pytemper as pt
from pytemper.densities import proposals

WEIGHTS, CENTRES = np.array([0.6, 0.1, 0.3]), np.array([-6.0, 0.0, 5.0])
PT = pt.ParallelTempering()
SAMPLERS = {
    "tuned ladder": PT,
    "metropolis": pt.Metropolis(),
    "annealing": pt.Annealing(1, 20, rate=0.9),
    "simulated": pt.SimulatedTempering(t_max=20),
    "reversible": pt.SimulatedTempering(t_max=20, reversible=True, move_every=2),
    "accelerated": pt.AcceleratedTempering(t_max=20, quick_draws=1000),
    "parallel": pt.ParallelTempering(t_max=20, levels=4),
    "cool": pt.CoolWalking(t_max=20),
    "cool early": pt.CoolWalking(t_max=4, levels=9, jump_probability=0.3, stop_probability=0.2),
}


def awkward(x):
    """Two unequal peaks, a density that is greatest at its bound, and a peak across a seam."""
    peaks = np.logaddexp(-((x[:, 0] + 1) ** 2) / 0.5, -0.5 * (x[:, 0] - 1.5) ** 2 - 1)
    return peaks - 2 * x[:, 1] + 2 * np.cos(x[:, 2] - 3)


AWKWARD_BOUNDS = [(-4, 6), (0, 2), (-np.pi, np.pi)]


def awkward_density(**options):
    periods = [None, None, 2 * np.pi]
    return pt.Density(awkward, AWKWARD_BOUNDS, vectorized=True, periods=periods, **options)


def awkward_marginals(temperature=1.0):
    """For each parameter: a grid, the distribution function on it, and the log integral."""
    found = []
    for axis, bounds in enumerate(AWKWARD_BOUNDS):
        points = np.zeros((4001, 3))
        points[:, axis] = grid = np.linspace(*bounds, 4001)
        logs = (awkward(points) - 2 / 3 * awkward(np.zeros((1, 3)))) / temperature
        total = integrate.cumulative_trapezoid(np.exp(logs), grid, initial=0)
        found.append((grid, total / total[-1], np.log(total[-1])))
    return found


def assert_distributed(draws, marginals, precision=0.01):
    """The share of draws under each decile, with errors from the means of long blocks."""
    for axis, (grid, cdf, *_) in enumerate(marginals):
        shares = np.arange(1, 10) / 10
        under = draws[..., axis].reshape(-1, 1) < np.interp(shares, cdf, grid)
        blocks = np.array([block.mean(0) for block in np.array_split(under, 64)])
        error = blocks.std(0, ddof=1) / 8
        assert np.all(np.abs(blocks.mean(0) - shares) < SIGMAS * error), (
            axis,
            blocks.mean(0),
            error,
        )
        assert error.max() < precision


STEPS = {"tuned": {}, "plain": {"step": 0.7, "step_power": 0.5}, "no jumps": {"jumps": False}}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        pytest.param(
            method,
            options,
            id=f"{name}, {steps}",
            marks=pytest.mark.validation if options and name != "parallel" else (),
        )
        for name, method in SAMPLERS.items()
        for steps, options in STEPS.items()
    ],
)
def test_every_method_on_bounded_and_periodic_parameters(method, options):
    result = pt.run(awkward_density(batch=32, **options), method, evaluations=1_500_000, seed=1)
    marginals = awkward_marginals()
    assert_distributed(result.draws, marginals)
    assert {doubt.check for doubt in result.doubts} <= {"trapped"}
    if result.is_search or options:
        assert result.log_z is None
    else:
        exact = sum(log_z for *_, log_z in marginals)
        assert abs(result.log_z - exact) < SIGMAS * result.log_z_error < 0.05


@pytest.mark.parametrize(
    "method", [SAMPLERS[k] for k in ("simulated", "parallel", "cool")], ids=repr
)
def test_every_level_has_its_own_distribution(method):
    result = pt.run(awkward_density(), method, evaluations=2e6, seed=2)
    exact = [awkward_marginals(t) for t in result.temperatures]
    for axis, name in enumerate(result.names):
        means = [grid[-1] - np.trapezoid(cdf, grid) for grid, cdf, _ in (m[axis] for m in exact)]
        assert np.all(np.abs(result.mean(name) - means) < SIGMAS * result.error(name))
    if "free_energy" in result.estimates:
        log_z = np.array([sum(m[2] for m in marginals) for marginals in exact])
        gap = result.mean("free_energy") - (log_z[-1] - log_z)
        assert np.all(np.abs(gap) <= SIGMAS * result.error("free_energy"))


def test_the_harness_catches_jumps_without_their_hastings_factor(monkeypatch):
    honest = proposals.Proposals

    def careless(*arguments):
        *before, whiteners, periods, extent = arguments
        return honest(*before, 0.95 * whiteners, periods, extent)

    monkeypatch.setattr(proposals, "Proposals", careless)
    result = pt.run(awkward_density(), PT, evaluations=1_500_000, seed=1)
    with pytest.raises(AssertionError):
        assert_distributed(result.draws, awkward_marginals())


@pytest.mark.parametrize("name", ["mixture", "periodic", "funnel"])
def test_the_built_in_targets_and_their_marginals(name):
    density = pt.Density(name)
    result = pt.run(density, PT, evaluations=2_000_000, seed=1)
    grid = np.linspace(*density.bounds[0], 40001)
    cdf = integrate.cumulative_trapezoid(density.marginal(grid), grid, initial=0)
    assert cdf[-1] == pytest.approx(1)
    assert_distributed(result.draws, [(grid, cdf)] * density.dim)
    assert result.weight_error < 0.01
    if name == "mixture":
        np.testing.assert_allclose(
            density.marginal(grid), WEIGHTS @ stats.norm.pdf(grid, CENTRES[:, None])
        )


def mixture(widths=(1, 1, 1)):
    heights = np.log(WEIGHTS) - 5 * np.log(2 * np.pi * np.square(widths))

    def log_prob(x):
        squares = np.square(x[..., None, :] - CENTRES[:, None]).sum(-1)
        return np.logaddexp.reduce(heights - squares / (2 * np.square(widths)), -1)

    return log_prob


def weight_error(draws):
    nearest = np.abs(draws.mean(-1).reshape(-1, 1) - CENTRES).argmin(1)
    return np.abs(np.bincount(nearest, minlength=3) / nearest.size - WEIGHTS).max()


@first_is_quick("seed", range(3))
def test_the_mixture_within_its_budget(seed):
    log_prob, calls = mixture(), []
    counted = lambda x: calls.append(len(x)) or log_prob(x)  # noqa: E731
    density = pt.Density(counted, [(-20, 20)] * 10, np.zeros(10), vectorized=True)
    result = pt.run(density, PT, evaluations=1_000_000, seed=seed)
    assert 990_000 < sum(calls) == result.evaluations <= 1_000_000
    assert weight_error(result.draws) < 0.005
    assert abs(result.log_z) < SIGMAS * result.log_z_error < 0.05
    assert result.equilibrated


@first_is_quick("widths", [(0.3, 1, 2), (1, 1, 1)])
@pytest.mark.parametrize("skewed", [False, True])
def test_unequal_widths_correlations_and_scales_a_million_apart(widths, skewed):
    skew = (
        (stats.ortho_group.rvs(10, random_state=3) / np.logspace(-3, 3, 10)).T
        if skewed
        else np.eye(10)
    )
    bounds, log_prob = np.outer(np.abs(np.linalg.inv(skew)).sum(1), [-20, 20]), mixture(widths)
    density = pt.Density(lambda x: log_prob(x @ skew.T), bounds, np.zeros(10), vectorized=True)
    result = pt.run(density, PT, evaluations=2_000_000, seed=1)
    assert weight_error(result.draws @ skew.T) < 0.02
    assert abs(result.log_z) < 0.01


def test_modes_in_general_position():
    centres = np.random.default_rng(4).uniform(-8, 8, (7, 6))
    weights = np.arange(1, 8) / 28

    def log_prob(x):
        return special.logsumexp(-2 * np.square(x[:, None] - centres).sum(2), 1, weights)

    result = pt.run(pt.Density(log_prob, [(-12, 12)] * 6, vectorized=True), PT, seed=1)
    nearest = np.square(result.draws.reshape(-1, 1, 6) - centres).sum(2).argmin(1)
    np.testing.assert_allclose(np.bincount(nearest) / nearest.size, weights, atol=0.01)


@pytest.mark.validation
def test_the_error_of_log_z_is_honest_on_a_curved_density():
    def banana(x):
        return -0.5 * (x[:, 0] ** 2 / 9 + (x[:, 1] - 0.2 * x[:, 0] ** 2) ** 2)

    density = pt.Density(banana, [(-20, 20), (-10, 90)], vectorized=True)
    runs = [pt.run(density, PT, evaluations=150_000, seed=seed) for seed in range(25)]
    scores = np.array([(r.log_z - math.log(6 * math.pi)) / r.log_z_error for r in runs])
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.5


def test_the_tails_of_a_curved_density_without_bounds_are_filled():
    def banana(x):
        return -((x[:, 0] - 1) ** 2) / 20 - 5 * (x[:, 1] - x[:, 0] ** 2) ** 2

    result = pt.run(pt.Density(banana, start=[0, 0], vectorized=True), PT, seed=1)
    assert abs(result.mean("energy")[0] - 1) < 3 * result.error("energy")[0] < 0.05


def test_a_density_that_is_undefined_on_its_bounds():
    arcsine = pt.Density(lambda x: -0.5 * np.log(x * (1 - x)), [(0, 1)], vectorized=True)
    result = pt.run(arcsine, PT, seed=1)
    assert abs(result.log_z - math.log(math.pi)) < SIGMAS * result.log_z_error < 0.05
    fit = pt.Density(
        lambda x: -9 * math.log(x[1]) - (9 + x[0] ** 2) / (2 * x[1] ** 2), [(-5, 5), (0, 9)]
    )
    np.testing.assert_allclose(
        pt.solve(fit, evaluations=20_000, seed=1).best_state, [0, 1], atol=1e-5
    )


def test_a_ladder_that_spans_1_has_a_level_there():
    density = pt.Density(lambda x: -(x**2) / 2, [(-9, 9)], vectorized=True)
    result = pt.run(density, pt.ParallelTempering(0.5, 10), evaluations=300_000, seed=1)
    assert result.draws.std() == pytest.approx(1, abs=0.02)
    assert abs(result.log_z - math.log(2 * math.pi) / 2) < SIGMAS * result.log_z_error


def test_a_prior_is_not_tempered_and_gives_the_evidence():
    def likelihood(x):
        assert (x[:, 0] > 0).all()
        return stats.norm.logpdf(x, 1, 0.1).sum(1)

    def prior(x):
        return stats.expon.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], 0, 3)

    result = pt.run(
        pt.Density(likelihood, start=[2, 0], vectorized=True, log_prior=prior),
        PT,
        evaluations=4e5,
        seed=1,
    )
    exact = -1 + 0.005 + stats.norm.logpdf(1, 0, math.sqrt(9.01))
    assert abs(result.log_z - exact) < SIGMAS * result.log_z_error + 1e-9 < 0.05
    hot = result.temperatures[-1]
    assert abs(result.mean("x1")[-1] - 9 / (9 + 0.01 * hot)) < SIGMAS * result.error("x1")[-1]
    assert result.best_energy == pytest.approx(
        -(likelihood(result.best_state[None]) + prior(result.best_state[None]))[0]
    )


@pytest.mark.parametrize(
    "shape",
    [stats.norm(3e5, 1e-3), stats.cauchy(), stats.t(5), stats.gamma(2)],
    ids=lambda s: s.dist.name,
)
def test_open_ends_heavy_tails_and_minus_infinity(shape):
    density = pt.Density(
        lambda x: shape.logpdf(x).sum(1), start=[shape.median()] * 2, vectorized=True
    )
    result = pt.run(density, PT, evaluations=600_000, seed=1)
    shares = np.linspace(0.05, 0.95, 19)
    assert_distributed(result.draws, [(shape.ppf(shares), shares)] * 2, precision=0.02)
    assert result.temperatures[0] == 1
    assert (result.log_z, result.log_z_error) == (None, None)
    assert "no proper reference" in result.summary()["why_no_log_z"]


def test_every_kind_of_function_gives_the_same_chain():
    @numba.cfunc("float64(intc, CPointer(float64))")
    def count_first(n, x):
        return -(x[0] * x[0] + 3 * x[n - 1] * x[n - 1])

    @numba.cfunc("float64(CPointer(float64), intp, voidptr)")
    def point_first(x, n, data):
        return -(x[0] * x[0] + numba.carray(data, 1, np.float64)[0] * x[n - 1] * x[n - 1])

    def python(x):
        value = -(x[..., 0] * x[..., 0] + 3 * x[..., 1] * x[..., 1])
        x *= 0  # its argument is its own
        return value

    three = ctypes.c_double(3)
    with_data = LowLevelCallable(
        point_first.ctypes, ctypes.cast(ctypes.pointer(three), ctypes.c_void_p)
    )
    functions = [(python, False), (python, True), (count_first, False), (with_data, False)]
    draws = [
        pt.run(
            pt.Density(f, [(-5, 5)] * 2, None, many, batch=8), sweeps=500, seed=1, measure_every=1
        ).draws
        for f, many in functions
    ]
    assert draws[0].size
    assert all(np.array_equal(draws[0], other) for other in draws)


def test_the_quick_constants_are_only_a_start_and_the_lean_is_as_wanted():
    density = pt.Density("mixture", start=np.zeros(10), step=0.75, step_power=0.5)
    method = pt.AcceleratedTempering(1, 100, levels=10, lean=8, quick_draws=10_000)
    learned, quick = (
        pt.run(density, method, 200_000, 1, chains=1, tune_sweeps=t) for t in (None, 0)
    )
    wanted = np.geomspace(8, 1, 10)
    np.testing.assert_allclose(learned.occupancy, wanted / wanted.sum(), rtol=0.15)
    assert np.abs(np.log(quick.occupancy * wanted.sum() / wanted)).max() > 0.7


def test_chains_that_disagree_say_so():
    density = pt.Density("mixture", step=0.5)
    starts = np.outer([-6, -6, 5, 5], np.ones(10))
    result = pt.run(density, pt.Metropolis(), sweeps=2000, seed=1, initial_state=starts)
    assert result.r_hat.min() > 1.5
    assert {warning["check"] for warning in result.summary()["warnings"]} == {
        "r_hat",
        "ess",
        "trapped",
    }


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_diagnostics_agree_with_arviz():
    import arviz

    result = pt.run(
        awkward_density(names=["a", "b/c", "d"], step=0.5, batch=1), pt.Metropolis(), 40_000, 1
    )
    data = result.to_arviz()
    assert np.array_equal(data.posterior["a"], result.draws[..., 0])
    np.testing.assert_allclose(data.sample_stats["lp"][0], awkward(result.draws[0]))
    for index, name in enumerate(result.names):
        assert result.ess[index] == pytest.approx(
            float(arviz.ess(data, method="bulk")[name]), rel=0.25
        )
        assert result.r_hat[index] == pytest.approx(float(arviz.rhat(data)[name]), abs=0.003)


def test_draws_are_thinned_past_their_limit():
    result = pt.run(pt.Density("periodic"), sweeps=50_000, seed=1, draw_limit=2000)
    assert 800 < result.draws.shape[1] <= 2000


@first_is_quick("seed", range(3))
def test_solve_finds_and_polishes_the_deepest_mode(seed):
    log_prob = mixture()
    result = pt.solve(
        pt.Density(log_prob, [(-20, 20)] * 10, np.zeros(10)), evaluations=40_000, seed=seed
    )
    np.testing.assert_allclose(result.best_state, -6, atol=1e-5)
    assert result.best_energy == -log_prob(result.best_state)
    assert result.evaluations <= 40_000


@pytest.mark.parametrize(
    ("cost", "best"),
    [
        (lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), [1, 1, 1, 1]),
        (lambda x: 1e-6 * (x * x - 10 * np.cos(2 * np.pi * x)).sum(), [0, 0, 0, 0]),
        (
            lambda x: (x[0] - 9) ** 2 + (x[0] - 2 * x[1]) ** 2 + np.abs(x[2:] - 1).sum(),
            [6, 3, 1, 1],
        ),
    ],
    ids=["rosenbrock", "tiny rastrigin", "on a bound, with kinks"],
)
def test_solve_on_hard_landscapes(cost, best):
    result = pt.solve(pt.Density(lambda x: -cost(x), [(-5, 6)] * 4), evaluations=100_000, seed=1)
    np.testing.assert_allclose(result.best_state, best, atol=2e-3)


def test_solve_stops_at_its_target():
    result = pt.solve(pt.Density("mixture"), target=9.71, sweeps=10**9, seed=1)
    assert result.finished
    assert result.best_energy <= 9.71
