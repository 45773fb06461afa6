"""Fitting a flow to one cluster of draws, from the layers that held-out draws favour."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.numerics import spread
from pytemper.densities.variational.flows.flow import Flow, Latent
from pytemper.densities.variational.flows.layers import Affine, Layer, Marginal, Radial, Unbound
from pytemper.densities.variational.flows.triangular import Triangular
from pytemper.densities.variational.target import Support

LEAST_GAIN = 0.02  # nats a draw, for a layer to be worth its time
GOOD_FIT = 0.4  # a standard deviation of log weights that no further layer need improve
NEAR_BOUND = 5.0  # standard deviations


@dataclass(frozen=True)
class _Trial:
    """A flow in the making, with the images of the training and the held-out draws."""

    layers: tuple[Layer, ...]
    inputs: Floats  # of the last layer, for the training draws
    test: Floats
    effective: float
    log_det: Floats | float = 0.0

    @cached_property
    def train(self) -> Floats:
        return self.layers[-1].forward(self.inputs)[0] if self.layers else self.inputs

    def then(self, layer: Layer) -> "_Trial":
        test, log_det = layer.forward(self.test)
        return _Trial(
            (*self.layers, layer), self.train, test, self.effective, self.log_det + log_det
        )

    @cached_property
    def log_densities(self) -> Floats:
        return Latent.of(np.ones(self.test.shape[1])).log_density(self.test) + self.log_det

    @property
    def score(self) -> float:
        """The held-out log likelihood, less a charge for each layer."""
        return float(np.fmax(self.log_densities.mean(), -np.inf)) - LEAST_GAIN * len(self.layers)

    def whitened(self) -> "_Trial":
        noise = min(self.train.shape[1] / self.effective, 0.5)
        return _best([self.then(layer) for layer in Affine.fits(self.train, 1e-12, 1.5 * noise, 1)])

    def with_marginals(self) -> "_Trial":
        layer = Marginal.fit(self.train, self.effective)
        return self.then(layer) if len(layer.columns) else self

    def finishes(self) -> list["_Trial"]:
        """With maps of the residuals' marginals, of their radius, and of both."""
        shaped = self.with_marginals()
        starts = [self] if shaped is self else [self, shaped]
        return [shaped, *(start.then(Radial.fit(start.train, self.effective)) for start in starts)]


def _best(trials: list[_Trial]) -> _Trial:
    return max(trials, key=lambda trial: trial.score)


def fit_normal(support: Support, x: Floats) -> Flow:
    """For a sample with no held-out draws. Its correlations are dropped if it is too small."""
    centre = support.centre_of(x)
    shrinkage = 1e-9 if len(np.unique(x[:, 0])) > 3 * support.dim else 1
    return Flow(support, centre, [Affine.fit(support.nearest_image(x, centre), shrinkage)])


def fit_flow(
    support: Support,
    train: Floats,
    test: Floats,
    log_densities: Floats,
    effective: float,
    like: Flow | None = None,
) -> Flow:
    """`log_densities` are the target's at `test`; `train` is worth `effective` independent draws.

    To save time, a triangular map is tried only in the order and the coordinates that won for
    `like`, if that is given.
    """
    if len(test) < 10 or effective < 10:
        return fit_normal(support, train)
    centre = support.centre_of(np.vstack([train, test]))
    train, test = support.nearest_image(train, centre), support.nearest_image(test, centre)
    plain = _Trial((), train, test, effective)
    best = plain.whitened()
    if effective < 40 or np.std(log_densities - best.log_densities) < GOOD_FIT:
        return Flow(support, centre, list(best.layers))
    starts = [plain, *_unbounded(support, centre, plain)]
    trials = [best, *(start.whitened() for start in starts[1:])]
    trials += [start.with_marginals().whitened() for start in starts]
    order = None
    if like is not None:
        order = None if like.triangular is None else like.triangular.order
        is_small = effective < 8 * support.dim
        starts = [] if order is None or is_small else [starts[-isinstance(like.layers[0], Unbound)]]
    for start in starts if support.dim > 1 else ():
        layer = Triangular.fit(start.train, effective, order)
        trials.append(start.then(layer).whitened())
        order = layer.order
    best = _best(trials)
    robust = plain.then(Affine.robust(train, min(support.dim / effective, 0.5)))
    elliptical = robust.then(Radial.fit(robust.train, effective))
    return Flow(support, centre, list(_best([best, elliptical, *best.finishes()]).layers))


def _unbounded(support: Support, centre: Floats, plain: _Trial) -> list[_Trial]:
    """The trial with those coordinates unbounded that come near a bound, if any do."""
    half = (support.high - support.low) / 2
    low = np.where(support.periodic, centre - half, support.low)
    high = np.where(support.periodic, centre + half, support.high)
    mean = plain.train.mean(0)
    near = np.minimum(mean - low, high - mean) < NEAR_BOUND * spread(plain.train)
    near &= (plain.train.min(0) > low) & (plain.train.max(0) < high)
    at = np.flatnonzero(near)
    return [plain.then(Unbound(at, low[at], high[at]))] if len(at) else []
