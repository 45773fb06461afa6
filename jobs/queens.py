"""Queens on a board, one to a row and a column, that must not share a diagonal."""

import numpy as np

import pytemper as pt


class Queens:
    def __init__(self, size=32):
        self.rows = np.arange(size)

    def start(self, rng):
        return rng.permutation(len(self.rows))

    def move(self, columns, rng):
        """Swap the columns of two queens, which is as likely as swapping them back."""
        i, j = rng.integers(len(columns), size=2)
        columns[i], columns[j] = columns[j], columns[i]

    def cost(self, columns):
        """The pairs of queens that attack each other."""
        diagonals = columns + self.rows, columns + self.rows[::-1]
        return sum(n @ (n - 1) // 2 for n in map(np.bincount, diagonals))


if __name__ == "__main__":
    result = pt.solve(pt.Problem(Queens(32)), target=0, seed=1)
    print(result.best_energy, result.best_state)
    result = pt.run(pt.Problem(Queens(8)), pt.ParallelTempering(), seed=1)
    print(result.temperatures, result.mean("energy"), result.error("energy"))
