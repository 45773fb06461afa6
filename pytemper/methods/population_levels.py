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
            "drifts": (runs, 2),  # over the level's sweeps: of beta E, and of its low tail
            "means": (runs, 2 + len(population.names)),
            "histograms": (runs, population.histogram_bins),
        }
        self.found: dict[str, list[Array]] = {name: [] for name in self.shapes}

    def __len__(self) -> int:
        return len(self.found["sweeps"])

    def add(self, temperature: float, sweep: int, energies: Floats, **by_row: Floats) -> None:
        """Measure the population. Arrays begin with the pilot's rows, which are left out."""
        reduced, (means, histograms) = energies / temperature, self.population.measure()
        by_row["histograms"] = histograms.astype(float)
        by_row["means"] = np.column_stack([reduced.mean(1), reduced.var(1), means])
        values = {name: rows[-self.runs :] for name, rows in by_row.items()}
        for name, value in (values | {"temperatures": temperature, "sweeps": sweep}).items():
            self.found[name].append(np.array(value, float))

    def save(self) -> Tree:
        shapes = self.shapes.items()
        arrays = {name: np.reshape(self.found[name], (len(self), *shape)) for name, shape in shapes}
        return arrays | {"names": " ".join(self.population.names)}

    def restore(self, tree: Tree) -> None:
        count = len(stored.finite(tree, "temperatures", (range(MOST_LEVELS + 1),), 1e-300))
        for name, shape in self.shapes.items():
            self.found[name] = list(stored.array(tree, name, (count, *shape)))
