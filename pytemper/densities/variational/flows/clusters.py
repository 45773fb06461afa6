"""Splitting draws into clusters, and joining clusters that touch into modes."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from pytemper.core.arrays import Array, Floats, Ints
from pytemper.densities.numerics import normalised, spread, squared_norms
from pytemper.densities.variational.flows.fit import fit_normal
from pytemper.densities.variational.flows.flow import Flow
from pytemper.densities.variational.flows.layers import Affine
from pytemper.densities.variational.target import Support

MOST_CLUSTERS = 256
MOST_PIECES = 8  # of one mode, beyond which only gaps divide it
SEARCH_POINTS = 600  # on which the direction of a cut is sought
VALLEY = 8.0  # a fall in density by this factor parts two clusters, whatever their shapes
TOUCHING = 0.03  # the overlap of two clusters that are parts of one mode


def split(support: Support, x: Floats, effective: float, heights: Floats | None = None) -> Ints:
    """Labels, from cutting the sample in two for as long as two normals fit better than one.

    A gap in the points' log densities, `heights`, also parts them, as a spike from its slab.
    """
    labels, count = np.zeros(len(x), int), 1
    queue = [np.arange(len(x))]
    while queue and count < MOST_CLUSTERS:
        rows = queue.pop(0)
        part = support.nearest_image(x[rows], support.centre_of(x[rows]))
        least_gain = 0.05 if count < MOST_PIECES else 0.25
        side = _cut(part, effective * len(rows) / len(x), least_gain)
        if side is None and heights is not None and len(rows) > 50:
            side = _valley_side(heights[rows, None], effective * len(rows) / len(x))
        if side is not None:
            labels[rows[side]] = count
            count += 1
            queue += [rows[side], rows[~side]]
    return labels


def _cut(x: Floats, effective: float, least_gain: float) -> Array | None:
    """Which points fall on one side of the best cut; None if it gains too little."""
    count, dim = x.shape
    fewest = max(8, count // 200)
    if count < 3 * fewest:
        return None
    unit = (x - x.mean(0)) / spread(x)
    whole = Affine.fit(unit, 1e-9 if effective > 2 * dim else 0.5)
    z = whole.forward(unit)[0]
    radii = squared_norms(z)
    # Modes show along coordinates, principal axes, or the axes of extreme skewness and kurtosis.
    principal = np.linalg.eigh(unit.T @ unit)[1][:, -3:]
    kurtosis = np.linalg.eigh((z.T * radii) @ z)[1][:, [0, -1]]
    views = np.column_stack([unit, unit @ principal, z @ kurtosis, z @ (radii @ z)])
    if (side := _valley_side(views, effective)) is not None:
        return side
    views = views / spread(views)
    ordered = np.sort(views[:: 1 + count // SEARCH_POINTS], 0)
    view, threshold, gain_in_view = _best_threshold(ordered)
    side = views[:, view] > threshold
    if min(side.sum(), (~side).sum()) < fewest:
        return None
    share = side.mean()
    if min(share, 1 - share) * effective < 2 * dim:  # too few for a covariance: look for a gap
        return side if gain_in_view > least_gain + 0.15 + 8 / effective else None
    gain = -whole.log_det - dim * (dim + 3) / 2 / effective
    for part, weight in ((unit[side], share), (unit[~side], 1 - share)):
        gain += weight * (Affine.fit(part, 1e-9).log_det + np.log(weight))
    return side if max(gain, gain_in_view - 8 / effective) > least_gain else None


def _valley_side(views: Floats, effective: float) -> Array | None:
    """Which points are beyond the deepest valley in any column; None if there is none."""
    ordered = np.sort(views[:: 1 + len(views) // SEARCH_POINTS], 0)
    window = max(len(ordered) // 30, 8)
    widths = ordered[window:] - ordered[:-window] + 1e-9 * spread(ordered)
    left, right = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    depths = widths / np.maximum(left, right)
    row, view = np.unravel_index(depths.argmax(), depths.shape)
    values = ordered[row : row + window + 1, view]
    side = views[:, view] > values[np.diff(values).argmax() :][:2].mean()
    fewest = max(8, 5 * len(views) / effective)
    return side if depths.max() > VALLEY and min(side.sum(), (~side).sum()) >= fewest else None


def _best_threshold(ordered: Floats) -> tuple[int, float, float]:
    """The column, threshold and gain in nats of minimum-error thresholding (Kittler, 1986)."""
    count = len(ordered)
    sizes = np.arange(1, count)[:, None]

    def loss(values: Floats) -> Floats:
        means = np.cumsum(values, 0)[:-1] / sizes
        variances = np.abs(np.cumsum(values * values, 0)[:-1] / sizes - means * means)
        # The added variance keeps a few repeated draws from looking like a narrow mode.
        return sizes / count * (np.log(variances + 1 / sizes**2) / 2 - np.log(sizes / count))

    gains = -(loss(ordered) + loss(ordered[::-1])[::-1])[3:-3]
    row, view = np.unravel_index(gains.argmax(), gains.shape)
    return int(view), float(ordered[row + 3 : row + 5, view].mean()), gains.max()


def normals(support: Support, x: Floats, labels: Ints) -> list[Flow]:
    return [fit_normal(support, x[labels == k]) for k in range(labels.max() + 1)]


def overlaps(flows: list[Flow], x: Floats, labels: Ints) -> Floats:
    """For each pair of clusters, the share of the smaller one's draws that could be the other's."""
    sizes = np.bincount(labels)
    shares = normalised(np.array([flow.log_density(x) for flow in flows]) + np.log(sizes)[:, None])
    return shares @ shares.T / np.minimum.outer(sizes, sizes)


def join(links: Array) -> Ints:
    """For each cluster, the number of the group to which a boolean matrix links it."""
    return connected_components(links, directed=False)[1]
