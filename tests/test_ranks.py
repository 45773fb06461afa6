"""Everything that needs a launcher."""

import importlib.metadata
import json
import re
import shutil
import sys
from pathlib import Path

import cases
import pytest
from harness import TESTS, first_is_quick, launch, needs_open_mpi, on_both_libraries

from pytemper.parallel.teams import Layout
from pytemper.parallel.torus import choose_grid


def pytest_on(ranks, library, *paths, **variables):
    options = "-q", "-x", "--with-mpi", "--no-skips", "-p", "no:cacheprovider", "--capture=sys"
    where = {"ranks": ranks, "library": library, "cwd": TESTS.parent}
    return launch("-m", "pytest", *options, *paths, **where, **variables, PYTEST_ADDOPTS="")


def assert_all_passed(done, ranks, fewest):
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [int(count) for count in re.findall(r"(\d+) passed", done.stdout)]
    assert len(passed) == ranks
    assert min(passed) >= fewest


# Ranks that outnumber the cores are slow, so the quick tests give many ranks fewer cases.
FEW = "not same_bits or odd or field or replicas or real or levels"


@pytest.mark.crowded
@pytest.mark.parametrize(
    ("library", "ranks", "chosen"),
    [
        *(("default", *pair) for pair in [(2, ""), (4, FEW)]),
        pytest.param("openmpi", 3, FEW, marks=needs_open_mpi),
        *(
            pytest.param(library, ranks, "", marks=pytest.mark.validation)
            for library, counts in [("default", (3, 4, 6, 16)), ("openmpi", (2, 3, 4, 6, 16))]
            for ranks in counts
        ),
    ],
)
def test_any_rank_count(library, ranks, chosen):
    done = pytest_on(ranks, library, TESTS / "on_ranks/test_any_rank_count.py", "-k", chosen)
    assert_all_passed(done, ranks, 15 if chosen else len(cases.CASES))


@pytest.mark.crowded
@pytest.mark.validation
def test_ranks_that_share_memory_with_only_some_others():
    """MPICH can treat the ranks of one node as if they were on two."""
    two_nodes = {"MPIR_CVAR_NUM_CLIQUES": "2"}
    script = "from mpi4py.MPI import *; print(COMM_WORLD.Split_type(COMM_TYPE_SHARED).size)"
    if launch("-c", script, ranks=4, **two_nodes).stdout.count("2") != 4:
        pytest.skip("needs MPICH")
    path = TESTS / "on_ranks/test_any_rank_count.py"
    assert_all_passed(pytest_on(4, "default", path, "-k", FEW, **two_nodes), 4, 15)


@first_is_quick("library", ["default", "openmpi"])
def test_faults_of_the_file(library):
    assert_all_passed(pytest_on(2, library, TESTS / "on_ranks/test_file_faults.py"), 2, 12)


@pytest.mark.parametrize(
    ("library", "name"),
    [("default", "MPICH"), pytest.param("openmpi", "Open MPI", marks=needs_open_mpi)],
)
def test_which_library_runs(library, name):
    """Without the mpich extra the default is the system's, whichever that is."""
    script = "from mpi4py import MPI; print(MPI.get_vendor()[0] * MPI.COMM_WORLD.size)"
    if library == "default" and not list(importlib.metadata.distributions(name="mpich")):
        pytest.skip("needs the mpich extra")
    assert launch("-c", script, ranks=2, library=library).stdout.count(name * 2) == 2


@on_both_libraries
@pytest.mark.parametrize("fault", ["assert False", "pytest.skip('no')"])
def test_a_failure_or_a_skip_on_one_rank_fails_the_tests(library, fault, tmp_path):
    shutil.copy(TESTS / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        f"def test(mpi):\n if mpi.COMM_WORLD.rank: {fault}\n mpi.COMM_WORLD.Barrier()"
    )
    done = pytest_on(2, library, tmp_path / "test_it.py", timeout=60, PYTHONPATH=str(TESTS))
    assert done.returncode == 1
    assert "rank 1:" in done.stderr


@on_both_libraries
def test_an_error_on_one_rank_ends_all(library):
    script = """
import pytemper as pt
from mpi4py import MPI
from pytemper.core.sampler import Sampler
if MPI.COMM_WORLD.rank == 1:
    Sampler.advance = lambda *_: 1 / 0
pt.run(pt.Lattice((128, 128)), pt.Metropolis(), sweeps=100)
"""
    done = launch("-c", script, ranks=2, library=library, timeout=60)
    assert done.returncode == 1
    assert "rank 1 failed" in done.stderr
    assert "ZeroDivisionError" in done.stderr


@on_both_libraries
def test_bad_input_gets_one_message_from_all_ranks(library, tmp_path):
    (tmp_path / "job.toml").write_text('sweps = 5\n[model]\nkind = "lattice"\nshape = [4]')
    done = launch("-m", "pytemper", "run", "job.toml", ranks=3, library=library, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.count("unknown key sweps: did you mean 'sweeps'?") == 1
    assert "Traceback" not in done.stderr


@needs_open_mpi
@pytest.mark.parametrize(("library", "other"), [("default", 40), ("openmpi", 12)])
def test_a_launcher_of_another_library_is_named(library, other, tmp_path):
    path = f"libmpi.so.{other}"
    if (own := Path(sys.prefix, "lib", path)).exists():
        path = str(own)
    done = launch("-m", "pytemper", ranks=2, library=library, cwd=tmp_path, MPI4PY_LIBMPI=path)
    assert done.returncode == 2
    assert "use the launcher that belongs to the library in use" in done.stderr
    assert not list(tmp_path.iterdir())


def test_one_process_does_not_load_mpi():
    script = "import sys, pytemper as pt; pt.solve(pt.Lattice((4, 4)), 99); print(*sys.modules)"
    modules = launch("-c", script).stdout.split()
    assert "pytemper" in modules
    assert "mpi4py" not in modules


@pytest.mark.crowded
@pytest.mark.parametrize("ranks", [2, pytest.param(16, marks=pytest.mark.validation)])
def test_the_built_in_job_gives_the_same_numbers_under_mpirun(ranks, tmp_path):
    summaries = []
    for count in (1, ranks):
        assert launch("-m", "pytemper", ranks=count, cwd=tmp_path).returncode == 0
        report = launch("-m", "pytemper", "report", "pytemper.h5", "--json", cwd=tmp_path)
        summaries.append(json.loads(report.stdout))
        assert summaries[-1].pop("machine")["reheating"]["ranks_used"] == count
        (tmp_path / "pytemper.h5").unlink()
    assert summaries[0] == summaries[1]


@pytest.mark.parametrize(
    ("shape", "ranks", "grid"),
    [((256, 256), 16, (4, 4)), ((256, 256), 17, (1, 17)), ((64, 64), 16, (1, 2)), ((99,), 5, (1,))],
)
def test_grids(shape, ranks, grid):
    assert choose_grid(shape, (64, 1)[: len(shape)], ranks) == grid


@pytest.mark.parametrize("teams", range(1, 14))
def test_every_walker_is_held_by_its_team(teams):
    layout = Layout(13, teams, (1,))
    assert all(walker in layout.held_by(layout.team_of(walker)) for walker in range(13))


@needs_open_mpi
@first_is_quick("library", ["openmpi", "default"])
def test_checkpoints_are_streamed(library):
    assert_all_passed(pytest_on(2, library, TESTS / "on_ranks/test_streaming.py"), 2, 6)


def test_plain_states_of_spins_on_ranks():
    assert_all_passed(pytest_on(2, "default", TESTS / "on_ranks/test_spin_states.py"), 2, 3)
