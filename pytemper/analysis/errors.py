"""Error bars from jackknife values, which run along axis 0."""

import numpy as np

from pytemper.core.arrays import Floats


def jackknife_error(left_out: Floats) -> Floats:
    """For independent groups. Infinite where it cannot be told."""
    count = len(left_out)
    if count < 2:
        return np.full(left_out.shape[1:], np.inf)
    deviations = left_out - left_out.mean(0)
    error = np.sqrt((deviations * deviations).sum(0) * (count - 1) / count)
    return np.where(np.isnan(error), np.inf, error)


def inefficiency(series: Floats) -> Floats:
    """Twice the integrated autocorrelation time: how many points count as one.

    Sums the autocovariance by Geyer's (1992) initial monotone sequence, and makes up for
    what subtracting the series' own mean takes from that sum.
    """
    count = len(series)
    if count < 4:
        return np.ones(series.shape[1:])
    x = np.nan_to_num(series - series.mean(0))
    x *= np.abs(x).max(0) > 1e-14 * np.abs(series[0])  # a constant's rounding errors have a pattern

    def covariance(lag: int) -> Floats:
        return (x[lag:] * x[: count - lag]).sum(0)

    variance = covariance(0)
    pair = variance + covariance(1)
    total, window = 2 * pair - variance, np.full(variance.shape, 3)
    for lag in range(2, count // 3, 2):
        pair = np.clip(covariance(lag) + covariance(lag + 1), 0, np.maximum(pair, 0))
        if not pair.any():
            break
        total, window = total + 2 * pair, window + 4 * (pair > 0)
    corrected = total * (count - 1) / (count - window)
    return np.maximum(corrected / np.where(variance > 0, variance, 1), 1)


def student_limit(sigmas: float, groups: Floats) -> Floats:
    """How many estimated errors are as rare as `sigmas` true ones (Wallace, 1959)."""
    freedom = np.maximum(groups - 1, 1)
    stretch = sigmas * (8 * freedom + 3) / (8 * freedom + 1)
    return np.sqrt(freedom * np.expm1(stretch * stretch / freedom))
