"""The kernels against published vectors, NumPy twins and one another."""

import platform

import exact
import numpy as np
import pytest
from harness import TESTS, launch
from scipy import stats
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import pytemper as pt
from pytemper.core.search import BEST
from pytemper.core.walkers import Request
from pytemper.kernels import numerics, processor
from pytemper.parallel.world import World


def philox(counter, key, rounds=7):
    a, b, c, d = counter
    for i in range(rounds):
        k0, k1 = (key[0] + i * 0x9E3779B9) % 2**32, (key[1] + i * 0xBB67AE85) % 2**32
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
    return [a, b, c, d]


@pytest.mark.kernels
def test_philox_matches_random123_and_its_twin():
    assert philox([0] * 4, [0] * 2, rounds=10) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    places = np.arange(40, dtype=np.uint32) * 99991
    words = numerics.random_words(
        5 << 32 | 3, 9, np.uint64([7 << 32 | 2]), places, np.uint32([8]), 4
    )
    expected = [philox([int(place), 8, 2, 7 << 16 | 9], [3, 5]) for place in places]
    assert words.reshape(4, -1).T.tolist() == expected


def test_exp_and_log():
    x = np.random.default_rng(0).uniform(-100, 100, 1000)
    np.testing.assert_allclose(numerics.exps(x), np.exp(x), rtol=1e-12)
    np.testing.assert_allclose(numerics.logs(np.exp(x)), x, rtol=1e-14, atol=1e-15)


def test_generated_disorder_has_its_distribution():
    couplings, field = pt.Lattice(
        (500, 400), "gaussian", 0.5, mean=0.3, random_field=2
    ).coefficients()
    assert stats.kstest(couplings.ravel(), "norm", (0.3, 1)).pvalue > 1e-3
    assert stats.kstest(field.ravel(), "norm", (0.5, 2)).pvalue > 1e-3
    columns = np.column_stack([couplings.reshape(-1, 2), field.ravel()])
    assert np.abs(np.corrcoef(columns.T) - np.eye(3)).max() < 4 / np.sqrt(field.size)
    signs = pt.Lattice((500, 400), negative_share=0.2).coefficients()[0]
    assert stats.binomtest(int((signs == -1).sum()), signs.size, 0.2).pvalue > 1e-3
    assert (np.abs(signs) == 1).all()


def random_lattice(rng, samples=1):
    ndim = rng.integers(1, 5)
    shape = rng.integers(2, 6, ndim)
    shape[rng.integers(ndim)] = rng.choice([2, 3, 17, 63, 64, 65, 128, 131])
    kinds = ["ferro", "bimodal", "bimodal", "gaussian", rng.normal(size=(*shape, ndim))]
    fields = [0, 0, 0, 0.3, rng.normal(size=shape), 1e9 * (rng.random(shape) < 0.2)]
    periodic = rng.random(ndim) < 0.8
    return pt.Lattice(
        shape, kinds[rng.integers(5)], fields[rng.integers(6)], samples, periodic=periodic
    )


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.kernels
def test_energies_and_minima_on_any_lattice(seed):
    rng = np.random.default_rng(seed)
    lattice = random_lattice(rng, samples=1 if seed % 3 else rng.choice([2, 19, 70]))
    result = pt.run(lattice, pt.Annealing(), sweeps=20, seed=seed, chains=1 + seed % 2)
    for sample in {0, lattice.samples - 1}:
        couplings, field = lattice.coefficients(sample)
        best = result.best_state.reshape(-1, *lattice.shape)[sample]
        energy = np.ravel(result.best_energy)[sample]
        assert energy == pytest.approx(exact.energy(couplings, field, best), rel=1e-13, abs=1e-11)
        assert energy == pytest.approx(lattice.energy(best, sample), rel=1e-13, abs=1e-11)
        if lattice.sites > 60:  # on fewer, a lucky hot state can beat the quench
            assert exact.flip_costs(couplings, field, best).min() > -1e-6
    last = result.final_states.reshape(-1, *lattice.shape)[0]
    assert result.trace["energy"][-1] == pytest.approx(lattice.energy(last), rel=1e-12, abs=1e-3)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.kernels
