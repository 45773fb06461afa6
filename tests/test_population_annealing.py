"""Population annealing against exact answers, on spins and on densities."""

import io

import cases
import exact
import numpy as np
import pytest
from harness import SIGMAS, fingerprint
from scipy import special, stats

import pytemper as pt
from pytemper.densities import population_moves
from pytemper.methods import resampling
from pytemper.parallel.world import World
from pytemper.reports import plots
from pytemper.reports.tables import write_csv
from pytemper.reports.text import report

PA = pt.PopulationAnnealing
GLASS = pt.Lattice((4, 3), "gaussian", 0.1, seed=2)
LOG_2PI = np.log(2 * np.pi)


def enumerated(lattice, temperatures):
    states = exact.Enumeration(lattice)
    found = states.observables(temperatures, paired=True)
    log_z = special.logsumexp(-states.energies / temperatures[:, None], 1)
    del found["q2_wave"]
    return found | {"absolute_free_energy": -log_z / lattice.sites}


def assert_right(result, expected):
    assert result.equilibrated
    for name, values in expected.items():
        error = result.error(name)
        assert np.all(np.abs(result.mean(name) - values) <= SIGMAS * error + 1e-12), name
        assert np.all(error <= 0.03 * np.maximum(1, np.abs(values))), name


def as_graph(lattice):
    couplings, field = lattice.coefficients()
    sites = np.arange(lattice.sites).reshape(lattice.shape)
    ahead = np.stack([np.roll(sites, -1, axis) for axis in range(lattice.ndim)], -1)
    starts = sites.repeat(lattice.ndim)
    return pt.Graph(starts, ahead.ravel(), couplings.ravel(), field.ravel())


def checks(result):
    return {doubt.check for doubt in result.doubts}


# Spins


@pytest.mark.parametrize("engine", ["lanes", "torus", "graph"])
def test_spins_match_enumeration(engine, monkeypatch):
    if engine == "torus":
        monkeypatch.setattr("pytemper.spins.lattice.SMALL_SITES", 0)
    model = as_graph(GLASS) if engine == "graph" else GLASS
    result = pt.run(model, PA(0.3, 128), seed=1, chains=16)
    assert result.temperatures[0] == 0.3
    assert (np.diff(result.temperatures) > 0).all()
    assert_right(result, enumerated(GLASS, result.temperatures))
    assert result.best_energy == pytest.approx(exact.Enumeration(GLASS).energies.min())
    assert result.best_energy == model.energy(result.best_state)
    assert result.final_states.shape == (16 * result.population, *model.shape)
    q, density, _ = result.overlap_distribution()
    assert (density * q * q).sum(1) * (q[1] - q[0]) == pytest.approx(result.mean("q2"))


@pytest.mark.parametrize("model", [GLASS, as_graph(GLASS), pt.Lattice((70, 30))])
def test_copies_take_the_place_of_their_targets_alone(model):
    population = model.population(World())
    population.arrange(1, 2, 21, 0, False)
    before = population.save_walkers()["states"].reshape(42, -1)
    energies, targets, sources = population.energies().ravel(), [0, 1, 17, 40], [5, 5, 41, 22]
    population.copy(np.array(targets), np.array(sources))
    before[targets], energies[targets] = before[sources], energies[sources]
    assert (population.save_walkers()["states"].reshape(42, -1) == before).all()
    assert (population.energies().ravel() == energies).all()


def test_the_ferromagnet_matches_kaufman():
    result = pt.run(pt.Lattice((10, 12), "ferro"), PA(1.5), seed=1)
    log_z = np.array([exact.ferromagnet_log_z(10, 12, 1 / t) for t in result.temperatures])
    expected = exact.ferromagnet(10, 12, result.temperatures)
    assert_right(result, expected | {"absolute_free_energy": -log_z / 120})


def deviations(seeds):
    """[seed, observable] at the coldest level, in errors. Resampling does most of the work."""
    expected, found = enumerated(GLASS, np.array([0.5])), []
    del expected["free_energy"]
    for seed in seeds:
        result = pt.run(GLASS, PA(0.5, 64), 12, seed, chains=16)
        found.append([(result.mean(k)[0] - v[0]) / result.error(k)[0] for k, v in expected.items()])
    return np.array(found)


