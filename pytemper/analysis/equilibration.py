"""Checks that a run reached equilibrium and mixed. Each failure is a `Doubt`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pytemper.analysis.errors import student_limit
from pytemper.analysis.measurements import Estimate, Measurements
from pytemper.models import Lattice

# Tests run at every level on several observables, so a single one must rarely fail by chance.
SIGMAS = 4.0
FEWEST_BINS = 8
FEWEST_INDEPENDENT_BINS = 8
FEWEST_ROUND_TRIPS = 5
WATCHED = ("energy", "magnetization", "q2", "q4", "link_overlap")


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust the numbers at some levels."""

    check: str
    message: str
    levels: NDArray[np.bool_]
    samples: list[int] = field(default_factory=list)


def _everywhere(data: Measurements) -> NDArray[np.bool_]:
    return np.ones(len(data.temperatures), bool)


def lattice_doubts(
    data: Measurements,
    estimates: dict[str, Estimate],
    trips: NDArray[np.int64] | None,
    model: Lattice,
) -> list[Doubt]:
    """`trips` are each sample's, on a ladder."""
    if len(data.counts) < FEWEST_BINS:
        return [Doubt("measurements", "too few measurements to judge", _everywhere(data))]
    found = list(_drift(data, estimates))
    if data.samples == 1:
        found += _memory(data, estimates, on_ladder=trips is not None)
    if trips is not None and (slow := np.flatnonzero(trips < FEWEST_ROUND_TRIPS)).size:
        who = f"{slow.size} of {data.samples} samples" if data.samples > 1 else "the run"
        message = f"{who} made fewer than {FEWEST_ROUND_TRIPS} round trips"
        found.append(Doubt("round_trips", message, _everywhere(data), slow.tolist()))
    found.append(_trapped(data, estimates, model))
    if has_link_identity(model) and "link_overlap" in estimates:
        gap = link_identity(data.after_burn_in(), model)
        message = "the energy and the link overlap break the identity of Gaussian couplings"
        found.append(Doubt("link_overlap", message, _significant(gap)))
    return found


def _significant(gap: Estimate) -> NDArray[np.bool_]:
    return np.abs(gap.mean) > student_limit(SIGMAS, gap.independent) * gap.error + 1e-12


def _drift(data: Measurements, estimates: dict[str, Estimate]) -> Iterator[Doubt]:
    """The last logarithmic bin must agree with the one before."""
    (_, early), (_, late) = data.logarithmic_bins()[-2:]
    before, after = early.by_sample(), late.by_sample()
    drifting = {}
    for name in filter(estimates.__contains__, WATCHED):
        change = after[name] - before[name]
        if data.samples > 1:
            drifting[name] = _significant(data.disorder_average({"change": change})["change"])
        else:
            sizes = len(early.counts), len(late.counts)
            error = estimates[name].error * sum(sizes) / np.sqrt(sizes[0] * sizes[1])
            drifting[name] = np.abs(change[:, 0]) > SIGMAS * error + 1e-12
    names = ", ".join(name for name, levels in drifting.items() if levels.any())
    message = f"the last two logarithmic bins disagree in {names}"
    yield Doubt("logarithmic_bins", message, np.any(list(drifting.values()), 0))


def _memory(data: Measurements, estimates: dict[str, Estimate], on_ladder: bool) -> Iterator[Doubt]:
    """One sample's error bars need a run of many autocorrelation times."""
    unseen = ~np.isfinite(estimates["energy"].error)
    yield Doubt("measurements", "the walker was seldom or never here", unseen)
    fewest = np.min([estimates[name].independent for name in WATCHED if name in estimates], 0)
    message = "the run is too few autocorrelation times long for its error bars"
    yield Doubt("autocorrelation", message, fewest < FEWEST_INDEPENDENT_BINS)
    if not on_ladder:
        frozen = estimates["energy"].error < 1e-14 * np.abs(estimates["energy"].mean)
        yield Doubt("frozen", "the energy never changed, so the walker may be trapped", frozen)


def _trapped(data: Measurements, estimates: dict[str, Estimate], model: Lattice) -> Doubt:
    """Unless its hottest level mixes, a walker can look stationary in one valley."""
    hottest, scales = data.temperatures[-1], model.scales
    name, trapped = "signed_magnetization", False
    if model.disordered and model.has_field:
        ferromagnetic = scales.hot > 2.6 * scales.cold
        trapped = hottest < (0.6 * scales.hot if ferromagnetic else scales.cold)
    elif model.has_field:
        # Reversing all spins keeps the bonds' energy, so the field alone gives the odds of it.
        signed, size = (estimates[key].mean[-1] for key in (name, "magnetization"))
        expected = size * np.tanh(model.sites * float(np.mean(model.field)) * size / hottest)
        slack = SIGMAS * estimates[name].error[-1] + (1 - size) / 10 + 1e-3
        trapped = size > 0.7 and abs(signed - expected) > slack
    elif model.disordered:
        memory = estimates[name]
        if data.samples > 1:
            early, late = (part.by_sample()[name] for _, part in data.logarithmic_bins()[-2:])
            memory = data.disorder_average({"memory": early * late})["memory"]
        trapped = _significant(memory)[-1]
    message = "the walkers may be trapped in one valley: use a ladder that reaches higher"
    return Doubt("trapped", message, _everywhere(data) & trapped)


def has_link_identity(model: Lattice) -> bool:
    gaussian = model.samples > 1 and model.family == "gaussian" and model.mean == 0
    return gaussian and not model.has_field


def link_identity(data: Measurements, model: Lattice) -> Estimate:
    """e + (links/site) (1 - q_link) / T, whose disorder average is 0 in equilibrium.

    For Gaussian couplings of mean 0 and variance 1 (Katzgraber, Palassini and Young, 2001).
    """
    values = data.by_sample()
    gap = model.links / model.sites * (1 - values["link_overlap"]) / data.temperatures[:, None]
    return data.disorder_average({"gap": gap + values["energy"]})["gap"]
