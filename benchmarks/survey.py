"""Every model under every method, on small, awkward and large inputs, through `pt.run`.

A cell is millions of proposals a second, set-up and tuning included, in a run of at least half a
second and 1,024 sweeps. Cool walking's excursions are not counted. Population annealing makes 16
runs of 32 walkers. The last column is the time of the shortest run.
Arguments pick the rows whose names contain them.
"""

import sys
import time

import numpy as np
from common import heading, row, seconds

import pytemper as pt

RNG = np.random.default_rng(1)
METHODS = {
    "Metropolis": pt.Metropolis(),
    "annealing": pt.Annealing(),
    "simulated": pt.SimulatedTempering(),
    "accelerated": pt.AcceleratedTempering(),
    "parallel": pt.ParallelTempering(),
    "cool walking": pt.CoolWalking(),
    "population": pt.PopulationAnnealing(population=32),
    "solve": None,
}


def graph(nodes: int, degree: int, gaussian: bool = False) -> pt.Graph:
    i = RNG.integers(nodes, size=nodes * degree // 2)
    couplings = RNG.normal(size=len(i)) if gaussian else RNG.choice([-1, 1], len(i))
    return pt.Graph(i, (i + RNG.integers(1, nodes, len(i))) % nodes, couplings)


def normal(dim: int, vectorized: bool = True) -> pt.Density:
    def log_prob(x):
        return -0.5 * (x * x).sum(-1)

    return pt.Density(log_prob, [(-10, 10)] * dim, vectorized=vectorized)


class Partition:
    weights = RNG.random(40)

    def start(self, rng):
        return rng.choice([-1, 1], 40)

    def move(self, signs, rng):
        signs[rng.integers(40)] *= -1

    def cost(self, signs):
        return abs(signs @ self.weights)


L = pt.Lattice
MODELS = {
    "+-J 8 x 8": lambda: L((8, 8)),
    "+-J 16 x 16": lambda: L((16, 16)),
    "+-J 64 x 64": lambda: L((64, 64)),
    "+-J 256 x 256": lambda: L((256, 256)),
    "+-J 255 x 255": lambda: L((255, 255)),
    "+-J 256 x 256, open": lambda: L((256, 256), periodic=False),
    "+-J 256 x 256, field": lambda: L((256, 256), field=0.3),
    "+-J chain of 10,000": lambda: L((10_000,)),
    "+-J 15 x 15 x 15": lambda: L((15, 15, 15)),
    "+-J 16 x 16 x 16": lambda: L((16, 16, 16)),
    "+-J 8 x 8 x 8 x 8": lambda: L((8, 8, 8, 8)),
    "Gaussian 33 x 33": lambda: L((33, 33), "gaussian"),
    "Gaussian 256 x 256": lambda: L((256, 256), "gaussian"),
    "+-J 8 x 8 x 8, 1 sample": lambda: L((8, 8, 8)),
    "+-J 8 x 8 x 8, 10 samples": lambda: L((8, 8, 8), samples=10),
    "+-J 8 x 8 x 8, 100 samples": lambda: L((8, 8, 8), samples=100),
    "+-J 7 x 7 x 7, 2,560 samples": lambda: L((7, 7, 7), samples=2560),
    "+-J 8 x 8 x 8, 256 samples, field": lambda: L((8, 8, 8), field=0.3, samples=256),
    "+-J 16 x 16, 256 samples": lambda: L((16, 16), samples=256),
    "Gaussian 8 x 8 x 8, 256 samples": lambda: L((8, 8, 8), "gaussian", samples=256),
    "graph, 20 nodes": lambda: graph(20, 4),
    "graph, 2,000 nodes": lambda: graph(2000, 6),
    "graph, 500 nodes, dense": lambda: graph(500, 400, gaussian=True),
    "tour, 50 cities": lambda: pt.Tour(RNG.random((50, 2))),
    "tour, 1,000 cities": lambda: pt.Tour(RNG.random((1000, 2))),
    "problem in Python": lambda: pt.Problem(Partition),
    "density, plain, 2": lambda: normal(2, vectorized=False),
    "density, vectorised, 2": lambda: normal(2),
    "density, vectorised, 200": lambda: normal(200),
    "density, compiled mixture, 2": lambda: pt.Density("mixture", [(-20, 20)] * 2),
    "density, compiled mixture, 200": lambda: pt.Density("mixture", [(-20, 20)] * 200),
    "density, compiled funnel, 10": lambda: pt.Density("funnel", [(-20, 20)] * 10),
}
# A ladder for these has thousands of levels, so only the methods with one walker are timed.
LARGE = {
    "+-J 3,163 x 3,163": lambda: L((3163, 3163)),
    "Gaussian 140 x 140 x 140": lambda: L((140, 140, 140), "gaussian"),
    "graph, 200,000 nodes": lambda: graph(200_000, 6),
    "tour, 20,000 cities": lambda: pt.Tour(RNG.random((20_000, 2))),
}


def call(model, method, sweeps: int) -> pt.Result:
    chains = 16 if isinstance(method, pt.PopulationAnnealing) else None
    return (
        pt.run(model, method, sweeps, 1, chains=chains)
        if method
        else pt.solve(model, sweeps, seed=1)
    )


def rate(model, method) -> str:
    sweeps = 1024
    while True:
        began = time.perf_counter()
        try:
            result = call(model, method, sweeps)
        except ValueError as error:
            if "takes one sample" not in str(error) and "cannot draw" not in str(error):
                raise
            return ""
        taken = time.perf_counter() - began
        if taken > 0.5:
            break
        sweeps = int(sweeps * min(16, max(0.8 / taken, 2)))
    millions = (result.evaluations or result.final_states.size * sweeps) / taken / 1e6
    return f"{millions:,.0f}" if millions > 100 else f"{millions:.3g}"


def main(wanted: list[str]) -> None:
    heading("Millions of proposals a second", "model", *METHODS, "2 sweeps, ms")
    for name, make in (MODELS | LARGE).items():
        if any(part in name for part in wanted or [""]):
            model = make()
            skipped = ("parallel", "cool walking", "population") if name in LARGE else ()
            cells = ["" if key in skipped else rate(model, m) for key, m in METHODS.items()]
            row(name, *cells, f"{1e3 * seconds(call, model, pt.Metropolis(), 2):,.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
