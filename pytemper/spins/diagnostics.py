"""The checks of equilibrium for spins: the general ones, and those that rest on Ising symmetry."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytemper.analysis import equilibration
from pytemper.analysis.equilibration import SIGMAS, Doubt, significant
from pytemper.analysis.measurements import Estimate, Measurements
from pytemper.core.arrays import Ints

WATCHED = ("energy", "magnetization", "q2", "q4", "link_overlap")


def doubts(
    data: Measurements, estimates: dict[str, Estimate], trips: Ints | None, model: Any
) -> Iterator[Doubt]:
    """`trips` are each sample's, on a ladder."""
    yield (few := equilibration.enough_bins(data))
    if few.levels.any():
        return
    watched = {name: estimates[name] for name in WATCHED if name in estimates}
    yield equilibration.no_drift(data, watched)
    if data.samples == 1:
        yield equilibration.visited(estimates["energy"])
        yield equilibration.long_enough(watched.values())
        if trips is None:
            yield equilibration.not_frozen(estimates["energy"])
    if trips is not None:
        yield equilibration.round_trips(trips, len(data.temperatures), "sample")
    message = "the walkers may be trapped in one valley: use a ladder that reaches higher"
    trapped = _trapped(data, estimates, model)
    yield equilibration.everywhere("trapped", message, len(data.temperatures), trapped)
    if has_link_identity(model) and "link_overlap" in estimates:
        message = "the energy and the link overlap break the identity of Gaussian couplings"
        yield Doubt(
            "link_overlap", message, significant(link_identity(data.after_burn_in(), model))
        )


def _trapped(data: Measurements, estimates: dict[str, Estimate], model: Any) -> bool:
    """Whether even the hottest level stays in one valley, where a walker only looks stationary."""
    hottest, scales, signed = data.temperatures[-1], model.scales, estimates["signed_magnetization"]
    if model.disordered and model.has_field:
        # No symmetry gives a test, so the ladder must reach above any transition.
        ferromagnetic = scales.hot > 2.6 * scales.cold
        return bool(hottest < (0.6 * scales.hot if ferromagnetic else scales.cold))
    if model.has_field:
        # Reversing all spins keeps the bonds' energy, so <m> = <|m|> tanh(N h <|m|> / T).
        size = estimates["magnetization"].mean[-1]
        expected = size * np.tanh(model.sites * float(np.mean(model.field)) * size / hottest)
        slack = SIGMAS * signed.error[-1] + (1 - size) / 10 + 1e-3
        return bool(size > 0.7 and abs(signed.mean[-1] - expected) > slack)
    if not model.disordered:
        return False
    # Without a field <m> is 0. In an ensemble, early and late values of it are uncorrelated.
    if data.samples > 1:
        bins = data.logarithmic_bins()[-2:]
        early, late = (part.by_sample()["signed_magnetization"] for _, part in bins)
        signed = data.disorder_average({"product": early * late})["product"]
    return bool(significant(signed)[-1])


def has_link_identity(model: Any) -> bool:
    gaussian = model.samples > 1 and model.family == "gaussian" and model.mean == 0
    return gaussian and not model.has_field


def link_identity(data: Measurements, model: Any) -> Estimate:
    """e + (links/site) (1 - q_link) / T, whose disorder average is 0 in equilibrium.

    For Gaussian couplings of mean 0 and variance 1 (Katzgraber, Palassini and Young, 2001).
    """
    values = data.by_sample()
    gap = model.links / model.sites * (1 - values["link_overlap"]) / data.temperatures[:, None]
    return data.disorder_average({"gap": gap + values["energy"]})["gap"]
