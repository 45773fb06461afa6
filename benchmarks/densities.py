"""Densities on one core: accuracy, evaluations per second beside emcee, and `solve`."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import emcee
import numpy as np
from common import against, heading, row, seconds
from scipy.optimize import dual_annealing
from scipy.stats import ortho_group

import pytemper as pt

DIM = 10
WEIGHTS, CENTRES = np.array([0.6, 0.1, 0.3]), np.array([-6.0, 0.0, 5.0])
BOUNDS, ORIGIN = [(-20, 20)] * DIM, np.zeros(DIM)


def mixture(widths: Any = (1, 1, 1)) -> Callable[[Any], Any]:
    """The paper's target, of one point or of many."""
    variances = np.square(widths)
    heights = np.log(WEIGHTS) - DIM / 2 * np.log(2 * np.pi * variances)

    def log_prob(x: Any) -> Any:
        squares = np.square(x[..., None, :] - CENTRES[:, None]).sum(-1)
        return np.logaddexp.reduce(heights - squares / (2 * variances), -1)

    return log_prob


def weight_error(draws: Any) -> float:
    nearest = np.abs(draws.mean(-1).reshape(-1, 1) - CENTRES).argmin(1)
    return np.abs(np.bincount(nearest, minlength=3) / nearest.size - WEIGHTS).max()


def accuracy() -> None:
    columns = "evaluations", "weight error (target)", "log Z error (target)", "s"
    heading("The default method, median of 5 seeds", "target", *columns)
    # Its determinant is 1, and the widths along its axes differ by 10^6.
    skew = (ortho_group.rvs(DIM, random_state=1) / np.logspace(-3, 3, DIM)).T
    cases = {
        "mixture": (mixture(), np.eye(DIM), 10**6, 0.005),
        "widths 0.3, 1 and 2": (mixture((0.3, 1, 2)), np.eye(DIM), 10**6, 0.02),
        "rotated, badly scaled": (lambda x: mixture()(x @ skew.T), skew, 10**6, 0.02),
    }
    for name, (log_prob, matrix, evaluations, target) in cases.items():
        reach = 20 * np.abs(np.linalg.inv(matrix)).sum(1)
        density, found = pt.Density(log_prob, np.outer(reach, [-1, 1]), ORIGIN, True), []
        for seed in range(5):
            began = time.perf_counter()
            result = pt.run(density, evaluations=evaluations, seed=seed)
            took = time.perf_counter() - began
            found.append((weight_error(result.draws @ matrix.T), abs(result.log_z), took))
        weights, log_z, took = np.median(found, 0)
        errors = against(weights, target, ".4f", True), against(log_z, 0.05, ".4f", True)
        row(name, f"{evaluations:,}", *errors, f"{took:.2f}")


def rate(density: pt.Density, evaluations: int, method: Any = None) -> float:
    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            pt.run(density, method, evaluations=evaluations, seed=1, output=Path(folder, "run.h5"))

    return evaluations / seconds(run)


def python_rates() -> None:
    columns = "function", "bare", "emcee", "parallel tempering", "share (target)"
    heading("Evaluations per second", *columns)
    log_prob, rng = mixture(), np.random.default_rng(0)
    for vectorized, evaluations, target in ((False, 10**6, 0.8), (True, 10**7, 0.5)):
        batches = rng.normal(size=(1000, 128, DIM))
        calls = list(batches if vectorized else batches.reshape(-1, DIM))
        bare = 128_000 / seconds(lambda calls=calls: [log_prob(x) for x in calls])
        sampler = emcee.EnsembleSampler(256, DIM, log_prob, vectorize=vectorized)
        peer = 256 * 500 / seconds(sampler.run_mcmc, rng.normal(size=(256, DIM)), 500)
        density = pt.Density(log_prob, BOUNDS, ORIGIN, vectorized)
        ours = rate(density, evaluations, pt.ParallelTempering())
        cells = f"{bare:,.0f}", f"{peer:,.0f}", f"{ours:,.0f}", against(ours / bare, target, ".0%")
        row("vectorised, 128 a call" if vectorized else "plain", *cells)


def compiled_rates() -> None:
    heading("The compiled mixture, with checkpoints", "method", "million steps a second (target)")
    plain, tuned = pt.Density("mixture", step=0.75, step_power=0.5), pt.Density("mixture")
    for name, density, method in (
        ("Metropolis, plain steps", plain, pt.Metropolis()),
        ("accelerated tempering, plain steps", plain, pt.AcceleratedTempering(1, 100, levels=10)),
        ("parallel tempering, plain steps", plain, pt.ParallelTempering(1, 100, levels=10)),
        ("parallel tempering, with learned jumps", tuned, pt.ParallelTempering()),
    ):
        row(name, against(rate(density, 4 * 10**7, method) / 1e6, 8, ".1f"))


def optimisation() -> None:
    heading(
        "Runs of 40 that find the deepest mode in 200,000 evaluations",
        "optimiser",
        "runs",
        "s a run",
    )
    log_prob = mixture()
    deepest = -log_prob(np.full(DIM, -6.0))

    def ours(seed: int) -> float:
        return pt.solve(
            pt.Density(log_prob, BOUNDS, ORIGIN), evaluations=200_000, seed=seed
        ).best_energy

    def scipy(seed: int) -> float:
        options = {"maxfun": 200_000, "maxiter": 10**6, "x0": ORIGIN, "seed": seed}
        return dual_annealing(lambda x: -log_prob(x), BOUNDS, **options).fun

    for name, solve in (("pytemper", ours), ("SciPy's dual_annealing", scipy)):
        began = time.perf_counter()
        hits = sum(solve(seed) < deepest + 1e-4 for seed in range(40))
        row(
            name,
            against(hits, 39) if solve is ours else hits,
            f"{(time.perf_counter() - began) / 40:.1f}",
        )


if __name__ == "__main__":
    accuracy()
    python_rates()
    compiled_rates()
    optimisation()
