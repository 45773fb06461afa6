"""Entries that stand for nothing affect nothing, and no coefficient that matters is lost."""

import dimod
import exact
import numpy as np
import pytest
from harness import assert_agrees
from test_graphs import all_spins, as_graph, energies, random_graph

import pytemper as pt
from pytemper.ocean import TemperingSampler

RNG = np.random.default_rng(1)
NORMAL = RNG.normal(size=(3, 4, 2))
TOO_WIDE = "differ too much in size"
either_form = pytest.mark.parametrize("form", [lambda x: x, as_graph], ids=["lattice", "graph"])


def with_filler(couplings, filler):
    filled = np.ma.array(couplings, copy=True) if filler is np.ma.masked else couplings.copy()
    filled[-1, :, 0] = filler
    return pt.Lattice(couplings.shape[:2], filled, periodic=[False, True])


@pytest.mark.parametrize("filler", [1, 999, 1e20, 1e300, np.nan, -np.inf, np.ma.masked], ids=str)
@pytest.mark.parametrize("couplings", [NORMAL, np.sign(NORMAL), np.ones((3, 4, 2))])
def test_filler_on_an_open_axis_affects_nothing(couplings, filler):
    plain, filled = with_filler(couplings, 0), with_filler(couplings, filler)
    assert (filled.scales, filled.traits) == (plain.scales, plain.traits)
    assert filled.disordered == (couplings.min() < 1)
    assert filled.hamiltonian.fixed_point.limbs == (couplings is NORMAL)
    a, b = (pt.run(lattice, sweeps=500, seed=1) for lattice in (plain, filled))
    assert np.array_equal(a.trace["energy"], b.trace["energy"])
    assert b.best_energy == pytest.approx(exact.Enumeration(plain).energies.min())


def test_filler_is_kept_as_given_and_real_bonds_are_still_checked():
    assert (with_filler(NORMAL, 999).couplings[-1, :, 0] == 999).all()
    for bad in (np.nan, np.ma.masked):
        couplings = np.ma.array(NORMAL, copy=True)
        couplings[-1, 2, 1] = bad
        for given in (couplings, list(couplings)):
            with pytest.raises(ValueError, match=r"couplings\[2, 2, 1\]"):
                pt.Lattice((3, 4), given, periodic=[False, True])


def test_zero_edges_and_isolated_nodes_change_no_default():
    i = np.arange(40)
    costs = np.random.default_rng(1).random(80)
    pairs = pt.Graph(2 * i, 2 * i + 1, -1e4, costs)
    padded = pt.Graph([*2 * i, *i], [*2 * i + 1, *i + 2], [-1e4] * 40 + [0] * 40, costs)
    isolated = pt.Graph(pairs.i, pairs.j, pairs.couplings, [*costs, *np.zeros(300)])
    assert (padded.scales, padded.traits) == (pairs.scales, pairs.traits)
    assert isolated.constrained
    assert pairs.constrained
    assert isolated.scales.hot == pytest.approx(pairs.scales.hot)


def outweighed(where, size):
    couplings, field = NORMAL.copy(), np.zeros((3, 4))
    (couplings if where == "bond" else field).flat[5] = size
    return pt.Lattice((3, 4), couplings, field)


@either_form
@pytest.mark.parametrize("where", ["field", "bond"])
@pytest.mark.parametrize("size", [1e9, 1e10, 1e11, 1e12, 1e13, 1e15, 1e18, 1e50])
def test_one_huge_coefficient_is_right_or_refused(form, where, size):
    model = form(outweighed(where, size))
    if size > 1e11:
        with pytest.raises(ValueError, match=TOO_WIDE):
            pt.solve(model, 100, seed=1)
        return
    modest = outweighed(where, 100)
    best = pt.solve(model, 3000, seed=1).best_state.reshape(3, 4)
    assert modest.energy(best) == pytest.approx(exact.Enumeration(modest).energies.min())


def test_fields_alone_may_not_be_lost_either():
    field = np.append(RNG.normal(size=11), 1e18)
    chain = np.arange(11), np.arange(1, 12)
    for model in (
        pt.Lattice((12,), np.zeros((12, 1)), field),
        pt.Graph([], [], [], field),
        pt.Graph(*chain, 1e18, field.clip(-2, 2)),
    ):
        with pytest.raises(ValueError, match=TOO_WIDE):
            pt.solve(model, 100, seed=1)


@either_form
def test_a_rare_weak_bond_counts_at_its_own_temperature(form):
    """One bond of 1 joins two rigid halves."""
    couplings = np.full((300, 1), 1e9)
    couplings[0] = 1
    state = np.ones(300)
    state[0] = -1
    model = form(pt.Lattice((300,), couplings, periodic=False))
    result = pt.run(model, pt.Metropolis(1), 20_000, 1, initial_state=state)
    assert abs(result.mean("energy")[0] * 300 + 298e9 + np.tanh(1)) < 0.05
    lost = form(pt.Lattice((300,), np.where(couplings > 1, 1e18, 1), periodic=False))
    with pytest.raises(ValueError, match=f"{TOO_WIDE} at T = 1"):
        pt.run(lost, pt.Metropolis(1), 10, 1)


def test_small_fields_count_beside_large_couplings():
    graph = pt.Graph(np.arange(5), np.arange(1, 6), 1e9, [0.5, -0.2, 0.1, 0.3, -0.4, -0.1])
    start = -np.ones((2, 6)) * [[1], [-1]]
    result = pt.run(graph, pt.Metropolis(1), 10, 1, chains=2, initial_state=start)
    assert result.trace["energy"][-1] + 5e9 == pytest.approx(0.2, abs=1e-5)


@either_form
@pytest.mark.parametrize("tiny", [1e-9, 1e-15, 1e-30, 1e-300])
def test_negligible_coefficients_are_no_reason_to_refuse(form, tiny):
    couplings = NORMAL.copy()
    couplings.flat[[1, 7, 12, 20]] = tiny
    lattice = pt.Lattice((3, 4), couplings, tiny)
    result = pt.run(form(lattice), pt.Metropolis(1.5), 20_000, 1)
    assert_agrees(
        result, {"energy": exact.Enumeration(lattice).observables([1.5], False)["energy"]}
    )
    lowest = exact.Enumeration(lattice).energies.min()
    assert pt.solve(form(lattice), 3000, seed=1).best_energy == pytest.approx(lowest)


def test_couplings_may_decay_to_nothing():
    i, j = np.triu_indices(100, 1)
    graph = pt.Graph(i, j, np.exp(i - j))
    assert pt.solve(graph, 1000, seed=1).best_energy == pytest.approx(-graph.couplings.sum())


@pytest.mark.parametrize("options", [{}, {"beta_range": (0.1, 30)}], ids=str)
def test_the_ocean_sampler_takes_any_field_as_a_pin(options):
    graph = random_graph(1, 10)
    pinned = all_spins(10)[::2]
    field = np.append(1e18, graph.field[1:])
    bqm = dimod.BQM.from_numpy_vectors(-field, (graph.i, graph.j, -graph.couplings), 0, "SPIN")
    found = TemperingSampler().sample(bqm, num_reads=16, seed=1, **options)
    states = found.record.sample[:, [found.variables.index(node) for node in range(10)]]
    assert (states[:, 0] == 1).all()
    assert energies(graph, states).min() == pytest.approx(energies(graph, pinned).min())
