"""Binds moves, observables and a search to each engine's walkers."""

from pytemper.core.model import Parts
from pytemper.core.search import Search
from pytemper.core.walkers import Request
from pytemper.kernels.core import Observable
from pytemper.kernels.spins_observables import Magnetization, Overlaps
from pytemper.spins.engines.ensemble import EnsembleWalkers
from pytemper.spins.engines.graph import GraphWalkers
from pytemper.spins.engines.torus import TorusWalkers
from pytemper.spins.moves import EnsembleFlips, GraphFlips, Houdayer, SingleFlips, TorusFlips
from pytemper.spins.searches.elite import EliteSearch
from pytemper.spins.searches.merging import MergingSearch
from pytemper.spins.searches.quenching import Quenches


def of_lattice(walkers: TorusWalkers | EnsembleWalkers, request: Request) -> Parts:
    if isinstance(walkers, EnsembleWalkers):
        flips = EnsembleFlips(walkers)
        return _parts(flips, Quenches(flips), request)
    move = TorusFlips(walkers)
    search = MergingSearch(walkers, move) if request.searching else Quenches(move)
    return _parts(move, search, request)


def of_graph(walkers: GraphWalkers, request: Request) -> Parts:
    move = GraphFlips(walkers, request.searching)
    return _parts(move, EliteSearch(move) if request.searching else Quenches(move), request)


def _parts(move: SingleFlips, search: Search, request: Request) -> Parts:
    walkers, cluster_move = move.walkers, None
    observables: list[Observable] = [Magnetization(walkers)]
    if request.cluster_moves and not request.paired:
        raise ValueError("cluster_moves needs pairs of replicas at one temperature")
    if request.paired:
        pairs = walkers.pairs()
        observables.append(Overlaps(walkers, pairs))
        cluster_move = Houdayer(pairs, request.seed) if request.cluster_moves else None
    return Parts(walkers, move, observables, search, cluster_move)
