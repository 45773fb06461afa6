"""What is sampled. A model holds walkers, sweeps them and knows their energies."""

from pytemper.models.base import Model
from pytemper.models.density import Density
from pytemper.models.graph import Graph
from pytemper.models.lattice import Lattice
from pytemper.models.problem import Problem
from pytemper.models.tour import Tour

MODELS: dict[str, type[Model]] = {
    model.kind: model for model in (Lattice, Graph, Density, Tour, Problem)
}
