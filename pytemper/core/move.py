"""Moves: how walkers change at given temperatures. They know nothing of the method."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.calls import called
from pytemper.core.options import Options, Registry
from pytemper.core.streams import Streams
from pytemper.core.walkers import Walkers
from pytemper.kernels import callbacks, core
from pytemper.kernels.purposes import Purpose
from pytemper.storage.tree import Tree

if TYPE_CHECKING:
    from pytemper.core.model import Model

MOVES: Registry["Move"] = Registry()


class BoundMove(core.Move):
    """A move on its walkers. Derive from this and from a compiled subclass of `core.Move`."""

    reversible = True  # it can make the excursions of cool walking

    def use_ladder(self, temperatures: Floats) -> None:
        """Be told the temperatures that the coming sweeps will be at, or near."""

    def adapt(self, slots: core.Temperatures, sweep: int, last: bool) -> None:
        """Tune the move. Called only while the run tunes, and only if the model `adapts`."""

    def save(self) -> Tree:
        """What it has learned."""
        return {}

    def restore(self, tree: Tree) -> None:
        pass


class PythonMove(callbacks.PythonMove, BoundMove):
    """A bound move that is written in Python."""

    def on_sweep(self, betas: list[float], sweep: int, excursion: bool) -> None:
        """Make one sweep at each slot's beta. Excursions are numbered apart from other sweeps."""
        raise NotImplementedError


class Move(Options, ABC):
    """The options of a move, which a job may add to the model's own."""

    def __init_subclass__(cls) -> None:
        MOVES.enrol(cls)

    def check(self, model: "Model") -> None:
        """Raise a ValueError if it cannot move this model."""

    @abstractmethod
    def bind(self, model: "Model", walkers: Walkers, streams: Streams) -> BoundMove:
        """The move on these walkers. `streams` are its own."""


class PlainMove(Move):
    """A move in Python, on the plain states of any model of one sample."""

    # Whether `update` obeys detailed balance. Cool walking needs that of a model's own move.
    reversible: ClassVar[bool] = False

    @abstractmethod
    def update(self, model: Any, state: Any, beta: float, rng: np.random.Generator) -> None:
        """Change `state` in place, keeping exp(-beta E) in equilibrium. A quench has beta = inf."""

    def apply(self, model: Any, state: Any, beta: float, rng: np.random.Generator) -> None:
        """`update`, whose faults become ValueErrors."""
        if called(f"the move {self.kind}", self.update, model, state, beta, rng) is not None:
            raise ValueError(
                f"the move {self.kind} must change its state in place, and return None"
            )

    def check(self, model: "Model") -> None:
        if model.samples > 1:
            raise ValueError(f"the move {self.kind} takes one sample, not an ensemble")

    def bind(self, model: "Model", walkers: Walkers, streams: Streams) -> BoundMove:
        return _BoundPlainMove(self, model, walkers, streams)


class _BoundPlainMove(PythonMove):
    """Ranks that share a walker all make the same update, from the same stream."""

    def __init__(self, move: PlainMove, model: "Model", walkers: Walkers, streams: Streams) -> None:
        self.move, self.model, self.walkers, self.streams = move, model, walkers, streams
        self.reversible = move.reversible

    def on_sweep(self, betas: list[float], sweep: int, excursion: bool) -> None:
        states = self.walkers.states()
        purpose = Purpose.EXCURSION if excursion else Purpose.PROPOSAL
        for slot, index in enumerate(np.ndindex(states.shape[:3])):
            rng = self.streams(purpose, slot, sweep)
            self.move.apply(self.model, states[index], betas[slot], rng)
        self.walkers.set_states(states)
