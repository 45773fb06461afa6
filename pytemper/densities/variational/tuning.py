"""The kernel of each round, from the searches or from the round before."""

import math

import numpy as np
from scipy.special import ndtri

from pytemper.analysis.chains import effective_size
from pytemper.core.arrays import Floats, Ints
from pytemper.densities.numerics import choose, normalised, spread
from pytemper.densities.variational import moves
from pytemper.densities.variational.chain import DIFFERENCE, HAMILTONIAN, LATENT, SWAP, Kernel
from pytemper.densities.variational.flows.clusters import normals, split
from pytemper.densities.variational.flows.flow import Flow
from pytemper.densities.variational.flows.layers import Affine
from pytemper.densities.variational.flows.reference import (
    UNCOVERED,
    Reference,
    Sample,
    fit_reference,
)
from pytemper.densities.variational.moves import Menu
from pytemper.densities.variational.progress import Progress
from pytemper.densities.variational.search.annealing import Annealing
from pytemper.densities.variational.search.findings import Findings
from pytemper.densities.variational.search.peaks import Peak
from pytemper.densities.variational.target import Support, Target
from pytemper.densities.variational.verdict import Verdict

SLOTS = 16  # moves in a step
DIFFERENCES = 2048
GOOD_ACCEPTANCE = 0.7  # of jumps, at which a new reference would gain little
MOST_COMPONENTS = 256
# A barrier is a standard deviation of log weights. At 3.3, one jump in 50 is accepted.
LADDER_BARRIER, LEVEL_BARRIER, MOST_LEVELS = 3.3, 1.5, 32


