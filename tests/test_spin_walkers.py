"""The walkers of each spin engine: plain states, checked restores, refusals and memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from test_graphs import random_graph

import pytemper as pt
from pytemper.core.walkers import Request
from pytemper.kernels import core
from pytemper.parallel.world import World
from pytemper.spins.packing import decode
from pytemper.storage.tree import assembled

LADDER, SEARCH = Request(1, 3, 5, paired=True), Request(1, 1, searching=True)
ENGINES = {
    "torus": (pt.Lattice((5, 131, 3), "gaussian", periodic=[True, False, True]), LADDER),
    "chain": (pt.Lattice((77,)), LADDER),
    "lanes": (pt.Lattice((3, 4), field=0.5), LADDER),
    "ensemble": (pt.Lattice((4, 3), "gaussian", samples=43), Request(1, 2, 2, paired=True)),
    "graph": (random_graph(1, 70, 0.1), replace(LADDER, rungs=7)),
    "dense graph": (random_graph(1, 70, 0.9), LADDER),
    "merging": (pt.Lattice((9, 70), "gaussian"), SEARCH),
    "evolving": (random_graph(1, 70, 0.1), replace(SEARCH, replicas=32)),
}
engines = pytest.mark.parametrize("name", ENGINES)


def parts_of(name, **changes):
    model, request = ENGINES[name]
    return model.landscape(None).parts(replace(request, **changes), World())


def stirred(name):
    """Parts that have swept and swapped."""
    parts = parts_of(name)
    walkers = parts.walkers
    for sweep in range(walkers.rungs + 1):
        parts.move.run(core.Temperatures(walkers.replicas, walkers.rungs), sweep, sweep + 1)
        walkers.swap((np.arange(walkers.rungs) == sweep)[:, None] & (sweep < walkers.rungs - 1))
        walkers.energies()
    return parts


def saved(part):
    return assembled(part.save(), World())


@engines
@pytest.mark.kernels
def test_plain_states_go_in_and_come_out(name):
    model, walkers = ENGINES[name][0], stirred(name).walkers
    shape = (walkers.replicas, walkers.rungs, model.samples, *model.shape)
    states = np.random.default_rng(1).choice([-1, 1], shape)
    walkers.set_states(states)
    assert np.array_equal(walkers.states(), states)
    tree = saved(walkers)
    assert np.array_equal(decode(tree["states"], tree, model.shape).swapaxes(0, 1), states)
    expected = [model.energy(state) for state in states[:, :, 0].reshape(-1, *model.shape)]
    np.testing.assert_allclose(walkers.energies()[..., 0].ravel(), expected, atol=1e-4)
    for bad in (states[1:], 0 * states, states * np.nan):
        with pytest.raises(ValueError, match="states must"):
            walkers.set_states(bad)
    assert np.array_equal(walkers.states(), states)


@engines
def test_a_restore_recomputes_the_best_energy(name):
    """The stored one may come from a build with another unit."""
    tree = saved(stirred(name).walkers)
    key = "rounded_best_energy" if "rounded_best_energy" in tree else "group_best_energies"
    walkers = parts_of(name, seed=2).walkers
    walkers.restore(tree | {key: tree[key] - 100})
    np.testing.assert_equal(saved(walkers), tree)


def damaged(name, value):
    value = np.asarray(value)
    if value.ndim == 0:
        return [-1, 10**6, 0.5]
    faults = [value[..., None], np.concatenate([value, value], -1), value * np.nan]
    return faults + ([value + 1, value - 1, 0 * value - 1] if name == "walker_at" else [])


@engines
@pytest.mark.parametrize("role", ["walkers", "search"])
@pytest.mark.kernels
def test_damaged_checkpoints_are_refused(name, role):
    part = getattr(stirred(name), role)
    tree = saved(part)
    for key in (key for key in tree if key != "best_energy" and np.size(tree[key])):
        others = {other: value for other, value in tree.items() if other != key}
        for doctored in [others, *(tree | {key: bad} for bad in damaged(key, tree[key]))]:
            with pytest.raises(ValueError, match=f"damaged: its stored {key}"):
                part.restore(doctored)


def test_what_an_engine_lacks_is_refused():
    slots = core.Temperatures(3, 5)
    with pytest.raises(ValueError, match="cannot make cluster moves"):
        parts_of("graph", rungs=5, cluster_moves=True).cluster_move.run(slots, 0, 1)
    with pytest.raises(ValueError, match="cannot keep states"):
        parts_of("ensemble", searching=True).search.keep(0)
    with pytest.raises(ValueError, match="one temperature for each"):
        parts_of("graph").move.run(slots, 0, 1)
    assert not parts_of("ensemble", stashing=True).move.reversible


def test_planning_a_graph_does_not_build_it():
    graph = random_graph(1, 30)
    graph.landscape(None)
    assert graph.traits.lanes == 16
    assert graph.useful_ranks(replace(SEARCH, replicas=32), 5) == 2
    assert graph.memory(SEARCH, 1) > 0
    assert "sparse" not in vars(graph)


def ring(nodes, reach):
    i = np.arange(nodes).repeat(reach)
    j = (i + np.tile(np.arange(reach), nodes) ** 2 + 1) % nodes
    rng = np.random.default_rng(1)
    return pt.Graph(i, j, rng.normal(size=len(i)), rng.normal(size=nodes))


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: ring(30_000, 1), replace(SEARCH, replicas=16)),
        (lambda: ring(10_000, 6), replace(SEARCH, replicas=48)),
        (lambda: ring(30_000, 3), LADDER),
        (lambda: pt.Lattice((900, 900)), SEARCH),
        (lambda: pt.Lattice((70, 70, 70), "gaussian"), LADDER),
        (lambda: pt.Lattice((8, 8, 8), "gaussian", samples=600), LADDER),
    ],
)
def test_the_memory_estimate_covers_the_peak(make, wanted):
    tracemalloc.start()
    try:
        model = make()
        parts = model.landscape(None).parts(wanted, World())
        parts.search.quench(0)
        if wanted.searching and isinstance(model, pt.Graph):
            parts.search.select(0, 4096, replace=True)
            parts.search.cross(2, 2, 0.1)
        for part in (parts.walkers, parts.search):
            part.restore(saved(part))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < model.memory(wanted, 1) < 4 * peak
