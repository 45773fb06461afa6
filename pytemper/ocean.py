"""A sampler for D-Wave's Ocean tools. Needs the ocean extra."""

import secrets
from collections.abc import Callable
from typing import Any

import dimod
import numpy as np

from pytemper import checks
from pytemper.core.walkers import Request
from pytemper.methods import spacing
from pytemper.methods.evolution import FRESH, REHEATS
from pytemper.parallel.world import World
from pytemper.running.job import Job
from pytemper.running.runner import SOLE_RUN, execute
from pytemper.running.stopping import interruptible
from pytemper.spins.engines.graph import GROUP
from pytemper.spins.graph import Graph
from pytemper.spins.packing import Spins
from pytemper.spins.searches.annealing import anneal

SCHEDULES = ("geometric", "linear", "custom")
# Reads are annealed this many at a time, which keeps them in the cache.
BATCH = 4 * GROUP
# A field this many times the largest coupling, or the temperature, pins its spin for certain.
PINNING = 2**20


class TemperingSampler(dimod.Sampler, dimod.Initialized):
    """A drop-in for dwave-samplers' `SimulatedAnnealingSampler`. It runs on this process alone."""

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": SCHEDULES}

    @property
    def parameters(self) -> dict[str, list[str]]:
        names = self.sample.__kwdefaults__ or {}
        return {name: ["beta_schedule_options"] * (name == "beta_schedule_type") for name in names}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        *,
        beta_range: Any = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Any = None,
        initial_states: Any = None,
        initial_states_generator: Any = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        time_limit: float | None = None,
        **unknown: Any,
    ) -> dimod.SampleSet:
        """Anneal `num_reads` states or, given a `time_limit` in seconds, search as `solve` does.

        With given betas, reads are independent, and each sweep keeps its Boltzmann distribution.
        Without, they are the lowest of at least 16 anneals, each taken to a local minimum.
        `randomize_order` and `proposal_acceptance_criteria` are accepted and have no effect.
        """
        self.remove_unknown_kwargs(**unknown)
        seed = secrets.randbits(32) if seed is None else checks.seed("seed", seed)
        labels, starts = list(bqm.variables), None
        if initial_states is not None:
            options = (initial_states, initial_states_generator, num_reads, seed % 2**32)
            given = self.parse_initial_states(bqm, *options).initial_states
            columns = [given.variables.index(label) for label in labels]
            starts = np.where(given.record.sample[:, columns] > 0, 1, -1).astype(np.int8)
            num_reads = len(starts)
        reads = checks.whole("num_reads", 1 if num_reads is None else num_reads, high=2**30)
        sweeps = checks.whole("num_sweeps", 1000 if num_sweeps is None else num_sweeps, 0, 2**30)
        schedule = (beta_schedule_type, beta_range, beta_schedule, sweeps, num_sweeps_per_beta)
        betas = _betas(*schedule)
        if not labels:
            return dimod.SampleSet.from_samples_bqm((np.zeros((reads, 0), np.int8), []), bqm)
        ising = bqm if bqm.vartype is dimod.SPIN else bqm.change_vartype(dimod.SPIN, inplace=False)
        field, (i, j, couplings), *_ = ising.to_numpy_vectors(labels)
        graph = _tamed(Graph(i, j, -np.asarray(couplings, float), -np.asarray(field, float)), betas)
        if time_limit is not None:
            spins = _solved(graph, reads, time_limit, seed, starts)
        else:
            spins = _annealed(graph, reads, betas, sweeps, seed, starts, interrupt_function)
        values = spins if bqm.vartype is dimod.SPIN else (spins > 0).astype(np.int8)
        energies = bqm.energies((values, labels))
        kept = np.arange(len(values))
        if len(values) > reads:
            kept = np.argsort(energies, kind="stable")[:reads]
        if beta_range is None:
            beta_range = [1 / t for t in _own_range(graph)]
        info = {"beta_range": beta_range, "beta_schedule_type": beta_schedule_type}
        return dimod.SampleSet.from_samples(
            (values[kept], labels), bqm.vartype, energies[kept], info
        )


def _betas(kind: str, ends: Any, given: Any, sweeps: int, per_beta: int) -> Any:
    """One for each sweep; None if they are ours to choose."""
    kind = checks.choice("beta_schedule_type", kind, SCHEDULES)
    per_beta = checks.whole("num_sweeps_per_beta", per_beta)
    if (kind == "custom") != (given is not None):
        raise ValueError('beta_schedule goes with beta_schedule_type="custom"')
    if given is None and sweeps % per_beta:
        raise ValueError("num_sweeps must be a multiple of num_sweeps_per_beta")
    if given is None and ends is None:
        return None
    name = "beta_range" if given is None else "beta_schedule"
    betas = checks.array(name, ends if given is None else given)
    if betas.ndim != 1 or (betas < 0).any() or (given is None and len(betas) != 2):
        raise ValueError(
            f"{name} must be {'two' if given is None else 'a list of'} betas of 0 or more"
        )
    if given is None:
        if kind == "geometric" and not betas.all():
            raise ValueError("a geometric schedule needs a positive beta_range")
        spaced: Any = spacing.geometric if kind == "geometric" else np.linspace
        betas = spaced(*betas, max(sweeps // per_beta, 2))[::-1][: sweeps // per_beta][::-1]
    return betas.repeat(per_beta)


def _tamed(graph: Graph, betas: Any) -> Graph:
    """The graph with no field larger than is needed to pin its spin, which keeps its precision."""
    ordinary = np.abs(graph.couplings).max(initial=0) or np.median(np.abs(graph.field))
    if betas is not None and betas.any():
        ordinary = max(ordinary, 1 / betas[betas > 0].min())
    limit = (PINNING + graph.sites) * ordinary
    if not 0 < limit < np.abs(graph.field).max():
        return graph
    return Graph(graph.i, graph.j, graph.couplings, graph.field.clip(-limit, limit))


def _own_range(graph: Graph) -> tuple[float, float]:
    return REHEATS[FRESH] * graph.scales.hot, graph.scales.frozen


def _annealed(
    graph: Graph,
    reads: int,
    betas: Any,
    sweeps: int,
    seed: int,
    starts: Spins | None,
    interrupted: Callable[[], bool] | None,
) -> Spins:
    searching = betas is None and sweeps > 0
    if betas is None:
        betas = 1 / spacing.cooling(*_own_range(graph), max(sweeps, 2))[:sweeps]
    graph.sparse.check_resolution()
    found = []
    for first in range(0, reads, BATCH):
        states = None if starts is None else starts[first : first + BATCH]
        key = (seed + first * 0x9E3779B97F4A7C15) % 2**64
        request = Request(key, min(BATCH, reads - first), searching=searching, initial_state=states)
        move = anneal(graph.sparse, request, betas, graph.constrained)
        if searching:
            move.descend(0)
        found.append(move.walkers.states()[: None if starts is None else request.replicas, 0, 0])
        if interrupted and interrupted():
            break
    return np.concatenate(found)


def _solved(graph: Graph, reads: int, seconds: float, seed: int, starts: Spins | None) -> Spins:
    """The best state, then the last elite states."""
    options: dict[str, Any] = {"seed": seed, "chains": -(-reads // GROUP), "initial_state": starts}
    job = Job(graph, task="solve", time_limit=seconds, **options)
    result: Any = interruptible(
        lambda alarm: execute({SOLE_RUN: job}, None, World(), alarm, verbose=False)[SOLE_RUN]
    )
    return np.vstack([result.best_state, result.elite_states])
