"""The options of methods that work over a range of temperatures."""

from dataclasses import dataclass, replace
from typing import Self

from pytemper import checks
from pytemper.core.method import Method


@dataclass(frozen=True, eq=False)
class RangeMethod(Method):
    """A method that works from `t_min` to `t_max`."""

    t_min: float | None = None
    t_max: float | None = None

    def __post_init__(self) -> None:
        checks.apply(self, t_min=checks.positive, t_max=checks.positive)
        self.check_order()

    def check_order(self, may_meet: bool = False) -> None:
        low, high = self.t_min, self.t_max
        if low is not None and high is not None and not (low < high or (may_meet and low == high)):
            raise ValueError(f"t_min ({low:g}) must be below t_max ({high:g})")

    def within(self, cold: float, hot: float) -> Self:
        """These options, with a missing end taken from this range, and the ends kept apart."""
        t_min, t_max = self.t_min, self.t_max
        if t_max is None:
            t_max = hot if t_min is None else max(hot, 1.5 * t_min)
        if t_min is None:
            t_min = cold if cold < t_max else t_max / 1.5
        return replace(self, t_min=t_min, t_max=t_max)
