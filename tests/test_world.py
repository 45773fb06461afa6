"""A group of ranks: what they must agree on, the size of their messages, and their memory."""

import math

import pytest
from harness import launch, on_both_libraries

from pytemper.parallel import world


def test_ranks_with_different_options_are_refused():
    script = """
import pytemper as pt
from mpi4py.MPI import COMM_WORLD as comm
for option, values in {
    "target": (None, -1e9), "checkpoint_every": (None, 0), "time_limit": (None, 100)
}.items():
    try:
        pt.solve(pt.Lattice((128, 128)), 500, seed=1, **{option: values[comm.rank]})
    except ValueError as error:
        print(error)
"""
    said = launch("-c", script, ranks=2, timeout=30).stdout
    for option in ("target", "checkpoint_every", "time_limit"):
        assert said.count(f"different values of {option}") == 2


@on_both_libraries
@pytest.mark.parametrize("size", [2**20, pytest.param(2**31 + 2**20, marks=pytest.mark.validation)])
def test_large_values_arrive_whole(library, size):
    script = f"""
import numpy as np
from pytemper.parallel import world
if {size} < 2**31:
    world.GATHER_BYTES = {size}
ranks = world.World.of()
def value(rank):
    array = np.zeros({size} if ranks.rank == rank else 2, np.uint8)
    array[-1] = 7 + ranks.rank
    return array
def ends(arrays):
    return [(len(array), int(array[-1])) for array in arrays]
assert ends([ranks.share(value(0))]) == [({size}, 7)]
assert ends(ranks.gather(value(1))) == [(2, 7), ({size}, 8)]
assert ends(ranks.funnel([value(1)])) == [(2, 7), ({size}, 8)] * (ranks.rank == 0)
"""
    done = launch("-c", script, ranks=2, library=library)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("groups", "limits", "least"),
    [
        ("0::/job/step", {"job/memory.max": 5, "job/step/memory.max": "max"}, 5),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_1/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/other/memory.limit_in_bytes": 1,
                "memory/slurm/job_1/memory.limit_in_bytes": 6,
                "memory/slurm/job_1/step_0/memory.limit_in_bytes": 8,
            },
            6,
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 7}, 7),
        ("0::/", {}, math.inf),
    ],
    ids=["v2", "v1", "v1 in a container", "none"],
)
def test_the_memory_limit_of_a_control_group(groups, limits, least, tmp_path):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert world.cgroup_limit(tmp_path) == least


def test_memory_is_within_the_control_groups_limit(monkeypatch):
    monkeypatch.setattr(world, "cgroup_limit", lambda: 12345)
    assert world.World().memory() == 12345
