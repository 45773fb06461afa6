"""The reference: a mixture of flows, close to the target, that can be drawn from directly."""

from dataclasses import dataclass

import numpy as np

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import choose, log_sum_exp, normalised
from pytemper.densities.variational.flows.clusters import TOUCHING, join, normals, overlaps
from pytemper.densities.variational.flows.fit import fit_flow
from pytemper.densities.variational.flows.flow import Flow
from pytemper.densities.variational.records import Record
from pytemper.densities.variational.target import Support

EVEN_SHARE = 0.1  # of the weight is dealt evenly, so that light modes are proposed often
LEAST_LOSS = 0.02  # nats a draw that a component must be worth
FEW_MODES = 4
UNCOVERED = 3.0  # the excess of log weight at which the reference has missed a region


@dataclass
class Reference(Record):
    flows: list[Flow]
    weights: Floats

    def terms(self, x: Floats) -> Floats:
        """[component, point]: the log of weight times density."""
        return np.array([f.log_density(x) for f in self.flows]) + np.log(self.weights)[:, None]

    def log_density(self, x: Floats) -> Floats:
        return log_sum_exp(self.terms(x))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        picks = choose(rng, self.weights, count)
        x = np.empty((count, self.flows[0].support.dim))
        for k in np.unique(picks):
            x[picks == k] = self.flows[k].draw(rng, int((picks == k).sum()))
        return x

    def plus(self, flows: list[Flow], weights: Floats) -> "Reference":
        """With more components, whose `weights` are their shares of the new whole."""
        return Reference(self.flows + flows, np.append(self.weights * (1 - weights.sum()), weights))


@dataclass
class Sample:
    """Draws to learn from. Those `held_out` come from other walkers than the rest."""

    points: Floats
    log_densities: Floats
    held_out: Array
    effective: float  # the number of independent draws that all are worth


def fit_reference(support: Support, sample: Sample, labels: Ints, known: list[Flow]) -> Reference:
    """A reference stacked from `known` flows and new ones, given the cluster of each draw.

    New flows are fitted to each cluster, to each mode and to the whole sample, since any of
    these can be best: a ring needs pieces, and a product of bimodal marginals one flow.
    """
    x, held_out = sample.points, sample.held_out
    modes = join(overlaps(normals(support, x, labels), x, labels) > TOUCHING)
    by_size = np.argsort(-np.bincount(modes[labels]), kind="stable")
    groups = [tuple(np.flatnonzero(modes == mode)) for mode in by_size]
    # If there are few modes they may be parts of one, so the whole sample sets the pattern.
    everything = tuple(range(len(modes)))
    groups.insert(0 if len(groups) <= FEW_MODES else 1, everything)
    groups = list(dict.fromkeys(groups + [(k,) for k in range(len(modes))]))
    fitted: list[Flow] = []
    for group in groups:
        rows = np.isin(labels, group)
        fitted.append(_fit_part(support, sample, rows, fitted[0] if fitted else None))
    flows = known + fitted
    terms = np.array([flow.log_density(x) for flow in flows])
    kept, weights = _stack(terms[:, held_out])
    # A cluster with no held-out draws, such as one stranded walker's, must not be forgotten.
    covered = log_sum_exp(terms[kept] + np.log(weights)[:, None])
    log_weights = sample.log_densities - covered
    high = np.quantile(log_weights[held_out], 0.9, method="lower")
    for cluster in range(len(modes)):
        k, rows = len(known) + groups.index((cluster,)), labels == cluster
        gain = np.median(terms[k, rows] - covered[rows]) + np.log(rows.mean())
        if k not in kept and min(gain, np.median(log_weights[rows]) - high) > UNCOVERED:
            kept, weights = np.append(kept, k), np.append(weights, rows.mean())
    # Where there are many modes, a flow fitted to them all proposes ones that are still unseen.
    if modes.max() >= FEW_MODES and (whole := len(known) + groups.index(everything)) not in kept:
        kept, weights = np.append(kept, whole), np.append(weights, 2 * EVEN_SHARE)
    weights = (1 - EVEN_SHARE) * weights / weights.sum() + EVEN_SHARE / len(kept)
    return Reference([flows[k] for k in kept], weights)


def _fit_part(support: Support, sample: Sample, rows: Array, like: Flow | None) -> Flow:
    train, test = rows & ~sample.held_out, rows & sample.held_out
    if train.sum() < test.sum():
        train, test = rows, np.zeros_like(rows)
    x, effective = sample.points, sample.effective * train.mean()
    return fit_flow(support, x[train], x[test], sample.log_densities[test], effective, like)


def _stack(terms: Floats) -> tuple[Ints, Floats]:
    """Components and weights that maximise held-out likelihood, by EM and backward elimination."""
    densities = normalised(terms) + 1e-200
    kept, weights = np.arange(len(terms)), np.full(len(terms), 1 / len(terms))
    turns = 30
    while True:
        for _ in range(turns):
            weights = weights * (densities @ (1 / (weights @ densities))) / terms.shape[1] + 1e-12
        if len(kept) == 1:
            return kept, np.ones(1)
        shares = weights[:, None] * densities / (weights @ densities)
        losses = np.log1p(-np.minimum(weights, 1 - 1e-9)) - np.log1p(1e-12 - shares).mean(1)
        # A light component stays if it alone covers some draws.
        worth = losses / np.minimum(LEAST_LOSS, weights)
        stay = weights > 0.1 / terms.shape[1]
        if stay.all():
            if worth.min() > 1:
                return kept, weights
            stay[worth.argmin()] = False
        kept, densities, turns = kept[stay], densities[stay], 5
        weights = weights[stay] / weights[stay].sum()
