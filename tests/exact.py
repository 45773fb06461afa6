"""Exact answers, from slow and obvious code that shares nothing with the package."""

import itertools

import numpy as np
from scipy.special import logsumexp


def energy(couplings, field, states):
    """Of [..., *shape] spins."""
    axes = tuple(range(-couplings.shape[-1], 0))
    total = -(field * states).sum(axes)
    for axis in axes:
        total = total - (couplings[..., axis] * states * np.roll(states, -1, axis)).sum(axes)
    return total


def flip_costs(couplings, field, state):
    local = np.zeros(state.shape) + field
    for axis in range(state.ndim):
        local += couplings[..., axis] * np.roll(state, -1, axis)
        local += np.roll(couplings[..., axis] * state, 1, axis)
    return 2 * state * local


class Enumeration:
    """All states of one sample of a small lattice."""

    def __init__(self, lattice, sample=0):
        self.lattice, sites = lattice, lattice.sites
        bits = np.arange(2**sites)[:, None] >> np.arange(sites) & 1
        self.spins = 1.0 - 2 * bits
        self.energies = energy(
            *lattice.coefficients(sample), self.spins.reshape(-1, *lattice.shape)
        )

    def weights(self, temperature):
        odds = np.exp((self.energies.min() - self.energies) / temperature)
        return odds / odds.sum()

    def overlaps(self, temperature):
        """The probability of each pattern of unlike sites, by the Walsh-Hadamard transform."""

        def transform(values):
            for bit in range(self.lattice.sites):
                a, b = values.reshape(-1, 2, 2**bit).swapaxes(0, 1)
                values = np.stack([a + b, a - b], 1).ravel()
            return values

        return transform(transform(self.weights(temperature)) ** 2) / len(self.energies)

    def _pattern_observables(self):
        lattice, q = self.lattice, self.spins.mean(1)
        grid = self.spins.reshape(-1, *lattice.shape)
        present = np.ones((*lattice.shape, lattice.ndim))
        waves = []
        for axis, side in enumerate(lattice.shape):
            np.moveaxis(present[..., axis], axis, 0)[-1] = lattice.periodic[axis]
            if side == max(lattice.shape):
                phase = np.exp(2j * np.pi / side * np.indices(lattice.shape)[axis].ravel())
                waves.append(np.abs(self.spins @ phase / lattice.sites) ** 2)
        link = -energy(present, 0, grid) / present.sum()
        return {"q2": q**2, "q4": q**4, "link_overlap": link, "q2_wave": np.mean(waves, 0)}

    def observables(self, temperatures, paired=False):
        sites, rows = self.lattice.sites, []
        patterns = self._pattern_observables() if paired else {}
        for t in temperatures:
            p = self.weights(t)
            mean = p @ self.energies
            row = {
                "energy": mean / sites,
                "specific_heat": p @ (self.energies - mean) ** 2 / t**2 / sites,
                "magnetization": p @ np.abs(self.spins.mean(1)),
                "free_energy": -logsumexp(-self.energies / t) / sites,
            }
            unlike = self.overlaps(t) if paired else None
            rows.append(row | {name: unlike @ values for name, values in patterns.items()})
        found = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        found["free_energy"] -= found["free_energy"][-1]
        return found


def disorder_average(lattice, temperatures, paired=False):
    each = [
        Enumeration(lattice, s).observables(temperatures, paired) for s in range(lattice.samples)
    ]
    means = {name: np.mean([one[name] for one in each], 0) for name in each[0]}
    if paired:
        side, wave = max(lattice.shape), means.pop("q2_wave")
        means["u4"] = means["q4"] / means["q2"] ** 2
        excess = np.maximum(means["q2"] / wave - 1, 0)
        means["xi_over_l"] = np.sqrt(excess) / (2 * np.sin(np.pi / side) * side)
    return means


def ferromagnet_log_z(rows, columns, beta):
    """Of the ferromagnet on a finite torus (Kaufman, 1949)."""
    k = np.arange(2 * columns)
    gamma = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(np.pi * k / columns))
    gamma[0] = 2 * beta + np.log(np.tanh(beta))
    logs, signs = [], []
    for part, f in itertools.product((gamma[1::2], gamma[::2]), (np.cosh, np.sinh)):
        factors = 2 * f(rows * part / 2)
        logs.append(np.log(np.abs(factors)).sum())
        signs.append(np.prod(np.sign(factors)))
    return logsumexp(logs, b=signs) - np.log(2) + rows * columns / 2 * np.log(2 * np.sinh(2 * beta))


def ferromagnet(rows, columns, temperatures):
    step, betas = 1e-4, 1 / np.asarray(temperatures)
    low, mid, high = (
        np.array([ferromagnet_log_z(rows, columns, b + d) for b in betas]) / (rows * columns)
        for d in (-step, 0, step)
    )
    return {
        "energy": (low - high) / (2 * step),
        "specific_heat": betas**2 * (low + high - 2 * mid) / step**2,
        "free_energy": mid[-1] - mid,
    }
