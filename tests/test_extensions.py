"""A new model, move and method, on public interfaces alone. cases.py resumes them on ranks."""

import dataclasses
import inspect
import json
import re
import shutil
from pathlib import Path

import exact
import extensions
import numpy as np
import pytest
from extensions import FlipAll, PottsChain, RandomSwaps, Recolour
from harness import TESTS, assert_agrees, fingerprint, launch

import pytemper as pt
from pytemper import extend
from pytemper.cli import main

LADDER = (0.6, 1.0, 2.0)


def potts(sites, colours, temperatures):
    """By the transfer matrix."""
    like, rows = np.eye(colours), []
    for t in temperatures:
        transfer, power = np.exp(like / t), np.linalg.matrix_power
        z = np.trace(power(transfer, sites))
        first, second = (
            np.diag(power(transfer, k)) @ np.diag(power(transfer, sites - k)) for k in (1, 2)
        )
        rows.append((-sites * first / z, second / z))
    return dict(zip(("energy", "second_neighbours"), np.transpose(rows), strict=True))


@pytest.mark.parametrize(
    "method",
    [
        pt.Metropolis(1.0),
        pt.ParallelTempering(),
        pt.SimulatedTempering(temperatures=LADDER),
        pt.CoolWalking(temperatures=LADDER),
        RandomSwaps(LADDER),
    ],
    ids=lambda method: method.kind,
)
def test_the_new_model_is_exact_under_old_and_new_methods(method):
    result = pt.run(PottsChain(6), method, sweeps=2500, seed=1)
    assert_agrees(result, potts(6, 3, result.temperatures), precision=0.08)


def test_the_check_catches_a_new_move_that_is_biased(monkeypatch):
    honest = Recolour.update
    monkeypatch.setattr(Recolour, "update", lambda *a: honest(*a[:3], 1.2 * a[3], a[4]))
    with pytest.raises(AssertionError, match="energy"):
        assert_agrees(pt.run(PottsChain(6), pt.Metropolis(1.0), 2500, 1), potts(6, 3, [1.0]), 1)


def test_the_new_model_is_solved():
    result = pt.solve(PottsChain(12), sweeps=300, seed=1)
    assert result.best_energy == -12
    assert len(set(result.best_state)) == 1


def test_the_new_method_is_exact_on_a_lattice():
    lattice = pt.Lattice((3, 4), "gaussian")
    result = pt.run(lattice, RandomSwaps(LADDER, every=10), sweeps=50_000, seed=1)
    assert_agrees(result, exact.Enumeration(lattice).observables(LADDER), precision=0.05)


def test_the_new_move_frees_a_magnet_that_single_flips_leave_against_its_field():
    lattice, start = pt.Lattice((4, 4), "ferro", field=0.02), -np.ones((4, 4))
    states = exact.Enumeration(lattice)
    expected = {"signed_magnetization": states.weights(0.7) @ states.spins.mean(1)}
    job = {"model": lattice, "method": pt.Metropolis(0.7), "sweeps": 3000, "seed": 1}
    assert_agrees(pt.run(**job, initial_state=start, moves=[FlipAll()]), expected, 0.05)
    assert pt.run(**job, initial_state=start).mean("signed_magnetization") < -0.99


JOBS = """seed = 1
sweeps = 400
[runs.potts]
model = {kind = "mine.py:PottsChain", sites = 5}
method = {kind = "mine.py:RandomSwaps", temperatures = [0.6, 1, 2]}
[runs.spins]
model = {kind = "lattice", shape = [4, 4], field = 0.1}
method = {kind = "mine.py:RandomSwaps", temperatures = [1, 2]}
moves = [{kind = "mine.py:FlipAll", chance = 0.25}]
"""


