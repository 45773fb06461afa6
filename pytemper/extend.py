"""All that a new model, move, observable or method is built from. See docs/architecture.md."""

from pytemper.core import stored
from pytemper.core.method import Method, Plan
from pytemper.core.model import Capability, Chain, Landscape, Model, Parts, Scales, Traits
from pytemper.core.move import BoundMove, Move, PlainMove, PythonMove
from pytemper.core.observable import PlainObservables
from pytemper.core.options import option
from pytemper.core.sampler import Sampler
from pytemper.core.search import Search
from pytemper.core.walkers import PythonWalkers, Request, Walkers
from pytemper.problems import PlainModel
from pytemper.reports.base import Report

__all__ = [
    "BoundMove",
    "Capability",
    "Chain",
    "Landscape",
    "Method",
    "Model",
    "Move",
    "Parts",
    "PlainModel",
    "PlainMove",
    "PlainObservables",
    "Plan",
    "PythonMove",
    "PythonWalkers",
    "Report",
    "Request",
    "Sampler",
    "Scales",
    "Search",
    "Traits",
    "Walkers",
    "option",
    "stored",
]
