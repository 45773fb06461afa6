"""Ranges and ladders of temperatures, in arithmetic that is the same on every processor."""

import numpy as np
from numpy.typing import NDArray

from pytemper.kernels import compiled

Floats = NDArray[np.float64]


def settle_range(
    t_min: float | None, t_max: float | None, cold: float, hot: float
) -> tuple[float, float]:
    """Fill in a missing end from the model's `cold` and `hot`, keeping the ends apart."""
    if t_max is None:
        t_max = hot if t_min is None else max(hot, 1.5 * t_min)
    if t_min is None:
        t_min = cold if cold < t_max else t_max / 1.5
    return t_min, t_max


def check_range(t_min: float | None, t_max: float | None, may_meet: bool = False) -> None:
    if (
        t_min is not None
        and t_max is not None
        and not (t_min < t_max or (may_meet and t_min == t_max))
    ):
        raise ValueError(f"t_min ({t_min:g}) must be below t_max ({t_max:g})")


def geometric(first: float, last: float, count: int) -> Floats:
    """`count` values in equal ratios, with exactly these ends."""
    start, stop = compiled.logs([first, last])
    values = compiled.exps(np.linspace(start, stop, count))
    values[0], values[-1] = first, last
    return values


def cooling(hot: float, cold: float, count: int) -> Floats:
    """A search's temperatures: linear, unless very different sizes of cost each need time."""
    return (
        np.linspace(max(hot, cold), cold, count) if hot < 50 * cold else geometric(hot, cold, count)
    )


def equalised(temperatures: Floats, lengths: Floats, count: int) -> Floats:
    """`count` temperatures with the same ends, at equal steps of a length given for each gap."""
    logs = compiled.logs(temperatures)
    # Where the energy is frozen there is no length, but levels must still differ.
    lengths = lengths + (0.02 * lengths.sum() + 1e-9) * np.diff(logs) / (logs[-1] - logs[0])
    distance = np.concatenate([[0], np.cumsum(lengths)])
    spaced = compiled.exps(interpolate(np.linspace(0, distance[-1], count), distance, logs))
    spaced[0], spaced[-1] = temperatures[0], temperatures[-1]
    return spaced


def interpolate(x: Floats, known_x: Floats, known_y: Floats) -> Floats:
    """np.interp within the known range, but never compiled to a fused multiply-add."""
    i = np.clip(np.searchsorted(known_x, x) - 1, 0, len(known_x) - 2)
    share = (x - known_x[i]) / (known_x[i + 1] - known_x[i])
    return known_y[i] + share * (known_y[i + 1] - known_y[i])
