"""Everything that needs a launcher."""

import json
import re

import cases
import pytest
from harness import TESTS, launch

from pytemper.parallel.teams import Layout
from pytemper.parallel.torus import choose_grid


@pytest.mark.parametrize("ranks", [2, 3, 4, 6, 16])
def test_the_multi_rank_tests_pass(ranks):
    options = "-q", "-x", "--with-mpi", "-p", "no:cacheprovider", "--capture=sys"
    done = launch("-m", "pytest", *options, TESTS / "on_ranks", ranks=ranks, cwd=TESTS.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [int(count) for count in re.findall(r"(\d+) passed", done.stdout)]
    assert len(passed) == ranks
    assert min(passed) > len(cases.CASES)
    assert "skipped" not in done.stdout


def test_an_error_on_one_rank_ends_all():
    script = """
import pytemper as pt
from mpi4py import MPI
from pytemper.methods.base import Sampler
if MPI.COMM_WORLD.rank == 1:
    Sampler.advance = lambda *_: 1 / 0
pt.run(pt.Lattice((128, 128)), pt.Metropolis(), sweeps=100)
"""
    done = launch("-c", script, ranks=2, timeout=60)
    assert done.returncode == 1
    assert "rank 1 failed" in done.stderr
    assert "ZeroDivisionError" in done.stderr


def test_bad_input_gets_one_message_from_all_ranks(tmp_path):
    (tmp_path / "job.toml").write_text('sweps = 5\n[model]\nkind = "lattice"\nshape = [4]')
    done = launch("-m", "pytemper", "run", "job.toml", ranks=3, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.count("unknown key sweps: did you mean 'sweeps'?") == 1
    assert "Traceback" not in done.stderr


def test_a_launcher_of_another_library_is_named():
    """Such a launcher sets its own variables, and the library then starts a single rank."""
    done = launch("-m", "pytemper", "report", "none.h5", MV2_COMM_WORLD_SIZE="4")
    assert done.returncode == 2
    assert "started 4 ranks (MV2_COMM_WORLD_SIZE), but MPI sees 1" in done.stderr


def test_one_process_does_not_load_mpi():
    script = "import sys, pytemper as pt; pt.solve(pt.Lattice((4, 4)), 99); print(*sys.modules)"
    modules = launch("-c", script).stdout.split()
    assert "pytemper" in modules
    assert "mpi4py" not in modules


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
