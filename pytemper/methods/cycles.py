"""What the searches share: cycles that each reheat the walkers, cool them and use the result."""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Floats
from pytemper.core.sampler import Sampler
from pytemper.core.stored import Stateful
from pytemper.core.walkers import Request
from pytemper.kernels.core import Rule
from pytemper.methods import spacing
from pytemper.methods.cooling import Cooling
from pytemper.methods.ranges import RangeMethod
from pytemper.storage.tree import Tree

STEPS = 32  # temperatures in a cooling, and its fewest sweeps


@dataclass(frozen=True)
class SearchMethod(RangeMethod):
    """A search that works in cycles. It claims no equilibrium."""

    searches: ClassVar[bool] = True
    takes_ensembles: ClassVar[bool] = False


@dataclass
class Cycle:
    """The present cycle. A search adds what it remembers of the earlier ones."""

    number: int = 0
    start: int = 0  # the sweep at which it began

    def save(self) -> Tree:
        return dict(vars(self))

    def restore(self, tree: Tree) -> None:
        for field in fields(self):
            name, present = field.name, getattr(self, field.name)
            if isinstance(present, int):
                setattr(self, name, stored.whole(tree, name, 0, field.metadata.get("most", 2**60)))
            else:
                setattr(self, name, stored.array(tree, name, np.shape(present), -math.inf)[()])


class CycleSampler(Sampler):
    cycle: Cycle

    @property
    @abstractmethod
    def cycle_sweeps(self) -> int:
        """The length of the present cycle."""

    @property
    @abstractmethod
    def reheat(self) -> float:
        """The temperature that the present cycle starts from, as a multiple of `t_max`."""

    @abstractmethod
    def on_event(self) -> None:
        """Use the cooled walkers, and begin the next cycle."""

    def request(self) -> Request:
        return replace(super().request(), paired=False, searching=True)

    def build(self, saved: Tree | None) -> None:
        self.make_walkers(self.request())
        self.begin_records(np.ones(1), stage=1)
        self._steps: dict[float, Floats] = {}

    def start(self, saved: Tree | None) -> None:
        super().start(saved)
        if not self.cycle.start <= self.sweep < self.next_event():
            raise stored.invalid("cycle", f"does not include sweep {self.sweep}")

    def stateful(self) -> dict[str, Stateful]:
        """A search holds no temperature for long, so its records mean nothing."""
        parts = super().stateful() | {"cycle": self.cycle}
        del parts["records"]
        return parts

    def rule(self, stop: int) -> Rule:
        method, reheat = self.plan.method, self.reheat
        if reheat not in self._steps:
            self._steps[reheat] = spacing.cooling(reheat * method.t_max, method.t_min, STEPS)
        cooling = Cooling(self._steps[reheat], self.cycle_sweeps, 1, self.cycle.start)
        return cooling.rule(self.sweep, stop)

    def next_event(self) -> int:
        return self.cycle.start + self.cycle_sweeps
