"""What runs found, as objects, text, tables and pictures. Reading a result is never collective."""

import json

from pytemper.results.base import Result
from pytemper.results.density import DensityResult
from pytemper.results.graph import GraphResult
from pytemper.results.lattice import LatticeResult
from pytemper.results.problem import ProblemResult
from pytemper.results.study import Study
from pytemper.results.tour import TourResult
from pytemper.storage.tree import Tree

RESULTS: dict[str, type[Result]] = {
    "lattice": LatticeResult,
    "graph": GraphResult,
    "density": DensityResult,
    "tour": TourResult,
    "problem": ProblemResult,
}


def result_of(tree: Tree) -> Result:
    return RESULTS[json.loads(tree["job"])["model"]["kind"]](tree)
