"""What population annealing records of each independent run, at each temperature."""

import numpy as np

from pytemper.core import stored
from pytemper.core.arrays import Array, Floats
from pytemper.core.population import Population
from pytemper.storage.tree import Tree

MOST_LEVELS = 2**14


class Levels:
    """In the order of cooling. `means` has beta E, its variance, and then the model's `names`."""

    def __init__(self, runs: int, population: Population) -> None:
        self.runs, self.population = runs, population
        self.shapes: dict[str, tuple[int, ...]] = {
            "temperatures": (),
            "sweeps": (),
            "log_z": (runs,),
            "family_sizes": (runs,),
            "means": (runs, 2 + len(population.names)),
            "histograms": (runs, population.histogram_bins),
        }
        self.found: dict[str, list[Array]] = {name: [] for name in self.shapes}

    def __len__(self) -> int:
        return len(self.found["sweeps"])

    def add(
        self, temperature: float, sweep: int, log_z: Floats, family_sizes: Floats, energies: Floats
    ) -> None:
        means, histograms = (part[-self.runs :] for part in self.population.measure())
        reduced = energies / temperature
        means = np.column_stack([reduced.mean(1), reduced.var(1), means])
        values = temperature, sweep, log_z, family_sizes, means, histograms
        for found, value in zip(self.found.values(), values, strict=True):
            found.append(np.array(value, float))

    def save(self) -> Tree:
        shapes = self.shapes.items()
        arrays = {name: np.reshape(self.found[name], (len(self), *shape)) for name, shape in shapes}
        return arrays | {"names": " ".join(self.population.names)}

    def restore(self, tree: Tree) -> None:
        count = len(stored.finite(tree, "temperatures", (range(MOST_LEVELS + 1),), 1e-300))
        for name, shape in self.shapes.items():
            self.found[name] = list(stored.array(tree, name, (count, *shape)))
