"""Annealing a graph on this process alone, outside any run."""

import numpy as np

from pytemper.core.arrays import Floats
from pytemper.core.walkers import Request
from pytemper.kernels.core import Temperatures
from pytemper.parallel.world import World
from pytemper.spins.engines.graph import GraphWalkers
from pytemper.spins.moves import GraphFlips
from pytemper.spins.sparse_graph import SparseGraph

# Flips in pairs are worth making where they are this many times cheaper than single ones.
PAIR_ADVANTAGE = 20


def anneal(graph: SparseGraph, request: Request, betas: Floats, constrained: bool) -> GraphFlips:
    """Sweep new walkers once at each of `betas`. The move that is returned has the `walkers`."""
    walkers = GraphWalkers(graph, request, World(), constrained)
    move = GraphFlips(walkers, request.searching)
    move.anneal(Temperatures(walkers.replicas, walkers.rungs), betas)
    return move


def pair_gap(graph: SparseGraph) -> float | None:
    """The small cost of flipping two neighbours in a minimum, if far below a single flip's."""
    if not len(graph.near):
        return None
    move = anneal(graph, Request(0, 1), np.zeros(0), constrained=True)
    move.descend(0, 4)
    spins = 1.0 - 2 * (move.walkers.spins[0] & 1)
    del move
    bonds = graph.couplings * spins[graph.rows] * spins[graph.near]
    single = graph.by_node(bonds) + graph.field * spins
    ranked = np.sort(single[graph.degrees > 0])
    typical = ranked[len(ranked) // 2]
    pairs = np.abs(single[graph.rows] + single[graph.near] - 2 * bonds)
    cheap = np.sort(pairs[(1e-14 * typical < pairs) & (pairs < typical / PAIR_ADVANTAGE)])
    # Some pairs are cheap by chance, but only if one of their two flips is.
    enough = len(ranked) / 4 if ranked[0] > typical / 4 else len(ranked)
    return float(cheap[len(cheap) // 10]) if len(cheap) > enough else None
