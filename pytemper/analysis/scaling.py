"""Finite-size scaling: where the curves of two sizes cross."""

from dataclasses import dataclass

import numpy as np

from pytemper.analysis.interpolation import interpolated
from pytemper.analysis.measurements import Estimate
from pytemper.core.arrays import Floats

RESAMPLES = 1000


@dataclass(frozen=True)
class Curve:
    temperatures: Floats
    estimate: Estimate

    def resampled(self, at: Floats, rng: np.random.Generator) -> Floats:
        """The curve, then RESAMPLES noisy copies, with its errors and their correlations."""
        mean, left_out = self.estimate.mean, self.estimate.left_out
        noise = np.zeros((RESAMPLES + 1, len(mean)))
        for deviation in left_out - left_out.mean(0):
            noise[1:] += (2 * rng.integers(0, 2, (RESAMPLES, 1)) - 1) * deviation
        size = np.sqrt(np.square(noise[1:]).mean(0))
        curves = mean + noise * self.estimate.error / np.where(size > 0, size, 1)
        # A parabola through the nearest three levels: chords would shift a shallow crossing.
        return interpolated(self.temperatures, curves.T, at, 3).T


def crossing(small: Curve, large: Curve, cold_sign: int) -> tuple[float, float] | None:
    """The temperature at which two curves cross, and its error; None if they do not."""
    low = max(small.temperatures[0], large.temperatures[0])
    high = min(small.temperatures[-1], large.temperatures[-1])
    if low >= high or not all(np.isfinite(c.estimate.error).all() for c in (small, large)):
        return None
    at, rng = np.linspace(low, high, 257), np.random.default_rng(0)
    gaps = large.resampled(at, rng) - small.resampled(at, rng)
    # Noise may add crossings. The true one best divides a gap of one sign from the other.
    index = (np.cumsum(gaps, 1) * cold_sign).argmax(1)
    i = index[0]
    if i == len(at) - 1 or gaps[0, i] * gaps[0, i + 1] > 0 or gaps[0, i] == gaps[0, i + 1]:
        return None
    where = at[i] + (at[1] - at[0]) * gaps[0, i] / (gaps[0, i] - gaps[0, i + 1])
    lower, upper = np.sort(at[index[1:]])[[round(RESAMPLES * p) for p in (0.1587, 0.8413)]]
    return float(where), float(max(upper - lower, at[1] - at[0]) / 2)
