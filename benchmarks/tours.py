"""How close `solve` comes to the optima of TSPLIB instances in 10 s.

Takes a folder of .tsp files, whose best_known.tsv has the columns "file" and "best".
"""

import argparse
import csv
import statistics
from pathlib import Path

from common import against, heading, row

import pytemper as pt

SECONDS, SEEDS = 10, (1, 2, 3)


def allowed_excess(cities: int) -> float:
    return 0 if cities <= 200 else 0.005 if cities <= 500 else 0.015


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with (folder / "best_known.tsv").open() as table:
        optima = {
            line["file"]: float(line["best"]) for line in csv.DictReader(table, delimiter="\t")
        }
    columns = "median excess", "worst (target)", "median seconds"
    heading(f"Tours, stopping at the optimum or after {SECONDS} s", "instance", "cities", *columns)
    for path in sorted(folder.glob("*.tsp")):
        tour, best = pt.read(path), optima[path.name]
        results = [pt.solve(tour, time_limit=SECONDS, target=best, seed=seed) for seed in SEEDS]
        excess = [result.best_energy / best - 1 for result in results]
        worst = against(max(excess), allowed_excess(tour.size), ".3%", most=True)
        seconds = statistics.median(result.machine["seconds"] for result in results)
        row(path.stem, tour.size, f"{statistics.median(excess):.3%}", worst, f"{seconds:.3f}")


if __name__ == "__main__":
    main()
