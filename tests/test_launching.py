"""Which processes under a launcher are ranks of one run, and which run alone."""

import json
import os
import pty
import subprocess

import pytest
from harness import ENVIRONMENT, LIBRARIES, launch, on_both_libraries

import pytemper as pt

SOLVE = "pytemper solve edges.ising --sweeps 50 --json"
PROBE = "python -c 'from pytemper.parallel.world import World; print(f\"<{World.of().size}>\")'"
# With and without the plugin that lets srun connect MPI ranks.
on_both_plugins = pytest.mark.parametrize("plugin", ["--mpi=none", "--mpi=pmi2"])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.ising").write_text("1 2 1\n2 3 -1\n")
    pt.run(pt.Lattice((4, 4)), sweeps=100, output="done.h5")


def call(*words, env=ENVIRONMENT):
    return subprocess.run(words, env=env, input="", capture_output=True, text=True, timeout=60)


def mpirun(library, *words, **variables):
    launcher, chosen = LIBRARIES[library]
    return call(launcher, "-n", "2", *words, env=ENVIRONMENT | chosen | variables)


@on_both_libraries
def test_a_wrapper_script_starts_one_run(library):
    done = mpirun(library, "bash", "-c", f"{SOLVE} -o out.h5; exit")
    assert json.loads(done.stdout)["machine"]["ranks"] == 2


@on_both_libraries
def test_a_report_is_printed_once_and_needs_no_mpi(library):
    done = mpirun(library, "pytemper", "report", "done.h5", "--json", MPI4PY_LIBMPI="absent.so")
    assert (done.returncode, json.loads(done.stdout)["sweeps"]) == (0, 100)


@pytest.mark.parametrize("words", [["--version"], ["run", "--help"]])
def test_help_needs_no_mpi(words):
    done = mpirun("default", "pytemper", *words, MPI4PY_LIBMPI="absent.so")
    assert (done.returncode, done.stdout) == (0, call("pytemper", *words).stdout)


@on_both_libraries
def test_the_children_of_a_rank_run_alone(library):
    script = f"""
import multiprocessing, subprocess, pytemper as pt
from mpi4py.MPI import COMM_WORLD as comm
def ranks():
    return pt.solve(pt.Lattice((4, 4)), 50).machine["ranks"]
if comm.rank == 1:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(ranks) == 1
    subprocess.run(["pytemper", "report", "done.h5", "--json"], check=True)
    subprocess.run("{SOLVE}", shell=True, close_fds=False, check=True)
assert ranks() == 2
"""
    done = launch("-c", script, ranks=2, library=library, timeout=60)
    assert done.returncode == 0, done.stderr
    report, solved = done.stdout.split("\n}\n")
    assert json.loads(report + "}")["sweeps"] == 100
    assert json.loads(solved)["machine"]["ranks"] == 1


def test_mpi_can_be_switched_off():
    done = mpirun("default", "bash", "-c", PROBE, PYTEMPER_MPI="0")
    assert done.stdout.count("<1>") == 2


@pytest.mark.slurm
@on_both_plugins
def test_an_interactive_shell_runs_one_process_until_a_launcher_is_typed(slurm, plugin, tmp_path):
    commands = {
        "pytemper --version": "0.",
        "pytemper report done.h5 --json": '"sweeps": 100',
        SOLVE: '"ranks": 1',
        PROBE: "<1>",
        f"mpiexec -launcher fork -n 2 {PROBE}": "<2>",
        f"srun --overlap --mpi=pmi2 bash -c '{SOLVE}; exit' </dev/null": '"ranks": 2',
    }
    typed = "".join(f"{command} >{n}.txt 2>&1; " for n, command in enumerate(commands))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}exit\n".encode())
    words = "srun", "-n2", plugin, "--pty", "bash", "--norc"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    subprocess.run(words, env=slurm.environment | {"HISTFILE": ""}, timeout=60, **streams)
    os.close(keyboard)
    os.close(terminal)
    for n, expected in enumerate(commands.values()):
        assert expected in (tmp_path / f"{n}.txt").read_text()


@pytest.mark.slurm
@on_both_plugins
@pytest.mark.parametrize(
    ("shell", "ending"), [("bash", ""), ("bash", " -o $SLURM_PROCID.h5; exit"), ("sh", "")]
)
def test_a_task_farm(slurm, plugin, shell, ending):
    """Bash puts these inherited variables last in a command's environment."""
    inherited = {"OLDPWD": "/", "BASH_FUNC_module%%": "() { :; }"}
    command = f"{SOLVE} --seed $SLURM_PROCID{ending}"
    said = slurm("srun", "-n2", plugin, shell, "-c", command, **inherited)
    answers = [json.loads(line) for line in said.splitlines()]
    assert sorted((a["seed"], a["machine"]["ranks"]) for a in answers) == [(0, 1), (1, 1)]


@pytest.mark.slurm
@pytest.mark.parametrize("ending", ["", "; exit"])
def test_one_command_in_shells_under_srun_is_one_run(slurm, ending):
    said = slurm("srun", "-n2", "--mpi=pmi2", "bash", "-c", f"{SOLVE} -o out.h5{ending}")
    assert json.loads(said)["machine"]["ranks"] == 2


@pytest.mark.slurm
def test_under_srun_a_report_is_printed_once_or_by_each_shell(slurm):
    report = "pytemper report done.h5 --json"
    assert slurm("srun", "-n2", *report.split()).count('"best_energy"') == 1
    assert slurm("srun", "-n2", "bash", "-c", report).count('"best_energy"') == 2


@pytest.mark.slurm
def test_copies_that_srun_did_not_connect_are_refused(slurm):
    words = "srun", "-n2", "--mpi=none", "--kill-on-bad-exit"
    endless = "pytemper solve edges.ising --sweeps 1e12 -o out.h5"
    direct = call(*words, *endless.split(), env=slurm.environment)
    assert "MPI sees 1" in direct.stderr
    wrapped = call(*words, "bash", "-c", endless, env=slurm.environment)
    assert wrapped.stderr.count("several tasks that MPI has not joined") == 1
    assert direct.returncode != 0 != wrapped.returncode
