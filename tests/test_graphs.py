"""Graphs: every method against enumeration, `solve` against brute force, files and dimod."""

import csv
import itertools
import json
import unittest

import dimod
import dimod.testing
import exact
import numpy as np
import pytest
from harness import assert_agrees

import pytemper as pt
from pytemper.cli import main
from pytemper.ocean import TemperingSampler
from pytemper.spins import sparse_graph


def random_graph(seed, nodes, density=0.4, field=True):
    rng = np.random.default_rng(seed)
    i, j = np.triu_indices(nodes, 1)
    kept = rng.random(len(i)) < density
    couplings = rng.normal(size=kept.sum()) if seed % 2 else rng.choice([-1.0, 1.0], kept.sum())
    return pt.Graph(i[kept], j[kept], couplings, field * rng.normal(size=nodes))


def all_spins(nodes):
    return 1.0 - 2 * (np.arange(2**nodes)[:, None] >> np.arange(nodes) & 1)


def energies(graph, spins):
    return -(spins[:, graph.i] * spins[:, graph.j]) @ graph.couplings - spins @ graph.field


def as_graph(lattice):
    couplings, field = lattice.coefficients()
    sites = np.arange(lattice.sites).reshape(lattice.shape)
    ahead = np.stack([np.roll(sites, -1, axis) for axis in range(lattice.ndim)], -1)
    return pt.Graph(
        sites.ravel().repeat(lattice.ndim), ahead.ravel(), couplings.ravel(), field.ravel()
    )


