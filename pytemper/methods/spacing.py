"""Ranges and ladders of temperatures, in arithmetic that is the same on every processor."""

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.kernels import numerics


def geometric(first: float, last: float, count: int) -> Floats:
    """`count` values in equal ratios, with exactly these ends."""
    start, stop = numerics.logs([first, last])
    values = numerics.exps(np.linspace(start, stop, count))
    values[0], values[-1] = first, last
    return values


def cooling(hot: float, cold: float, count: int) -> Floats:
    """A search's temperatures: linear or, over a range of more than 50 times, geometric."""
    return (
        np.linspace(max(hot, cold), cold, count) if hot < 50 * cold else geometric(hot, cold, count)
    )


def equalised(temperatures: Floats, lengths: Floats, count: int) -> Floats:
    """`count` temperatures with the same ends, at equal steps of a length given for each gap."""
    logs = numerics.logs(temperatures)
    # Where the energy is frozen there is no length, but levels must still differ.
    lengths = lengths + (0.02 * lengths.sum() + 1e-9) * np.diff(logs) / (logs[-1] - logs[0])
    distance = np.concatenate([[0], np.cumsum(lengths)])
    spaced = numerics.exps(interpolate(np.linspace(0, distance[-1], count), distance, logs))
    spaced[0], spaced[-1] = temperatures[0], temperatures[-1]
    return spaced


def interpolate(x: Floats, known_x: Floats, known_y: Floats) -> Floats:
    """np.interp within the known range, but never compiled to a fused multiply-add."""
    i = np.clip(np.searchsorted(known_x, x) - 1, 0, len(known_x) - 2)
    share = (x - known_x[i]) / (known_x[i + 1] - known_x[i])
    return known_y[i] + share * (known_y[i + 1] - known_y[i])