def first_kernel(rng: np.random.Generator, target: Target, findings: Findings) -> Kernel:
    """Normals at the peaks and on the clusters of annealed points, with equal menus."""
    support, peaks, annealed = target.support, findings.notable_peaks, findings.annealed
    labels = split(support, annealed, len(annealed) / 4)
    sizes = np.bincount(labels)
    flows = normals(support, annealed, labels)
    reference = Reference(flows, sizes / sizes.sum())
    differences = _differences(rng, support, annealed, labels)
    metric = flows[sizes.argmax()].layers[0]
    if peaks := peaks[:MOST_COMPONENTS]:
        # The masses are rough, so their differences are played down.
        shares = normalised(np.array([0.7 * peak.log_mass for peak in peaks]))
        reference = reference.plus([Flow.normal(support, p.shape) for p in peaks], 0.7 * shares)
        metric = peaks[0].shape
        steps = rng.standard_normal((DIFFERENCES // 2, target.dim))
        picks = choose(rng, shares, len(steps))
        differences[::2] = [
            step @ peaks[k].shape.root for step, k in zip(steps, picks, strict=True)
        ]
    sizes_of_menus = moves.DIFFERENCE_ITEMS, len(moves.LATENT_STEPS), len(moves.LEAPFROG_SIZES)
    menus = [Menu.even(size) for size in sizes_of_menus]
    assert isinstance(metric, Affine)
    return Kernel(reference, np.ones(1), differences, metric, _schedule(target, menus, 0.3), menus)


def starts(
    rng: np.random.Generator,
    target: Target,
    findings: Findings,
    annealing: Annealing | None,
    old: Floats | None,
    count: int,
) -> Floats:
    """Rows of point, log density and log likelihood for one chain's walkers.

    Half are at peaks and half are annealed points. Some stay where they were, or take the start.
    """
    x = annealing.points if annealing else findings.annealed
    x = x[rng.integers(len(x), size=count)]
    if peaks := findings.notable_peaks:
        x[::2] = _near_peaks(rng, target, peaks, len(x[::2]))
    # Masses are rough, so each peak that is as high as the annealed points gets a walker too.
    least = np.median(annealing.log_densities) if annealing else -np.inf
    least = max([least, *(peak.height - target.dim for peak in peaks[:1])])
    high = [peak.shape.mean for peak in findings.peaks if peak.height > least]
    for place, pick in zip(range(2, count, 8), rng.permutation(len(high)), strict=False):
        x[place] = high[pick]
    if old is not None:
        x[1::3] = old[rng.integers(len(old), size=len(x[1::3]))]
    elif annealing and target.start is not None:
        is_good = target.log_density(target.start[None])[0] > np.median(annealing.log_densities)
        x[1::4] = target.start if is_good else x[1::4]
    log_prior, log_likelihood = target.evaluate(x)
    return np.column_stack([x, log_prior + log_likelihood, log_likelihood])


def _near_peaks(rng: np.random.Generator, target: Target, peaks: list[Peak], count: int) -> Floats:
    shares = normalised(np.array([peak.log_mass / 2 for peak in peaks]))
    chosen = [peaks[k] for k in choose(rng, shares, count)]
    x = np.array([peak.shape.inverse(rng.standard_normal(target.dim)) for peak in chosen])
    falls = [peak.height for peak in chosen] - target.log_density(x)
    tops = [peak.shape.mean for peak in chosen]
    return target.support.wrap(np.where((falls < 2 * target.dim + 10)[:, None], x, tops))


def barriers(acceptance: Floats) -> Floats:
    """Between neighbouring levels: the spread of normal log weights that gives such acceptance."""
    return -math.sqrt(2) * ndtri(np.clip(acceptance, 1e-5, 0.99) / 2)


def training_sample(rng: np.random.Generator, draws: Floats) -> Sample:
    """From [draw, walker, (parameters, log density, log likelihood)], thinned to save time."""
    count, walkers, dim = draws.shape[0], draws.shape[1], draws.shape[2] - 2
    effective = float(np.median([effective_size(draws[..., k].T) for k in range(dim)]))
    wanted = np.clip(3 * effective, 3000, max(6000, 4 * dim * dim))
    thinned = draws[:: -math.ceil(count * walkers / wanted)]
    held_out = np.tile(rng.permutation(walkers) < max(walkers // 4, 1), len(thinned))
    rows = thinned.reshape(-1, dim + 2)
    return Sample(rows[:, :-2].copy(), rows[:, -2], held_out, min(effective, 0.8 * len(rows)))


def next_kernel(
    rng: np.random.Generator,
    target: Target,
    kernel: Kernel,
    sample: Sample,
    menus: list[Menu],
    verdict: Verdict,
    progress: Progress,
) -> Kernel:
    """Refit the reference. Add levels only if refitting has stalled at a high barrier."""
    support, x, acceptance = target.support, sample.points, verdict.acceptance
    explore = verdict.stranded > 0 or verdict.rise > 0
    labels, reference = split(support, x, sample.effective, sample.log_densities), kernel.reference
    if explore or acceptance.min() < GOOD_ACCEPTANCE:
        reference = fit_reference(support, sample, labels, reference.flows)
    metric = reference.flows[reference.weights.argmax()].layers[0]
    if not isinstance(metric, Affine):
        largest = x[labels == np.bincount(labels).argmax()]
        largest = support.nearest_image(largest, support.centre_of(largest))
        metric = Affine.fit(largest, min(target.dim / sample.effective, 1) / 10)
    reference = _covering(reference, support, progress.findings.peaks, verdict.evidence.log_z)
    betas, past = np.ones(1), progress.barriers
    if len(kernel.betas) > 1 or (len(past) > 4 and past[-1] > 0.8 * past[-3]):
        betas = _ladder(kernel.betas, barriers(acceptance))
    # While the reference lacks a region, only local moves can enter it.
    most = 0.1 if len(betas) > 1 else 0.3 if explore else 1
    schedule = _schedule(target, menus, min(acceptance[0], most))
    differences = _differences(rng, support, x, labels)
    return Kernel(reference, betas, differences, metric, schedule, [m.tuned() for m in menus])


def _covering(reference: Reference, support: Support, peaks: list[Peak], log_z: float) -> Reference:
    """The reference, with a normal at each peak that it misses and that may have some mass."""
    peaks = [peak for peak in peaks if peak.log_mass > log_z - 8][:MOST_COMPONENTS]
    if not peaks:
        return reference
    log_q = reference.log_density(np.array([peak.shape.mean for peak in peaks]))
    missed = [p for p, q in zip(peaks, log_q, strict=True) if p.height - log_z - q > UNCOVERED]
    shares = np.exp(np.clip([peak.log_mass - log_z for peak in missed], -5, -2))
    shares /= max(1, shares.sum() / 0.3)
    return reference.plus([Flow.normal(support, peak.shape) for peak in missed], shares)


def _ladder(betas: Floats, gaps: Floats) -> Floats:
    """Levels with equal barriers between them (Syed et al., 2022)."""
    total = gaps.sum()
    if total < LADDER_BARRIER:
        return np.ones(1)
    levels = min(math.ceil(total / LEVEL_BARRIER), MOST_LEVELS)
    marks = np.linspace(0, total, levels + 1)[1:]
    # Interpolating the root of beta puts more levels near the reference, where they are needed.
    roots = np.interp(marks, np.append(0, np.cumsum(gaps)), np.append(0, betas ** (2 / 3)))
    return np.append(roots[:-1] ** 1.5, 1)


def _schedule(target: Target, menus: list[Menu], acceptance: float) -> Ints:
    """Swaps as their acceptance warrants, and local moves by their gain for each evaluation.

    Some local moves always remain: they free walkers from where the reference is too light.
    """
    has_gradient = target.has_gradient
    kinds = [DIFFERENCE, LATENT] + [HAMILTONIAN] * has_gradient
    # Unless evaluations are costly, most of the time goes on the flows.
    costs = np.array([1, 1, moves.LEAPFROG_STEPS + 2] if target.is_dear else [0.4, 2, 3])[kinds]
    rates = np.array([(menus[k].gains.sum() + 1e-9) / (menus[k].tries.sum() + 1) for k in kinds])
    worth = (rates / costs) ** (1 + has_gradient)
    even = 0.2 if has_gradient else 0.5
    shares = even / len(kinds) + (1 - even) * worth / worth.sum()
    swaps = int(np.clip(round(SLOTS * acceptance**0.7), 3, SLOTS - 2))
    counts = np.maximum(np.round((SLOTS - swaps) * (1 + has_gradient) * shares / costs), 1)
    return np.repeat([*kinds, SWAP], np.append(counts, swaps).astype(int))


def _differences(rng: np.random.Generator, support: Support, x: Floats, labels: Ints) -> Floats:
    """Between random pairs of draws, four in five of them from one cluster."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    first, second = rng.integers(len(x), size=(2, DIFFERENCES))
    cluster = labels[first]
    mates = order[(np.cumsum(sizes) - sizes)[cluster] + rng.integers(sizes[cluster])]
    second = np.where(rng.random(DIFFERENCES) < 0.8, mates, second)
    jitter = 1e-6 * spread(x[labels == sizes.argmax()]) * rng.standard_normal(x[first].shape)
    return support.nearest_image(x[first], x[second]) - x[second] + jitter
