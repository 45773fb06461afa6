"""Any cost function: a user's Python object with a start, a move and a cost."""

import math
import numbers
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.kernels import compiled
from pytemper.models.base import Chain, IndependentModel, Request, Scales, Space, Walkers
from pytemper.parallel.spread import Spread
from pytemper.parallel.world import World
from pytemper.storage.tree import Tree

State = Any  # an array, or a dict of arrays
Point = tuple[float, State]  # a cost and its state, which is read-only
# Purposes of the random streams. Stored runs resume on these numbers.
START, MOVE, EXCURSION, QUENCH, SCOUT = range(5)
SCOUTING_MOVES = 128, 384  # at infinite temperature, then at zero
QUENCH_SWEEPS = 8
MOST_DEFAULT_MOVES = 100


@dataclass(frozen=True, eq=False)
class Problem(IndependentModel):
    """The distribution exp(-cost / T) over the states of a user's object, or class of no arguments.

    It has a `start`, which is an array or a dict of arrays, or a method that makes one from an
    `rng`; `move(state, rng)`, which changes its copy of a state or returns a new one, and is as
    likely as its reverse; and `cost(state)`, where infinity forbids. They may use no other source
    of chance. A sweep is `moves` proposals: by default one for each number of the state, up to 100.
    """

    kind: ClassVar[str] = "problem"
    quenches: ClassVar[bool] = False
    swap_every: ClassVar[int] = 1
    samples = 1

    problem: Any
    moves: Any = None

    def __post_init__(self) -> None:
        checks.settle(self, problem=_check_problem, moves=partial(checks.whole, high=2**20))
        object.__setattr__(self, "moves", self.moves or min(self.problem.size, MOST_DEFAULT_MOVES))

    def check_state(self, state: Any) -> NDArray[Any]:
        """One state, which all chains start from."""
        return pack([self.problem.conform("initial_state", state, casting="same_kind")])

    @property
    def proposals(self) -> int:
        return self.moves

    @property
    def measure_every(self) -> int:
        return 1

    @property
    def typical_levels(self) -> int:
        return 4 + math.isqrt(9 * min(self.problem.size, 1000))

    @property
    def default_evaluations(self) -> int:
        return max(100_000, 2000 * self.moves)

    def useful_ranks(self, request: Request, ranks: int) -> int:
        return 1

    def memory(self, request: Request, ranks: int) -> int:
        return 16 * self.problem.size * (request.rungs + 4)

    def space(self, chain: Chain) -> Space:
        return ProblemSpace(self, chain)


def pack(states: list[State]) -> NDArray[Any]:
    """States as one array, which has a field for each key if they are dicts."""
    if not isinstance(states[0], dict):
        return np.array(states)
    fields = [(key, part.dtype, part.shape) for key, part in states[0].items()]
    return np.array([tuple(state.values()) for state in states], fields)


def unpack(row: Any) -> State:
    """A copy of one packed state."""
    names = row.dtype.names
    return {key: np.array(row[key]) for key in names} if names else np.array(row)


