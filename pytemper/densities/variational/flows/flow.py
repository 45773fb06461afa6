"""A normalising flow: a density that invertible layers map to a simple latent one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.densities.numerics import LOG_2PI, choose, choose_by_column, log_sum_exp
from pytemper.densities.variational.flows.layers import Affine, Layer
from pytemper.densities.variational.flows.triangular import Triangular
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Support

LEADERS, LEADER_SHARE, LEADER_WIDTH = 3, 0.15, 4.0


@dataclass(frozen=True)
class Latent:
    """A mixture of centred normals: mostly the standard one, and wider ones against light tails.

    Some are wide only in a coordinate that many others follow, such as a hierarchical scale.
    Their draws run along a ridge or down a funnel, far beyond where walkers have been.
    """

    scales: Floats  # [part, coordinate]
    shares: Floats

    @staticmethod
    def of(influence: Floats) -> "Latent":
        dim = len(influence)
        leaders = np.argsort(-influence, kind="stable")[:LEADERS]
        leaders = leaders[influence[leaders] > max(1, influence.max() / 10)]
        widths = np.array([1, 1 + 1.5 / math.sqrt(dim), 2 + 4 / math.sqrt(dim)])
        scales = [np.outer(widths, np.ones(dim)), 1 + (LEADER_WIDTH - 1) * np.eye(dim)[leaders]]
        led = LEADER_SHARE * influence[leaders] / max(influence[leaders].sum(), 1)
        return Latent(np.vstack(scales), np.append([0.91 - led.sum(), 0.07, 0.02], led))

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats]:
        heights = np.log(self.shares) - (np.log(self.scales) + LOG_2PI / 2).sum(1)
        return heights[:, None], 0.5 / np.square(self.scales)

    def terms(self, z: Floats) -> Floats:
        """[part, point]: the log of share times density."""
        heights, curvatures = self._coefficients
        return heights - curvatures @ (z * z).T

    def log_density(self, z: Floats) -> Floats:
        return log_sum_exp(self.terms(z))


@dataclass
class Flow(Record):
    """A normalised density. On a circle it covers one period around `centre`.

    A draw that falls outside that period is NaN, and counts as one of zero target density.
    """

    support: Support
    centre: Floats
    layers: list[Layer]

    @staticmethod
    def normal(support: Support, shape: Affine) -> "Flow":
        return Flow(support, shape.mean, [shape])

    @property
    def triangular(self) -> Triangular | None:
        return next((layer for layer in self.layers if isinstance(layer, Triangular)), None)

    @cached_property
    def influence(self) -> Floats:
        """For each coordinate, the square of the number that move with it, itself included."""
        layer = self.triangular
        return np.ones(self.support.dim) if layer is None else (1.0 + layer.descendants) ** 2

    @cached_property
    def latent(self) -> Latent:
        return Latent.of(self.influence)

    def forward(self, x: Floats) -> tuple[Floats, Floats | float]:
        z = self.support.nearest_image(x, self.centre)
        total: Floats | float = 0.0
        for layer in self.layers:
            z, log_det = layer.forward(z)
            total = total + log_det
        return z, total

    def inverse(self, z: Floats) -> Floats:
        for layer in reversed(self.layers):
            z = layer.inverse(z)
        if len(at := self.support.circles):
            # The margin keeps rounding errors from carrying a point across the cut.
            reach = (0.5 - 1e-12) * (self.support.high - self.support.low)[at]
            z[(np.abs(z[:, at] - self.centre[at]) > reach).any(1)] = np.nan
        return self.support.wrap(z)

    def log_density(self, x: Floats) -> Floats:
        z, log_det = self.forward(x)
        return np.fmax(self.latent.log_density(z) + log_det, -np.inf)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        scales = self.latent.scales[choose(rng, self.latent.shares, count)]
        return self.inverse(scales * rng.standard_normal(scales.shape))

    def perturb(
        self, rng: np.random.Generator, x: Floats, noise: Floats, shifts: Floats
    ) -> tuple[Floats, Floats]:
        """Proposals made in the latent space, and their log Hastings ratios.

        A point takes either a Crank-Nicolson step, which draws afresh the share `noise` of each
        coordinate, or symmetric `shifts`, which can go far into the tails.
        """
        z, log_det = self.forward(x)
        terms = self.latent.terms(z)
        scales = self.latent.scales[choose_by_column(rng, terms)]
        moved = np.sqrt(1 - noise * noise) * z + noise * scales * rng.standard_normal(x.shape)
        proposed = self.inverse(moved + shifts)
        back, new_log_det = self.forward(proposed)
        latent = np.where(shifts.any(1), 0, log_sum_exp(terms) - self.latent.log_density(back))
        # Far outside the map's range, rounding errors make it irreversible.
        is_exact = np.abs(back - moved - shifts).max(1) < 1e-3
        return proposed, np.where(is_exact, log_det - new_log_det + latent, -np.inf)