def test_they_run_from_a_job_file_and_are_reported_and_drawn_without_their_code(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(extensions.__file__, "mine.py")
    Path("job.toml").write_text(JOBS)
    assert launch("-m", "pytemper", "run", "job.toml", ranks=2).returncode == 0
    Path("mine.py").unlink()
    text = launch("-m", "pytemper", "report", "job.h5").stdout
    assert "potts-chain, 4 chains; random swaps" in text
    assert "<second_neighbours>" in text
    assert launch("-m", "pytemper", "plot", "job.h5", "-o", "job.svg").returncode == 0
    assert "second_neighbours" in Path("job.svg").read_text()
    same = pt.run(PottsChain(5), RandomSwaps((0.6, 1, 2)), 400, 1)
    assert fingerprint(pt.load("job.h5", "potts")) == fingerprint(same)


def test_another_move_is_another_job(tmp_path):
    job = pt.Lattice((4, 4)), pt.Metropolis(), 10, 1, tmp_path / "run.h5"
    pt.run(*job, moves=[FlipAll()])
    for moves in ([], [FlipAll(0.1)]):
        with pytest.raises(ValueError, match=r"different job \(its moves"):
            pt.run(*job, moves=moves)


@pytest.mark.parametrize(("factor", "cause"), [(2, "observables differ"), (1j, "a real number")])
def test_a_changed_observable_is_refused(factor, cause, tmp_path, monkeypatch):
    pt.run(PottsChain(5), pt.Metropolis(1.0), 50, 1, tmp_path / "run.h5")
    (old,) = PottsChain(5).observables().items()
    monkeypatch.setattr(PottsChain, "observables", lambda _: {old[0]: lambda s: factor * old[1](s)})
    with pytest.raises(ValueError, match=cause):
        pt.run(PottsChain(5), pt.Metropolis(1.0), 99, 1, tmp_path / "run.h5")


def test_runs_of_the_new_model_pool(tmp_path, capsys):
    paths = [str(tmp_path / f"{seed}.h5") for seed in range(2)]
    for seed, path in enumerate(paths):
        pt.run(PottsChain(5), pt.Metropolis(1.0), 200, seed, path)
    assert main(["report", *paths, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["job"]["chains"] == 8


@dataclasses.dataclass(frozen=True)
class Spoil(extend.PlainMove):
    kind = "spoil"

    def update(self, model, state, beta, rng):
        state.flat[0] = state.flat[1] * 2


@dataclasses.dataclass(frozen=True)
class OneWay(PottsChain):
    capabilities = frozenset({extend.Capability.STASH})

    def move(self):
        return FlipAll()


@dataclasses.dataclass(frozen=True)
class Irreversible(OneWay):
    capabilities = PottsChain.capabilities


REFUSED = {
    "cannot swap states between temperatures, which random-swaps": lambda: pt.run(
        OneWay(4), RandomSwaps(LADDER)
    ),
    "cannot be quenched, which annealing": lambda: pt.run(OneWay(4), pt.Annealing()),
    "cannot be searched with one walker": lambda: pt.solve(OneWay(4)),
    "cannot be searched with a population": lambda: pt.run(pt.Lattice((4, 4)), pt.Evolution()),
    "needs a model whose move is reversible": lambda: pt.run(
        Irreversible(4), pt.CoolWalking(temperatures=LADDER)
    ),
    "flip-all takes one sample": lambda: pt.run(pt.Lattice((4, 4), samples=2), moves=[FlipAll()]),
    "evolution takes no extra moves": lambda: pt.run(
        pt.Graph([0], [1], 1), pt.Evolution(), moves=[FlipAll()]
    ),
    "positive and ascending": lambda: pt.run(PottsChain(4), RandomSwaps((3, 2, 1))),
    "Bare must be a frozen dataclass": lambda: pt.run(
        PottsChain(4), moves=[type("Bare", (extend.PlainMove,), {"update": print})()]
    ),
    "each of moves must be a move": lambda: pt.run(pt.Lattice((4, 4)), moves=[FlipAll]),
    "the move flip-all raised AttributeError": lambda: pt.run(
        pt.Tour(np.eye(3)), moves=[FlipAll()]
    ),
    r"\+1 and -1": lambda: pt.run(pt.Lattice((4, 4)), sweeps=9, moves=[Spoil()]),
    "needs a kind of its own": lambda: type("Mine", (PottsChain,), {"kind": "lattice"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_lacking_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()


def test_walkers_without_a_swap_refuse_one():
    with pytest.raises(ValueError, match="cannot swap states"):
        extend.Walkers(0, 1, 2).swap([[[True], [False]]])


def test_the_examples_are_short_public_and_in_the_manual():
    source, page = (
        inspect.getsource(extensions),
        (TESTS.parent / "docs/architecture.md").read_text(),
    )
    assert re.findall(r"(?:from|import) (pytemper\S*)", source) == ["pytemper.extend"]
    head, *sections = re.split(r"\n# A \w+\n", source)
    assert (head + sections[0]).count("\n") < 60
    assert all(section.strip() in page for section in sections)