@pytest.fixture(params=["summed", "cached"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr(sparse_graph, "FEWEST_ORDERED", 0)
    if request.param == "cached":
        monkeypatch.setattr(sparse_graph, "CACHED_DEGREE", 0)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(
    "lattice",
    [
        pt.Lattice((3, 4), "gaussian", random_field=0.5),
        pt.Lattice((11,), seed=1),
        pt.Lattice((3, 4), "gaussian", 1e9 * np.eye(3, 4)),
    ],
    ids=["field", "ring", "pinned"],
)
@pytest.mark.parametrize(
    "method",
    [
        pt.Metropolis(1.5),
        pt.SimulatedTempering(0.5, 100),
        pt.AcceleratedTempering(0.5, 5),
        pt.ParallelTempering(0.5, 5, replicas=5, levels=9, swap_every=2),
        pt.CoolWalking(0.7, 3, levels=4, jump_probability=0.5),
    ],
    ids=lambda method: method.kind,
)
def test_every_sampler_agrees_with_enumeration(lattice, method):
    result = pt.run(as_graph(lattice), method, sweeps=40_000, seed=1)
    expected = exact.Enumeration(lattice).observables(result.temperatures, "q2" in result.estimates)
    assert_agrees(
        result, {name: values for name, values in expected.items() if name in result.estimates}
    )
    assert ("link_overlap" in result.estimates) == (
        method.kind in ("metropolis", "parallel-tempering")
    )


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.kernels
def test_searches_match_brute_force(seed):
    graph = random_graph(seed, 1 + seed * 3 // 4, (0.15, 0.5, 1)[seed % 3], field=seed % 4 > 1)
    lowest = energies(graph, all_spins(graph.sites)).min()
    for result in (pt.solve(graph, seed=seed), pt.run(graph, pt.Annealing(), 1000, seed)):
        assert result.best_energy == graph.energy(result.best_state) == pytest.approx(lowest)


def test_solve_finds_a_planted_state_on_a_large_sparse_graph():
    rng = np.random.default_rng(1)
    i, j = rng.integers(3000, size=(2, 5000))
    i, j, planted = i[i != j], j[i != j], rng.choice([-1, 1], 3000)
    graph = pt.Graph(i, j, planted[i] * planted[j] * rng.exponential(size=len(i)), np.zeros(3000))
    result = pt.solve(graph, target=graph.energy(planted), seed=1)
    assert result.best_energy == pytest.approx(graph.energy(planted))
    assert result.sweeps < graph.traits.search_sweeps


def test_scaling_and_restating_as_a_qubo_change_nothing(tmp_path):
    graph = as_graph(pt.Lattice((7, 7, 7), "gaussian"))
    plain = pt.solve(graph, sweeps=3000, seed=1)
    scaled = pt.solve(pt.Graph(graph.i, graph.j, 1000 * graph.couplings), sweeps=3000, seed=1)
    bqm = dimod.BQM.from_numpy_vectors(graph.field, (graph.i, graph.j, -graph.couplings), 0, "SPIN")
    lines = [f"{u} {v} {float(q)!r}" for (u, v), q in bqm.to_qubo()[0].items()]
    (tmp_path / "q.coo").write_text("\n".join(["# vartype=BINARY", *lines]))
    restated = pt.solve(pt.read(tmp_path / "q.coo"), sweeps=3000, seed=1)
    for other in (scaled, restated):
        assert graph.energy(other.best_state) == pytest.approx(plain.best_energy, rel=2e-3)


def one_hot(seed, groups, choices, penalty, coupled):
    """A QUBO that picks one variable of each group, and its least cost."""
    rng, size = np.random.default_rng(seed), groups * choices
    costs, links = rng.random(size), np.triu(rng.random((size, size))) * coupled
    group = np.arange(size) // choices
    links *= group[:, None] != group
    matrix = np.diag(costs - penalty) + links + 2 * penalty * np.triu(group[:, None] == group, 1)
    if not coupled:
        return matrix, costs.reshape(groups, -1).min(1).sum()
    picks = np.array(list(itertools.product(range(choices), repeat=groups))) + choices * np.arange(
        groups
    )
    return matrix, (
        costs[picks].sum(1) + links[picks[:, :, None], picks[:, None]].sum((1, 2))
    ).min()


@pytest.mark.parametrize("penalty", [10, 1e4, 1e9])
@pytest.mark.parametrize(
    ("groups", "choices", "coupled"), [(8, 4, True), (60, 8, False), (1, 40, False), (16, 2, True)]
)
def test_penalties_a_billion_times_the_costs(penalty, groups, choices, coupled, tmp_path):
    matrix, least = one_hot(groups, groups, choices, penalty, coupled)
    lines = [f"{u} {v} {float(matrix[u, v])!r}" for u, v in np.argwhere(matrix)]
    (tmp_path / "q.coo").write_text("\n".join(["# vartype=BINARY", *lines]))
    model = pt.read(tmp_path / "q.coo")
    objective = model.objective(pt.solve(model, sweeps=3000, seed=1).best_state)
    assert objective + groups * penalty == pytest.approx(least, abs=1e-4)


FILES = {
    "maxcut": (
        "4 4\n1 2 3\n2 3 1\n1 3 2\n3 4 -1",
        lambda x: sum(
            w * (x[a] != x[b]) for a, b, w in [(1, 2, 3), (2, 3, 1), (1, 3, 2), (3, 4, -1)]
        ),
        5,
    ),
    "ising": ("7 9 2\n9 20 -1\n7 7 0.5", lambda x: 2 * x[7] * x[9] - x[9] * x[20] + x[7] / 2, -3.5),
    "biqmac": ("2 3\n1 1 1\n1 2 -2\n2 2 1", lambda x: x[1] - 4 * x[1] * x[2] + x[2], -2),
    "qubo": (
        "p qubo 0 2 2 1\n0 0 -1\n1 1 -2\n0 1 4",
        lambda x: -x[0] - 2 * x[1] + 4 * x[0] * x[1],
        -2,
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_the_solve_command_answers_in_the_convention_of_the_file(form, tmp_path, capsys):
    text, objective, best = FILES[form]
    (tmp_path / "f.txt").write_text(text)
    words = ["solve", str(tmp_path / "f.txt"), "--format", form, "--json"]
    for options in ([], ["--time-limit", "60", "--target", str(best)]):
        assert main([*words, *options]) == 0
        answer = json.loads(capsys.readouterr().out)
        assert (
            answer["objective"]
            == best
            == objective({int(k): v for k, v in answer["solution"].items()})
        )
    assert answer["sweeps"] < 1000


@pytest.mark.parametrize("form", FILES)
def test_an_output_answers_without_the_instance_file(form, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, objective, best = FILES[form]
    (tmp_path / "f.txt").write_text(text)
    job = f'task = "solve"\nsweeps = 500\nmodel = {{file = "f.txt", format = "{form}"}}'
    (tmp_path / "job.toml").write_text(job)
    for seed in (1, 2):
        assert main(["run", "job.toml", f"--set=seed={seed}", f"-o{seed}.h5"]) == 0
        assert f"Objective {best};" in capsys.readouterr().out
    (tmp_path / "f.txt").unlink()
    for files in (["1.h5"], ["1.h5", "2.h5"]):
        assert pt.load(files).objective == pt.load(files).summary()["objective"] == best
        assert main(["report", *files, "--csv", "solution"]) == 0
        rows = csv.DictReader(capsys.readouterr().out.splitlines())
        assert objective({int(row["label"]): int(row["value"]) for row in rows}) == best


def test_the_same_graph_under_other_labels_is_another_job(tmp_path):
    for name, text in {"a": "1 2 1\n2 3 -1", "b": "1 2 1\n2 4 -1"}.items():
        (tmp_path / name).write_text(text)
    a, b = (pt.read(tmp_path / name, "ising") for name in "ab")
    bare = pt.Graph(a.i, a.j, a.couplings, a.field)
    for index, (first, second) in enumerate([(a, b), (a, bare), (bare, a)]):
        pt.solve(first, 100, seed=1, output=tmp_path / f"{index}.h5")
        with pytest.raises(ValueError, match=r"a different job \(its model\."):
            pt.solve(second, 100, seed=1, output=tmp_path / f"{index}.h5")


def test_maximising_job_files_reports_and_plots(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.qubo").write_text(FILES["qubo"][0])
    assert main(["solve", "f.qubo", "--maximize", "-o", "f.h5"]) == 0
    assert capsys.readouterr().out.startswith("0 1\n1 1\n# objective 1;")
    (tmp_path / "job.toml").write_text('sweeps = 2000\nmodel.file = "f.qubo"')
    for words in (["run", "job.toml"], ["report", "f.h5"], ["plot", "f.h5"], ["plot", "job.h5"]):
        assert main(words) == 0
    assert "graph of 2 nodes and 1 edges; parallel tempering" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [1, 2], [1.0]), "equally long"),
        (([0], [0], [1.0]), "joins a node to itself"),
        (([0], [-1], [1.0]), "j must hold nodes from 0"),
        (([0], [10**12], [1.0]), "j must hold nodes from 0"),
        (([0.5], [1], [1.0]), "whole numbers"),
        (([0], [1], [np.nan]), "must be finite"),
        (([0], [3], [1.0], [0, 0]), "each of 4 or more nodes"),
        (([], [], []), "each of 1 or more nodes"),
    ],
)
def test_bad_graphs(arguments, message):
    with pytest.raises(ValueError, match=message):
        pt.Graph(*arguments)


@dimod.testing.load_sampler_bqm_tests(TemperingSampler)
class TestWithDimodsOwnCases(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(TemperingSampler())


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("options", [{}, {"time_limit": 0.05}, {"beta_range": (0.1, 50)}], ids=str)
def test_the_sampler_finds_the_optimum_under_any_labels(vartype, options):
    rng = np.random.default_rng(1)
    bqm = dimod.BQM(rng.normal(size=12), np.triu(rng.normal(size=(12, 12)), 1), 3.5, vartype)
    bqm.relabel_variables({k: ("a", k) for k in range(0, 12, 2)})
    found = TemperingSampler().sample(bqm, num_reads=70, seed=1, **options)
    dimod.testing.assert_sampleset_energies(found, bqm)
    assert len(found) == 70
    assert found.first.energy == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)


def test_the_sampler_keeps_to_its_seed_its_states_and_its_betas():
    bqm, sample = (
        dimod.BQM({"a": 0.3, "b": -0.2}, {"ab": 0.5}, 0, "SPIN"),
        TemperingSampler().sample,
    )
    options = {"beta_range": (1, 1), "num_sweeps": 30, "num_reads": 4000, "seed": 2}
    found = sample(bqm, **options)
    assert found == sample(bqm, **options)
    levels = dimod.ExactSolver().sample(bqm).record.energy
    mean = np.average(levels, weights=np.exp(-levels))
    assert abs(found.record.energy.mean() - mean) < 4 * found.record.energy.std() / np.sqrt(4000)
    states = ([[1, 1], [-1, 1], [1, -1]], ["b", "a"])
    kept = sample(bqm, num_sweeps=0, initial_states=states)
    assert kept.record.sample[:, [kept.variables.index(v) for v in "ba"]].tolist() == states[0]


def test_the_default_run_of_a_tiny_graph_is_long_enough_to_meet_rare_states():
    """Its strong bond breaks in about one state of 30, even at the hottest level."""
    graph = pt.Graph([0, 1, 2, 3], [1, 2, 3, 0], [100, 1, 1, 1])
    levels = energies(graph, all_spins(4))
    for seed in range(8):
        result = pt.run(graph, seed=seed)
        hottest = np.average(levels, weights=np.exp(-levels / result.temperatures[-1])) / 4
        assert abs(result.mean("energy")[-1] - hottest) < 4.5 * result.error("energy")[-1]