def test_errors_cover_the_truth_and_leave_no_bias():
    found = deviations(range(100))
    assert (np.abs(found.mean(0)) < 0.4).all()
    assert ((found.std(0) > 0.7) & (found.std(0) < 1.3)).all()


def test_a_sampler_that_misweighs_its_walkers_is_found_out(monkeypatch):
    fair = resampling.offspring
    monkeypatch.setattr(resampling, "offspring", lambda w, *rest: fair(w**0.8, *rest))
    assert np.abs(deviations(range(10)).mean(0)).max() > 1.5


def test_a_level_where_nothing_moves_still_has_an_error():
    result = pt.run(pt.Lattice((8,), "ferro"), PA(0.3), seed=1)
    expected = exact.Enumeration(result.model).observables(result.temperatures)
    assert result.mean("energy")[0] == pytest.approx(-1, abs=1e-12)
    assert_right(result, expected)


def test_too_few_families_are_doubted_from_where_they_run_out():
    result = pt.run(pt.Lattice((6, 6, 6)), PA(population=64), 100, 1)
    assert {"families", "log_z_spread"} <= checks(result)
    assert (result.trusted[0], result.trusted[-1]) == (False, True)
    assert "cannot be extended" in report(result)


def test_resampling_gives_each_walker_its_expected_offspring():
    weights, offsets = np.array([0.5, 0, 3.1, 1, 0.4]), (np.arange(1000) + 0.5) / 1000
    counts = resampling.offspring(np.tile(weights, (1000, 1)), offsets, 5)
    assert counts.mean(0) == pytest.approx(weights, abs=2e-3)
    assert (np.abs(counts - weights) < 1).all()


# Densities


def two_modes(x):
    """Of integral 1, with a weight of 0.3 where x0 is negative."""
    left = np.log(0.3) - 2 * np.square(x + 3).sum(1) + x.shape[1] * np.log(2)
    right = np.log(0.7) - np.square(x - 3).sum(1) / 2
    return np.logaddexp(left, right) - x.shape[1] * LOG_2PI / 2


def corner(floor):
    return lambda x: np.where((x > 0.7).all(1), -50 * np.square(x[:, 0] - 0.7), floor)


def normal(x):
    return -np.square(x).sum(1) / 2