def test_overlap_measurements_on_any_lattice(seed):
    rng = np.random.default_rng(seed)
    lattice = random_lattice(rng, samples=1 if seed % 2 else 17)
    result = pt.run(lattice, pt.Metropolis(1.5), sweeps=3, seed=seed, chains=2, measure_every=3)
    a, b = result.final_states.reshape(-1, 2, *lattice.shape)[-1].astype(int)
    found, q = result.measurements.by_sample(), a * b
    links = [
        np.moveaxis(q * np.roll(q, -1, axis), axis, 0)[: None if wraps else -1].ravel()
        for axis, wraps in enumerate(lattice.periodic)
    ]
    spectrum = np.abs(np.fft.fftn(q) / q.size) ** 2
    longest = [spectrum[tuple(k)] for k in np.eye(q.ndim, dtype=int) if k @ q.shape == max(q.shape)]
    expected = {"q2": q.mean() ** 2, "q4": q.mean() ** 4, "q2_wave": np.mean(longest)}
    expected["link_overlap"] = np.concatenate(links).mean()
    expected["magnetization"] = (abs(a.mean()) + abs(b.mean())) / 2
    assert {name: found[name][0, -1] for name in expected} == pytest.approx(expected, abs=1e-6)


def merged(lattice, state, other):
    couplings, field = lattice.coefficients()
    sites, unlike = np.arange(state.size).reshape(state.shape), (state != other).ravel()
    ahead = np.stack([np.roll(sites, -1, axis) for axis in range(state.ndim)], -1).ravel()
    here = sites.ravel().repeat(state.ndim)
    joined = unlike[here] & unlike[ahead] & (couplings.ravel() != 0)
    graph = coo_array((joined[joined], (here[joined], ahead[joined])), (state.size,) * 2)
    labels, flips = connected_components(graph)[1], np.ones(state.shape, int)
    for label in np.unique(labels[unlike]):
        cluster = np.where(labels == label, -1, 1).reshape(state.shape)
        if (
            exact.energy(couplings, field, state * cluster)
            <= exact.energy(couplings, field, state) + 1e-5
        ):
            flips *= cluster
    return state * flips


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.kernels
def test_a_merge_flips_the_clusters_that_cost_nothing(seed):
    rng = np.random.default_rng(seed)
    lattice = random_lattice(rng)
    state = rng.choice([-1, 1], lattice.shape)
    other = state * np.where(rng.random(lattice.shape) < 0.6 / lattice.ndim, -1, 1)
    request = Request(0, 1, searching=True, initial_state=state[None])
    parts = lattice.landscape(None).parts(request, World())
    parts.search.keep(BEST)
    parts.walkers.set_states(other[None, None, None])
    parts.search.merge(BEST)
    expected = merged(lattice, state, other)
    expected = expected if lattice.has_field else merged(lattice, expected, -other)
    assert np.array_equal(parts.walkers.states()[0, 0, 0], expected)


@pytest.mark.parametrize("size", [1.0, 0.9], ids=["bits", "real"])
@pytest.mark.parametrize("temperature", [0.9, 2.0, 30.0])
def test_each_flip_has_its_own_uniform_and_the_stated_odds(size, temperature):
    """The first colour's flips from the ground state are independent trials."""
    shape = (2048, 2048)
    couplings = np.ones((*shape, 2)) * [1.0, size]
    start = np.ones(shape)
    method = pt.Metropolis(temperature)
    result = pt.run(pt.Lattice(shape, couplings), method, sweeps=1, seed=1, initial_state=start)
    flipped = result.final_states[0, ::2, ::2] < 0
    odds = 15 / 16 * np.exp(-4 * (1 + size) / temperature)
    assert stats.binomtest(int(flipped.sum()), flipped.size, odds).pvalue > 1e-4
    for axis in (0, 1):
        pairs = np.moveaxis(flipped, axis, 0)
        both = pairs[::2] & pairs[1::2]
        assert stats.binomtest(int(both.sum()), both.size, odds**2).pvalue > 1e-4


def test_every_instruction_set_gives_the_same_bits():
    plain = "X86_V3 X86_V4 AVX512_ICL AVX512_SPR" if platform.machine() == "x86_64" else ""
    settings = [{"PYTEMPER_ISA": name} for name in processor.instruction_sets()]
    settings.append({"PYTEMPER_ISA": "baseline", "NPY_DISABLE_CPU_FEATURES": plain})
    outputs = [launch(TESTS / "cases.py", **variables) for variables in settings]
    assert outputs[0].returncode == 0, outputs[0].stderr
    assert all(done.stdout == outputs[0].stdout for done in outputs)


def test_an_unknown_instruction_set_is_refused(tmp_path):
    done = launch("-m", "pytemper", cwd=tmp_path, PYTEMPER_ISA="avx9")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert done.stderr.startswith("pytemper: PYTEMPER_ISA is 'avx9'")
