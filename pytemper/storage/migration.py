"""Runs of format version 1, in today's layout. Only names and places change, never a number.

Each run is migrated as it is read. A file of version 2 may still hold runs of version 1, which
are those without a `revision`.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pytemper.storage.tree import Tree

# For each method: its title, and whether it searches, gives free energies and can be extended.
METHODS = {
    "metropolis": ("Metropolis", False, True, True),
    "annealing": ("simulated annealing", True, True, False),
    "simulated-tempering": ("simulated tempering", False, True, True),
    "accelerated-tempering": ("accelerated simulated tempering", False, True, True),
    "parallel-tempering": ("parallel tempering", False, True, True),
    "cool-walking": ("cool walking", False, False, True),
    "reheating": ("reheating with merges", True, True, True),
    "evolution": ("evolution with merges", True, True, True),
}
# Version 1 does not say which options were defaults. Any value of these may have been one,
COMPUTED = ("measure_every", "method.t_min", "method.t_max", "method.temperature")
# and so may these values of these.
LITERAL: dict[str, tuple[Any, ...]] = {
    "trace_points": (2048,),
    "draw_limit": (100_000,),
    "model.batch": (1, 24, 128),
    "model.jumps": (True,),
    "method.replicas": (1, 2),
    "method.swap_every": (1, 10),
    "method.cluster_moves": (False, True),
    "method.move_every": (1,),
    "method.reversible": (False,),
    "method.lean": (10,),
    "method.schedule": ("geometric",),
    "method.stop_probability": (0,),
}
MOVED = {
    "walkers/shelves": "search/kept",
    "walkers/elite": "search/elite",
    "walkers/settled": "search/minimum",
    "walkers/cycle": "search/cycle",
    "walkers/settled_at": "search/descended_at",
    "walkers/scores": "move/scores",
    "walkers/bridges": "move/bridges",
    "walkers/log_z_guesses": "move/log_z_guesses",
    "cycle/shelf": "cycle/place",
    "course/cycle": "course/number",
}


def migrated(run: Tree) -> Tree:
    if "revision" in run:
        return run
    job = json.loads(run["job"])
    keys = ("method", "searches", "bridges", "extendable")
    about = dict(zip(keys, METHODS[job["method"]["kind"]], strict=True))
    run = _moved(run) | {"revision": 1, "first_revision": 1, "defaults": json.dumps(_defaults(job))}
    run["about"] = json.dumps(about | {"result": job["model"]["kind"]})
    return run | {"chains": _Chains(run["chains"])} if "chains" in run else run


def _defaults(job: dict[str, Any]) -> list[str]:
    values = job | {f"{part}.{k}": v for part in ("model", "method") for k, v in job[part].items()}
    names = ["budget"] if job["sweeps"] or job["evaluations"] else []
    names += filter(values.__contains__, COMPUTED)
    names += (name for name, usual in LITERAL.items() if values.get(name) in usual)
    method = job["method"]
    if method.get("temperatures"):  # they gave t_min and t_max
        return [name for name in names if name not in ("method.t_min", "method.t_max")]
    if job["task"] == "solve" or (method["kind"] == "parallel-tempering" and not method["levels"]):
        names.append("method")
    return names


def _moved(chain: Tree) -> Tree:
    tree = {name: dict(part) if isinstance(part, dict) else part for name, part in chain.items()}
    for old, new in MOVED.items():
        (group, name), (new_group, new_name) = old.split("/"), new.split("/")
        if name in tree.get(group, {}):
            tree.setdefault(new_group, {})[new_name] = tree[group].pop(name)
    if "costs" in tree.get("walkers", {}):  # a problem's ended with those of its two kept states
        tree["walkers"]["costs"] = tree["walkers"]["costs"][:-2]
    if "course" in tree:
        tree["cycle"] = tree.pop("course")
    return tree


class _Chains(Mapping[str, Tree]):
    """Each is migrated when it is asked for, since only then is it read."""

    def __init__(self, chains: Mapping[str, Tree]) -> None:
        self._chains = chains

    def __getitem__(self, name: str) -> Tree:
        return _moved(self._chains[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._chains)

    def __len__(self) -> int:
        return len(self._chains)