class Streams:
    """One NumPy generator, set by turns to the stream of a purpose, a walker and a sweep."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.Generator(np.random.Philox(key=seed))
        self._state: Any = self._rng.bit_generator.state

    def __call__(self, purpose: int, walker: int = 0, sweep: int = 0) -> np.random.Generator:
        self._state["state"]["counter"][1:] = purpose, walker, sweep
        self._rng.bit_generator.state = self._state
        return self._rng


class Checked:
    """The user's object, whose faults become ValueErrors. Calling it gives a state's cost."""

    def __init__(self, problem: Any) -> None:
        self.user = problem
        first = self._start(Streams(0)(START))
        self.keys = tuple(first) if isinstance(first, dict) else None
        if not all(isinstance(key, str) and key.isidentifier() for key in self.keys or ()):
            raise ValueError(f"the keys of start must be identifiers, not {self.keys}")
        parts = [_call("start", np.asarray, part) for part in self._parts("start", first)]
        if not parts or not all(part.size and part.dtype.kind in "biufc" for part in parts):
            wanted = "an array of numbers, or a dict of them"
            raise ValueError(f"start must be {wanted}, not {reprlib.repr(first)}")
        self.forms = [(part.shape, part.dtype) for part in parts]
        self.size = sum(part.size for part in parts)

    def _start(self, rng: np.random.Generator) -> Any:
        start = self.user.start
        return _call("start", start, rng) if callable(start) else start

    def _parts(self, source: str, state: Any) -> list[Any]:
        if self.keys is None:
            return [state]
        if not isinstance(state, dict) or state.keys() != set(self.keys):
            raise ValueError(f"{source} must give a dict with the keys {', '.join(self.keys)}")
        return [state[key] for key in self.keys]

    def conform(self, source: str, state: Any, casting: Any = "safe") -> State:
        """A read-only copy of a state, which must have the form of the start."""
        parts = []
        for given, (shape, dtype) in zip(self._parts(source, state), self.forms, strict=True):
            part = np.array(given, order="C")
            if part.shape != shape:
                raise ValueError(f"{source} changed a shape from {shape} to {part.shape}")
            if part.dtype != dtype:
                if not np.can_cast(part.dtype, dtype, casting):
                    raise ValueError(f"{source} changed a type from {dtype} to {part.dtype}")
                part = part.astype(dtype)
            part.setflags(write=False)
            parts.append(part)
        return parts[0] if self.keys is None else dict(zip(self.keys, parts, strict=True))

    def __call__(self, state: State) -> float:
        cost = _call("cost", self.user.cost, dict(state) if self.keys else state)
        if isinstance(cost, np.ndarray | np.bool_) and cost.ndim == 0:
            cost = cost.item()
        if isinstance(cost, numbers.Real) and (
            abs(float(cost)) <= checks.LARGEST or cost == math.inf
        ):
            return float(cost)
        found = f"{reprlib.repr(cost)} for the state {reprlib.repr(state)}"
        raise ValueError(f"cost must give a number within {checks.LARGEST:g}, or inf, not {found}")

    def start(self, rng: np.random.Generator, given: Any = None) -> Point:
        state = self.conform("start", self._start(rng) if given is None else unpack(given))
        if (cost := self(state)) == math.inf:
            raise ValueError("the start has an infinite cost: begin from an allowed state")
        return cost, state

    def neighbour(self, state: State, rng: np.random.Generator) -> Point:
        copy = {key: part.copy() for key, part in state.items()} if self.keys else state.copy()
        moved = _call("move", self.user.move, copy, rng)
        state = self.conform("move", copy if moved is None else moved)
        return self(state), state


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise ValueError(f"{name} raised {type(error).__name__}: {error}") from error


def _check_problem(name: str, value: Any) -> Checked:
    if isinstance(value, Checked):
        return value
    if isinstance(value, type):
        value = _call(f"{value.__name__}()", value)
    methods = (getattr(value, method, None) for method in ("move", "cost"))
    if not hasattr(value, "start") or not all(map(callable, methods)):
        raise ValueError(
            f"{name} must have a start, move(state, rng) and cost(state); "
            'in a job file it is "file.py:Class"'
        )
    return Checked(value)


class ProblemSpace(Space):
    def __init__(self, model: Problem, chain: Chain) -> None:
        self.problem, self.moves, self.streams = model.problem, model.moves, Streams(chain.seed)
        self.reserve = QUENCH_SWEEPS * self.moves
        self.best = self.start = self.problem.start(self.streams(START), chain.initial_state)
        if saved := chain.saved:
            (self.best,) = self.recognised(saved["best_state"], [saved["best_energy"]])
            self.spent = saved["evaluations"]
        self.rises = np.array(saved["rises"]) if saved else self._scout(chain.initial_state)

    def _scout(self, given: Any) -> NDArray[np.float64]:
        """A small and a middling rise near a minimum, and a typical change anywhere.

        Every chain finds the same, so that their ladders have the same ends.
        """
        rng, found = Streams(0)(SCOUT), []
        start = self.problem.start(rng, given)
        for count, most in zip(SCOUTING_MOVES, (math.inf, 0), strict=True):
            point, changes = start, np.zeros(count)
            for i in range(count):
                trial = self.problem.neighbour(point[1], rng)
                change = trial[0] - point[0]
                # A change that is only rounding says nothing of the scale.
                if 1e-12 * abs(point[0]) < abs(change) < math.inf:
                    changes[i] = abs(change)
                point = trial if trial[0] < math.inf and change <= most else point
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

    def ladder_length(self, t_min: float, t_max: float) -> float:
        return math.sqrt(self.problem.size) * float(compiled.logs(t_max / t_min))

    def walkers(self, request: Request, world: World) -> Walkers:
        return ProblemWalkers(self, request)

    def sweep(self, point: Point, beta: float, rng: np.random.Generator) -> Point:
        for noise in rng.standard_exponential(self.moves).tolist():
            trial = self.problem.neighbour(point[1], rng)
            if trial[0] <= point[0] or beta * (trial[0] - point[0]) < noise:
                point = trial
                self.best = point if point[0] < self.best[0] else self.best
        self.spent += self.moves
        return point

    def recognised(self, packed: Any, costs: Any) -> list[Point]:
        """Stored points, if the problem still gives their states their costs."""
        points = []
        for row, cost in zip(np.asarray(packed), np.asarray(costs).tolist(), strict=True):
            try:
                state = self.problem.conform("its problem", unpack(row), casting="equiv")
                if not math.isclose(now := self.problem(state), cost, rel_tol=1e-9):
                    raise ValueError(f"a stored state cost {cost:.12g}, and now costs {now:.12g}")
            except ValueError as error:
                raise ValueError(f"the output holds a different job: {error}") from None
            points.append((cost, state))
        return points

    def save(self) -> Tree:
        best = {"best_energy": self.best[0], "best_state": pack([self.best[1]])}
        return best | {"evaluations": self.spent, "rises": self.rises, "cold": self.scales.cold}


class ProblemWalkers(Walkers, compiled.Delegate):
    observables = ()
    histogram_bins = 0

    def __init__(self, space: ProblemSpace, request: Request) -> None:
        super().__init__(request.seed, request.chains, request.rungs, 1, 0)
        self.space, self.spread, self.layout = space, Spread(World(), range(1), 1), {}
        self.points = [space.start] * (self.chains * self.rungs)
        self.shelves = [space.start] * 2
        self._betas, self._energies = (np.asarray(x).ravel() for x in (self.beta, self.energy))

    def on_sweep(self, sweep: int, excursion: bool) -> None:
        for slot, beta in enumerate(self._betas.tolist()):
            rng = self.space.streams(EXCURSION if excursion else MOVE, slot, sweep)
            self.points[slot] = self.space.sweep(self.points[slot], beta, rng)

    def on_tally(self) -> None:
        self._energies[:] = [cost for cost, _ in self.points]

    def on_swap(self, slot: int) -> None:
        self.points[slot : slot + 2] = self.points[slot + 1], self.points[slot]

    def on_stash(self) -> None:
        self._stashed = self.points.copy()

    def on_unstash(self, chain: int) -> None:
        slots = slice(chain * self.rungs, (chain + 1) * self.rungs)
        self.points[slots] = self._stashed[slots]

    def quench(self, sweep: int) -> NDArray[np.float64]:
        point, rng = self.points[0], self.space.streams(QUENCH, 0, sweep)
        for _ in range(QUENCH_SWEEPS):
            point = self.space.sweep(point, math.inf, rng)
        return np.array([[point[0]]])

    def settle(self, sweep: int) -> None:
        """Cooling has done the descent, but may have left a new best state behind."""
        if self.space.best[0] < min(cost for cost, _ in self.shelves):
            self.points[0] = self.space.best
        self.refresh()

    def shelve(self, shelf: int) -> None:
        self.shelves[shelf] = self.points[0]

    def merge(self, shelf: int) -> None:
        """States have no known parts, so the better one is kept whole."""
        self.points[0] = min(self.points[0], self.shelves[shelf], key=lambda point: point[0])
        self.shelve(shelf)

    def reached(self, target: float) -> bool:
        return self.space.best[0] <= target

    def save(self) -> Tree:
        costs, states = zip(*self.points, *self.shelves, strict=True)
        packed, slots = pack(list(states)), len(self.points)
        return {
            "states": packed[:slots].reshape(self.chains, self.rungs, *packed.shape[1:]),
            "shelves": packed[slots:],
            "costs": np.array(costs),
            "best_energy": np.array(self.space.best[:1]),
        }

    def restore(self, tree: Tree) -> None:
        packed = np.concatenate([*np.asarray(tree["states"]), np.asarray(tree["shelves"])])
        points = self.space.recognised(packed, tree["costs"])
        self.points, self.shelves = points[: len(self.points)], points[len(self.points) :]
