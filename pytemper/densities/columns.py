"""Averages over a ladder's walkers of the user's columns: parameters, then derived values."""

from pytemper.core.arrays import Floats
from pytemper.densities.walkers import DensityWalkers
from pytemper.kernels.callbacks import PythonObservable

LABEL = "column{}"


class ColumnSums(PythonObservable):
    """Measured where the sampled coordinates are not the user's columns."""

    def __init__(self, walkers: DensityWalkers) -> None:
        self.walkers, self.likelihood = walkers, walkers.posterior.likelihood
        super().__init__([LABEL.format(index) for index in range(self.likelihood.width)])

    def on_measure(self) -> Floats:
        columns = self.likelihood.columns(self.walkers.rows()[:, :-2])
        return columns.reshape(self.walkers.replicas, self.walkers.rungs, -1, 1)
