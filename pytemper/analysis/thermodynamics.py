"""Thermal averages from a run's sums. Arrays end in [level, sample] until samples are averaged."""

from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.records import ENERGY_SUMS, free_energy_steps

Values = dict[str, Floats]


@dataclass(frozen=True)
class System:
    """What the analysis needs to know of the model."""

    sites: int = 1  # energies are given per site
    side: int = 1  # the linear size, L

    def derived(self, means: Values) -> Values:
        """Disorder averages, with any observables that are functions of them."""
        return means


@dataclass(frozen=True)
class Moments:
    """Thermal means of what records.py sums, where x is the energy less `origins`."""

    means: Values
    origins: Floats
    betas: Floats  # [level, 1]

    @property
    def cumulants(self) -> tuple[Floats, Floats, Floats]:
        """The first three of the total energy."""
        x, x2, x3 = (self.means[name] for name in ("x", "x2", "x3"))
        return self.origins + x, x2 - x * x, x3 - 3 * x * x2 + 2 * x * x * x


def thermal(moments: Moments, system: System) -> Values:
    """Each sample's averages, with energies per site."""
    means, betas = moments.means, moments.betas
    energy, variance, _ = moments.cumulants
    steps = free_energy_steps(betas, moments.origins, means["to_colder"], means["to_hotter"])
    free_energy = np.zeros_like(energy)
    free_energy[..., :-1, :] = -np.cumsum(steps[..., ::-1, :], -2)[..., ::-1, :]
    values = {
        "energy": energy / system.sites,
        "specific_heat": np.maximum(variance, 0) * betas * betas / system.sites,
        "free_energy": free_energy / system.sites,
    }
    return values | {name: mean for name, mean in means.items() if name not in ENERGY_SUMS}


def reweighted(moments: Moments, system: System, temperatures: Floats, order: int) -> Values:
    """Energy and specific heat between levels, from `order` cumulants at the two nearest.

    The k-th cumulant is the k-th derivative of ln Z in -beta, so Hermite's polynomial through
    them is the expansion of histogram reweighting from both sides at once.
    """
    levels = moments.betas[:, 0]
    cold = np.clip(np.searchsorted(-levels, -1 / temperatures) - 1, 0, len(levels) - 2)
    beta, gap = 1 / temperatures[:, None], moments.betas[cold] - moments.betas[cold + 1]
    t = (moments.betas[cold] - beta) / gap
    (u0, u1), (v0, v1), (w0, w1) = (
        (c[..., cold, :] * scale, c[..., cold + 1, :] * scale)
        for c, scale in zip(moments.cumulants, (np.ones(1), gap, gap * gap), strict=True)
    )
    rise = u1 - u0
    if order == 2:
        terms = [v0, 3 * rise - 2 * v0 - v1, v0 + v1 - 2 * rise]
    else:
        terms = [v0, w0 / 2, 10 * rise - 6 * v0 - 4 * v1 - (3 * w0 - w1) / 2]
        terms += [8 * v0 + 7 * v1 - 15 * rise + (3 * w0 - 2 * w1) / 2]
        terms += [6 * rise - 3 * (v0 + v1) - (w0 - w1) / 2]
    change = slope = np.zeros_like(rise)
    for power, term in reversed(list(enumerate(terms, 1))):
        change, slope = (change + term) * t, slope * t + power * term
    return {
        "energy": (u0 + change) / system.sites,
        "specific_heat": slope / gap * beta * beta / system.sites,
    }
