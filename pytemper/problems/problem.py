"""Any cost function: a user's Python object with a start, a move and a cost."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.model import Chain, Landscape, Model, Scales, Traits
from pytemper.core.streams import generator
from pytemper.core.walkers import Request
from pytemper.kernels.purposes import Purpose
from pytemper.problems.checked import Checked, check_problem
from pytemper.problems.landscape import CAPABILITIES, PythonLandscape
from pytemper.problems.walkers import Point, State, pack
from pytemper.storage.tree import Tree

SCOUTING_MOVES = 128, 384  # at infinite temperature, then at zero
MOST_DEFAULT_MOVES = 100
PROBES = 16


@dataclass(frozen=True, eq=False)
class Problem(Model):
    """The distribution exp(-cost / T) over the states of a user's object, or class of no arguments.

    It has a `start`, which is an array or a dict of arrays, or a method that makes one from an
    `rng`; `move(state, rng)`, which changes its copy of a state or returns a new one, and is as
    likely as its reverse; and `cost(state)`, where infinity forbids. They may use no other source
    of chance. A sweep is `moves` proposals: by default one for each number of the state, up to 100.
    """

    kind: ClassVar[str] = "problem"
    result_kind: ClassVar[str] = "problem"
    capabilities = CAPABILITIES

    problem: Any
    moves: Any = None

    def __post_init__(self) -> None:
        checks.apply(self, problem=check_problem, moves=partial(checks.whole, high=2**20))

    def with_defaults(self) -> Self:
        return replace(self, moves=self.moves or min(self.problem.size, MOST_DEFAULT_MOVES))

    def check_state(self, state: Any) -> Array:
        """One state, which all chains start from."""
        return pack([self.problem.conform("initial_state", state, casting="same_kind")])

    @property
    def traits(self) -> Traits:
        moves = self.moves or self.with_defaults().moves
        return Traits(
            default_evaluations=max(100_000, 2000 * moves),
            proposals=moves,
            typical_levels=4 + math.isqrt(9 * min(self.problem.size, 1000)),
        )

    def memory(self, request: Request, ranks: int) -> int:
        return 48 * self.problem.size * (request.rungs + 4)

    def landscape(self, chain: Chain | None) -> Landscape:
        assert chain is not None
        return _Landscape(self, chain)


class _Landscape(PythonLandscape):
    def __init__(self, model: Problem, chain: Chain) -> None:
        self.problem: Checked = model.problem
        start = self.problem.start(generator(chain.seed, Purpose.START), chain.initial_state)
        super().__init__(chain, start, self.problem.size, model.traits.proposals)
        if chain.saved:
            self.rises = stored.array(chain.saved, "rises", (3,), 0, 1e60)
        else:
            self.rises = self._scout(chain.initial_state)

    def point(self, state: State, source: str) -> Point:
        state = self.problem.conform(source, state, casting="equiv")
        return Point(self.problem(state), state)

    def probe_values(self) -> Floats:
        """The costs along a short walk from a fixed start."""
        rng = generator(0, Purpose.SCOUT)
        walk = [self.problem.start(rng)]
        for _ in range(PROBES):
            step = self.problem.neighbour(walk[-1].state, rng)
            walk.append(step if step.energy < math.inf else walk[-1])
        return np.array([point.energy for point in walk])

    def _scout(self, given: Any) -> Floats:
        """The sizes of changes in cost: small and median ones near a minimum, and the mean one.

        Every chain finds the same, so that their ladders have the same ends.
        """
        rng, found = generator(0, Purpose.SCOUT), []
        start = self.problem.start(rng, given)
        for count, most in zip(SCOUTING_MOVES, (math.inf, 0), strict=True):
            point, changes = start, np.zeros(count)
            for i in range(count):
                trial = self.problem.neighbour(point.state, rng)
                change = trial.energy - point.energy
                # A change that is only rounding says nothing of the scale.
                if 1e-12 * abs(point.energy) < abs(change) < math.inf:
                    changes[i] = abs(change)
                point = trial if trial.energy < math.inf and change <= most else point
            found.append(changes)
        anywhere, low = found[0][found[0] > 0], found[1][len(found[1]) // 2 :]
        low = np.sort(next((x for x in (low[low > 0], anywhere) if x.size), np.ones(1)))
        typical = math.fsum(anywhere) / max(len(anywhere), 1)
        return np.array([low[len(low) // 10], low[len(low) // 2], typical])

    @property
    def scales(self) -> Scales:
        small, middling, typical = self.rises.tolist()
        return Scales(
            frozen=small / 16,
            cold=small / 4,
            plain=middling,
            reheat=math.sqrt(small * middling) / 3,
            hot=max(typical, middling),
            reheats=(1.0, 0.5, 2.0, 0.7, 4.0),
        )

    def sweep(self, point: Point, beta: float, rng: np.random.Generator) -> Point:
        """Metropolis steps by the user's move."""
        for noise in rng.standard_exponential(self.proposals).tolist():
            trial = self.problem.neighbour(point.state, rng)
            if trial.energy <= point.energy or beta * (trial.energy - point.energy) < noise:
                point = trial
                self.offer(point)
        return point

    def save(self) -> Tree:
        return super().save() | {"rises": self.rises}