BOX, WIDE, SQUARE = [(-9, 9)] * 2, [(-40, 40)] * 2, [(0, 1)] * 2
CORNER = np.log(0.3 * np.sqrt(2 * np.pi) / 10 * (stats.norm.cdf(3) - 0.5))
CORNER_MEAN = stats.truncnorm(0, 3, 0.7, 0.1).mean()
# A standard normal likelihood under a normal prior of mean 2 and variance 1, in two dimensions.
EVIDENCE = np.log(0.5) - 2
# The options, log Z, the log evidence, and the mean of x0.
DENSITIES = {
    "two modes": ({"log_prob": two_modes, "bounds": BOX}, 0, -2 * np.log(18), 1.2),
    "minus infinity": (
        {"log_prob": corner(-np.inf), "bounds": SQUARE},
        CORNER,
        CORNER,
        CORNER_MEAN,
    ),
    "huge floor": ({"log_prob": corner(-1e308), "bounds": SQUARE}, CORNER, CORNER, CORNER_MEAN),
    "high floor": ({"log_prob": corner(-1e30), "bounds": SQUARE}, CORNER, CORNER, CORNER_MEAN),
    "plateau": ({"log_prob": lambda x: 0 * x[:, 0] + 2, "bounds": SQUARE}, 2, 2, 0.5),
    "prior": ({"log_prob": normal, "prior": [stats.norm(2)] * 2}, EVIDENCE, EVIDENCE, 1),
    "log_prior": (
        {"log_prob": normal, "log_prior": lambda x: normal(x - 2), "bounds": WIDE},
        EVIDENCE + LOG_2PI,
        EVIDENCE,
        1,
    ),
    "prior_transform": (
        {
            "log_prob": normal,
            "prior_transform": lambda u: 2 + special.ndtri(u),
            "names": ["x0", "y"],
        },
        EVIDENCE,
        EVIDENCE,
        1,
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_densities_match_their_integrals(name):
    options, log_z, log_evidence, mean = DENSITIES[name]
    result = pt.run(pt.Density(**options, vectorized=True), PA(), ess=1000, chains=16, seed=1)
    assert result.equilibrated
    assert result.log_z_error <= 0.05
    assert abs(result.log_z - log_z) <= SIGMAS * result.log_z_error + 1e-12
    assert abs(result.log_evidence - log_evidence) <= SIGMAS * result.log_evidence_error + 1e-12
    assert abs(result.mean("x0")[0] - mean) <= SIGMAS * result.error("x0")[0]
    draws = result.draws[..., 0]
    assert draws.shape == result.log_probs.shape == (16, result.population)
    assert abs(draws.mean() - mean) <= SIGMAS * draws.std() / np.sqrt(result.ess[0])


def skewed_and_periodic(x):
    return 2 * np.log(x[:, 0]) - x[:, 0] + 2 * np.cos(x[:, 1] - 0.5)


def largest_misfit(kind, monkeypatch):
    """Of the marginals, after many steps of one kind: Kolmogorov's statistic, over its scale."""
    monkeypatch.setattr(population_moves.Menu, "kind", lambda self, sweep: kind)
    bounds, periods = [(1e-9, 30), (0, 2 * np.pi)], [None, 2 * np.pi]
    density = pt.Density(skewed_and_periodic, bounds, vectorized=True, periods=periods)
    x, angle = pt.run(density, PA(population=512), 100, 1, chains=8).draws.reshape(-1, 2).T
    turned = (angle - 0.5 + np.pi) % (2 * np.pi) - np.pi
    tests = stats.kstest(x, stats.gamma(3).cdf), stats.kstest(turned, stats.vonmises(2).cdf)
    return max(test.statistic for test in tests) * np.sqrt(len(x))


@pytest.mark.parametrize("kind", range(len(population_moves.SIZES)))
def test_each_kind_of_step_keeps_the_density(kind, monkeypatch):
    assert largest_misfit(kind, monkeypatch) < 2.2


def test_a_wrong_hastings_factor_is_found_out(monkeypatch):
    propose = population_moves.Guides.propose

    def biased(*arguments):
        points, log_odds = propose(*arguments)
        return points, 0.8 * log_odds

    monkeypatch.setattr(population_moves.Guides, "propose", biased)
    assert largest_misfit(population_moves.STUDENT, monkeypatch) > 2.2


def test_errors_of_a_density_cover_the_truth():
    density, found = pt.Density(two_modes, BOX, vectorized=True), []
    for seed in range(40):
        result = pt.run(density, PA(population=64), 16, seed, chains=16)
        x = result.draws[..., 0]
        by_ess = (x.mean() - 1.2) / x.std() * np.sqrt(result.ess[0])
        by_runs = (result.mean("x0")[0] - 1.2) / result.error("x0")[0]
        found.append([result.log_z / result.log_z_error, by_runs, by_ess])
    assert (np.abs(np.mean(found, 0)) < 0.6).all()
    assert (np.abs(np.std(found, 0) - 1) < 0.4).all()


@pytest.mark.parametrize(("width", "check"), [(0.03, "drift"), (0.02, "peak"), (0.01, "peak")])
def test_a_spike_that_walkers_met_too_late_is_doubted(width, check):
    """Many fall into the widest at the end, a few into the next, and none into the last."""

    def spiked(x):
        return np.logaddexp(normal(x), normal(x / width) - 5 * np.log(width))

    density = pt.Density(spiked, [(-9, 9)] * 5, vectorized=True)
    assert check in checks(pt.run(density, PA(population=128), 150, 1))


def test_a_population_that_lags_behind_a_collapse_is_doubted():
    """Above T = 1.5 this Student density fills its box, and below that it falls to the middle."""

    def student(x):
        return -4.5 * np.log1p(np.square(x).sum(1) / 3)

    density = pt.Density(student, [(-1e6, 1e6)] * 6, vectorized=True)
    result = pt.run(density, PA(), 150, 1)
    (drift,) = (doubt for doubt in result.doubts if doubt.check == "drift")
    assert (drift.levels[0], drift.levels[-1]) == (True, False)


def test_derived_values_and_other_temperatures():
    def log_prob(x):
        return normal(x), np.square(x[:, 0])

    density = pt.Density(log_prob, BOX, vectorized=True, derived=["square"])
    result = pt.run(density, PA(0.25), ess=500, chains=8, seed=1)
    cold = result.temperatures < 3
    off = result.mean("square") - result.temperatures
    assert (np.abs(off) < SIGMAS * result.error("square"))[cold].all()
    assert result.derived["square"] == pytest.approx(np.square(result.draws[..., 0]))
    assert (result.log_z, result.why_no_log_z) == (None, "no level is at T = 1")


@pytest.mark.parametrize("name", ["two modes", "log_prior", "minus infinity"])
def test_a_budget_of_evaluations_is_kept(name):
    density = pt.Density(**DENSITIES[name][0], vectorized=True)
    result = pt.run(density, PA(), evaluations=100_000, seed=1)
    assert 80_000 < result.evaluations <= 100_000
    assert abs(result.log_z - DENSITIES[name][1]) < SIGMAS * result.log_z_error < 1


# Rounds, reports and refusals

ROUNDS = {
    "spins": (pt.Lattice((5, 4)), PA(population=64), {"chains": 8}),
    "density": (
        pt.Density(two_modes, BOX, vectorized=True),
        PA(population=64),
        {"ess": 200, "chains": 8},
    ),
}


def is_reported(result):
    assert "population annealing" in report(result)
    plots.figure({"run": result})
    for table in ("observables", "samples") if result.estimates else ():
        write_csv(result, table, io.StringIO())


@pytest.mark.parametrize("case", ROUNDS)
def test_the_population_doubles_until_certified_however_it_is_stopped(case, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CASES", ROUNDS)
    whole, output = cases.run(case), tmp_path / "run.h5"
    assert whole.equilibrated
    assert whole.population > 64
    began = whole._tree["round"]["start"]
    for stop in sorted({1, 13, began - 1, began, began + 1, whole.sweeps - 1}):
        stopped = cases.run_until(case, stop, monkeypatch, output=output)
        assert (stopped.finished, stopped.equilibrated) == (False, False)
        if stop in (1, 13):
            is_reported(stopped)
    # In its last round, it reports the round before.
    assert (stopped.population, stopped.temperatures[0]) == (
        whole.population // 2,
        whole.temperatures[0],
    )
    assert fingerprint(cases.run(case, output=output)) == fingerprint(whole)
    is_reported(whole)


def test_rounds_end_at_the_cap(monkeypatch):
    monkeypatch.setattr("pytemper.spins.population.MOST_FLIPS", 1)
    result = pt.run(pt.Lattice((6, 6)), PA(population=16), seed=1)
    assert (result.finished, result.equilibrated, result.population) == (True, False, 16)


def test_runs_of_other_seeds_are_not_pooled(tmp_path):
    outputs = [tmp_path / f"{seed}.h5" for seed in (1, 2)]
    for seed, output in enumerate(outputs):
        cases.run("annealed population", seed=seed, output=output)
    with pytest.raises(ValueError, match="cannot be pooled"):
        pt.load(outputs)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (pt.Lattice((4, 4), samples=2), {}, "takes one sample"),
        (cases.TOUR, {}, "cannot draw a population"),
        (pt.Density(normal, start=[0], vectorized=True), {}, "give finite bounds"),
        (pt.Density(lambda x: x[:, 0] - np.inf, SQUARE, vectorized=True), {}, "only 0 of"),
        (pt.Density("mixture"), {"evaluations": 1000}, "evaluations must be at least"),
        (GLASS, {"chains": 5}, "even number of chains"),
        (GLASS, {"initial_state": np.ones((4, 3))}, "no initial_state"),
        (GLASS, {"measure_every": 2}, "takes no tune_sweeps, measure_every"),
    ],
)
def test_what_it_cannot_run_is_refused(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        pt.run(model, PA(), **options)
