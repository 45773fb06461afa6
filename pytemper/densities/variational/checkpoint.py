"""What is stored: plain numbers for results, and the packed state from which a run carries on."""

import math
from typing import Any

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.densities.posterior import Posterior
from pytemper.densities.variational.progress import Progress
from pytemper.densities.variational.records import pack, unpack
from pytemper.densities.variational.sampler import Sampler
from pytemper.results import recorded
from pytemper.storage.tree import Tree

RECOGNISED = 4  # walkers of each chain that are evaluated again on resuming


def save(sampler: Sampler, posteriors: list[Posterior]) -> tuple[Tree, list[Tree]]:
    """The run's own members, and those of each of this rank's chains."""
    progress, samplers = sampler.progress, _samplers(sampler)
    tuned_at = progress.measured_from if progress.verdict else progress.steps + 1
    tree = {"state": pack([each.progress for each in samplers]), "round": {"tuned_at": tuned_at}}
    tree["search"] = {"heights": np.array([peak.height for peak in progress.findings.peaks])}
    if progress.verdict:
        tree["verdict"] = _verdict(sampler)
    own = []
    for place, posterior in enumerate(posteriors):
        parts = [[s.searches[place : place + 1], s.chains[place : place + 1]] for s in samplers]
        space, walkers = _draws(sampler, place), _walkers(sampler, place)
        space["gain"] = 1.0
        space |= posterior.save() | posterior.likelihood.save(space["draws"][:, 3:])
        walkers |= posterior.likelihood.save(walkers["points"][..., :-2])
        own.append({"state": pack(parts), "space": space, "walkers": walkers})
        if posterior.likelihood.memo.width:
            own[-1]["pending"] = posterior.likelihood.save(sampler.pending_points(place))
    return tree, own


def _samplers(sampler: Sampler) -> list[Sampler]:
    return [sampler] if sampler.prior_sampler is None else [sampler, sampler.prior_sampler]


def _verdict(sampler: Sampler) -> Tree:
    progress, verdict = sampler.progress, sampler.progress.verdict
    assert verdict is not None
    modes, evidence = verdict.modes, verdict.evidence
    likelihood = sampler.target.posterior.likelihood
    return {
        "doubts": recorded.text_of(sampler.doubts),
        "log_z": np.array([evidence.log_z, verdict.log_z_error(sampler.goal)]),
        "log_z_checks": np.array([evidence.from_reference, evidence.from_walkers]),
        "log_prior_integral": np.array(sampler.log_prior_integral or (math.nan, math.nan)),
        "annealed_log_z": progress.findings.annealed_log_z,
        "modes": likelihood.parameters(np.array([mode.location for mode in modes])),
        "mode_weights": np.array([[mode.weight, mode.weight_error] for mode in modes]).T.copy(),
        "unseen_share": verdict.unseen_share(sampler.goal),
        "surveyed": progress.findings.surveyed,
        "jump_acceptance": verdict.acceptance,
    }


def _draws(sampler: Sampler, place: int) -> Tree:
    """Rows of the step, the walker, the log density and the point; and each row's energy."""
    progress, dim = sampler.progress, sampler.target.dim
    if not sampler.judged:
        return {"draws": np.zeros((0, 3 + dim)), "energies": np.zeros(0), "walkers": 1}
    draws = sampler.judged[place]
    count, walkers = draws.shape[:2]
    if count > (most := sampler.settings.draw_limit // walkers):
        draws, count = draws[np.arange(most) * count // most], most
    span = progress.judged_at - progress.measured_from
    steps = progress.measured_from + 1 + np.arange(count) * span // count
    rows = draws.reshape(-1, dim + 2)
    labels = steps.repeat(walkers), np.tile(np.arange(walkers), count)
    table = np.column_stack([*labels, rows[:, -2], rows[:, :-2]])
    return {"draws": table, "energies": -rows[:, -1], "walkers": walkers}


def _walkers(sampler: Sampler, place: int) -> Tree:
    """[walker, level, (point, log prior, energy)], from the target's level down."""
    dim = sampler.target.dim
    if not sampler.chains:
        return {"points": np.zeros((0, 1, dim + 2))}
    chain = sampler.chains[place]
    rows = chain.ladder(len(chain.measured.idle))[::-1].swapaxes(0, 1).copy()
    rows[..., -2] -= rows[..., -1]
    rows[..., -1] *= -1
    return {"points": rows}


def restore(sampler: Sampler, posteriors: list[Posterior], tree: Tree, own: list[Tree]) -> None:
    """Also refuses functions that no longer give the stored values."""
    dim, shared = sampler.target.dim, unpack(tree.get("state", {}))
    if not (isinstance(shared, list) and shared and all(isinstance(p, Progress) for p in shared)):
        raise stored.invalid("state", "cannot be read")
    if len(shared) > 1:
        sampler.prior_sampler = sampler.sampler_of_prior()
    states: list[Any] = [unpack(chain.get("state", {})) for chain in own]
    for depth, (each, progress) in enumerate(zip(_samplers(sampler), shared, strict=True)):
        each.progress = progress
        each.searches = [search for state in states for search in state[depth][0]]
        each.chains = [chain for state in states for chain in state[depth][1]]
    for place, (posterior, chain) in enumerate(zip(posteriors, own, strict=True)):
        space = chain.get("space", {})
        posterior.restore(space)
        posterior.likelihood.restore(sampler.pending_points(place), chain.get("pending", {}))
        if sampler.progress.verdict:
            sampler.judged.append(_judged(space, dim))
            posterior.likelihood.restore(sampler.judged[-1][..., :dim].reshape(-1, dim), space)
        if posterior.best[0] < math.inf:
            # A walker's log prior is known only as a difference, which a huge energy would spoil.
            rows = _walkers(sampler, place)["points"][:RECOGNISED, 0]
            posterior.recognise(rows[np.abs(rows[:, -1]) < 1e6])


def _judged(space: Tree, dim: int) -> Floats:
    table = stored.finite(space, "draws", (range(1, 2**40), 3 + dim))
    energies = stored.finite(space, "energies", (len(table),))
    if len(table) % (walkers := stored.whole(space, "walkers", 1)):
        raise stored.invalid("draws", f"has the shape {table.shape}")
    return np.column_stack([table[:, 3:], table[:, 2], -energies]).reshape(-1, walkers, dim + 2)
