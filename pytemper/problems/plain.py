"""The short way to a new model: a state that is one array, an energy and a move."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pytemper.core.arrays import Array, Floats
from pytemper.core.calls import called
from pytemper.core.description import same_probe
from pytemper.core.model import Chain, Landscape, Model, Scales, Traits
from pytemper.core.move import PlainMove
from pytemper.core.observable import StateFunction, values_of
from pytemper.core.records import ENERGY_SUMS
from pytemper.core.streams import generator
from pytemper.core.walkers import Request
from pytemper.kernels.purposes import Purpose
from pytemper.problems.checked import StateForm, energy_of
from pytemper.problems.landscape import CAPABILITIES, PythonLandscape
from pytemper.problems.walkers import Point

PROBES = 64
RESERVED = {*ENERGY_SUMS, "energy", "specific_heat", "free_energy"}


class PlainModel(Model):
    """Derive a frozen dataclass of options from this, and give it a `kind` of its own.

    It runs as independent chains, under all six methods and `solve`.
    """

    result_kind: ClassVar[str] = "problem"
    capabilities = CAPABILITIES

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Array:
        """A random state, as at infinite temperature."""

    @abstractmethod
    def energy(self, state: Any) -> float:
        """The total energy of a state, which is read-only."""

    @abstractmethod
    def move(self) -> PlainMove:
        """One `update` of it is a sweep."""

    def observables(self) -> Mapping[str, StateFunction]:
        """By name, functions that take a stack of states and give a number for each."""
        return {}

    def scales(self) -> Scales:
        """Default temperatures: multiples of the energy's spread over random states, per site."""
        energies = [point.energy for point in self._random_points() if point.energy < math.inf] or [
            0.0
        ]
        unit = float(np.std(energies)) / math.sqrt(self._form.size) or 1.0
        return Scales(unit / 10, unit / 2, plain=2 * unit, reheat=unit, hot=3 * unit)

    @cached_property
    def _form(self) -> StateForm:
        return StateForm(called("start", self.start, generator(0, Purpose.START)))

    def _point(self, state: Any, source: str) -> Point:
        state = self._form.conform(source, state, casting="same_kind")
        return Point(energy_of("energy", self.energy, state), state)

    def _random_points(self) -> list[Point]:
        rng = generator(0, Purpose.SCOUT)
        return [self._point(called("start", self.start, rng), "start") for _ in range(PROBES)]

    @property
    def traits(self) -> Traits:
        return Traits(default_sweeps=2000, typical_levels=4 + math.isqrt(self._form.size))

    def check_state(self, state: Any) -> Array:
        """One state, which all chains start from."""
        return self._form.conform("initial_state", state, casting="same_kind")[None]

    def memory(self, request: Request, ranks: int) -> int:
        return 48 * self._form.size * (request.rungs + 4)

    def landscape(self, chain: Chain | None) -> Landscape:
        assert chain is not None
        return _Landscape(self, chain)


class _Landscape(PythonLandscape):
    def __init__(self, model: PlainModel, chain: Chain) -> None:
        self.model, self.move, self.observables = model, model.move(), model.observables()
        for name in self.observables:
            if not name.isidentifier() or name in RESERVED:
                raise ValueError(f"{name!r} cannot name an observable")
        self.reversible, self._scales = self.move.reversible, model.scales()
        state = chain.initial_state
        if state is None:
            state = called("start", model.start, generator(chain.seed, Purpose.START))
        if (start := self.point(state, "start")).energy == math.inf:
            raise ValueError("the start has an infinite energy: begin from an allowed state")
        super().__init__(chain, start, model._form.size, proposals=1)
        if chain.saved and chain.first and not same_probe(self.probe, self.probe_values()):
            raise ValueError("the output holds a different job: its energy or observables differ")

    def point(self, state: Any, source: str) -> Point:
        return self.model._point(state, source)

    def probe_values(self) -> Floats:
        energies, states = zip(*self.model._random_points(), strict=True)
        measured = (values_of(name, f, np.array(states)) for name, f in self.observables.items())
        return np.concatenate([energies, *measured])

    def sweep(self, point: Point, beta: float, rng: np.random.Generator) -> Point:
        state = point.state.copy()
        self.move.apply(self.model, state, beta, rng)
        return self.allowed_point(state, f"the move {self.move.kind}")

    @property
    def scales(self) -> Scales:
        return self._scales
