"""A prior that is given as a distribution, or a fixed number, for each parameter."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.densities.coordinates import Coordinates
from pytemper.densities.distributions import FORMULAS, Distribution, frozen, in_words, joint_size

Term = Callable[[Floats], Floats]  # [point, coordinate] to the log density of each entry


def listed(prior: Any, names: Any) -> tuple[tuple[Any, ...], Any]:
    """The entries of the option, and the parameters' names: those given, or else its keys."""
    if not isinstance(prior, Mapping):
        return (prior,) if joint_size(prior) else tuple(checks.items("prior", prior)), names
    keys: list[Any] = []
    for key, entry in prior.items():
        own, size = key if isinstance(key, tuple) else (key,), joint_size(entry) or 1
        if len(own) != size:
            raise ValueError(f"the prior of {key} needs a name for each of its {size} parameters")
        keys += own
    if names is not None and list(names) != keys:
        raise ValueError("names must be the keys of prior, in their order: leave it out")
    return tuple(prior.values()), keys


def summary(entries: Sequence[Any]) -> list[Any]:
    """What an output records: fixed numbers, and distributions in words."""
    return [float(x) if isinstance(x, numbers.Real) else in_words(frozen("", x)) for x in entries]


def size_of(entries: Sequence[Any]) -> int:
    return sum(joint_size(entry) or 1 for entry in entries)


class Prior:
    """Distributions by the number of their first parameter. Plain numbers are `fixed`."""

    def __init__(self, entries: Sequence[Any], names: Sequence[str]) -> None:
        self.fixed: dict[int, float] = {}
        self.single: dict[int, Distribution] = {}
        self.joint: dict[int, Any] = {}
        index = 0
        for entry in entries:
            name = names[index]
            if joint_size(entry):
                self.joint[index] = entry
            elif isinstance(entry, numbers.Real):
                self.fixed[index] = checks.real(f"the fixed value of {name}", entry)
            else:
                self.single[index] = Distribution(name, entry)
            index += joint_size(entry) or 1

    def bounds(self, index: int, name: str, given: tuple[float, float], period: Any) -> Any:
        """The part of a parameter's support that lies within the `given` bounds."""
        low, high = given
        is_open = (low, high) == (-math.inf, math.inf)
        if index in self.fixed:
            support = self.fixed[index], self.fixed[index]
        elif index in self.single:
            distribution = self.single[index]
            support = distribution.support
            if distribution.turn and high - low == math.inf:
                support = distribution.turn
            elif period and is_open and support == given:
                middle = float(distribution.quantiles(np.array(0.5), low, high))
                support = middle - period / 2, middle + period / 2
        elif is_open and not period:
            return given
        else:
            raise ValueError(f"{name} has a multivariate prior, and cannot have bounds or a period")
        low, high = max(low, support[0]), min(high, support[1])
        if low > high or (low == high and given[0] < given[1] and not self._has_atom(index)):
            raise ValueError(f"the prior of {name} has no mass within its bounds")
        return low, high

    def is_whole(self, index: int, name: str, declared: bool) -> bool:
        """Whether a parameter is an integer, given whether the user named it as one."""
        discrete = index in self.single and self.single[index].is_discrete
        if declared and not discrete and index not in self.fixed:
            raise ValueError(f"{name} is an integer, and needs a discrete prior")
        return declared or discrete

    def _has_atom(self, index: int) -> bool:
        return index in self.fixed or self.single[index].is_discrete


class SampledPrior:
    """A prior in sampled coordinates. Bounds cut it off, and leave it `log_integral`."""

    def __init__(self, prior: Prior, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        column = {int(index): at for at, index in enumerate(coordinates.free)}
        self._single = {column[i]: each for i, each in prior.single.items() if i in column}
        self._joint = [(column[i] + np.arange(each.dim), each) for i, each in prior.joint.items()]
        self._bounds = coordinates.bounds[:, coordinates.free]
        masses = {at: each.mass(*self._bounds[:, at]) for at, each in self._single.items()}
        for at in (at for at, mass in masses.items() if not mass > 0):
            raise ValueError(f"the prior of {coordinates.names[at]} has no mass within its bounds")
        self.log_integral = math.fsum(map(math.log, masses.values()))
        quartiles = self.quantiles(np.tile([[0.25], [0.5], [0.75]], len(coordinates.free)))
        self._spread = quartiles[2] - quartiles[0]
        self._terms = self._grouped(quartiles)

    def _grouped(self, samples: Floats) -> list[tuple[Any, Term]]:
        """Columns that one call serves: those of a family with a formula, or of one object."""
        groups: dict[str | int, list[int]] = {}
        for at, each in self._single.items():
            key = each.family if each.family in FORMULAS else id(each.given)
            groups.setdefault(key, []).append(at)
        terms: list[tuple[Any, Term]] = []
        for key, columns in groups.items():
            members = [self._single[at] for at in columns]
            if isinstance(key, str) and (quick := _quick_term(members, samples[:, columns])):
                terms.append((np.array(columns), quick))
            elif isinstance(key, str):
                terms += [([at], self._single[at].log_density) for at in columns]
            else:
                terms.append((np.array(columns), members[0].log_density))
        return terms

    def _each(self, points: Floats) -> Floats:
        """[point, coordinate]: the log density of each parameter that has a prior of its own."""
        found, points = np.zeros(points.shape), self.coordinates.rounded(points)
        with np.errstate(all="ignore"):
            for columns, term in self._terms:
                found[:, columns] = term(points[:, columns])
        found[~(found < math.inf)] = -math.inf  # on a bound at which the density is undefined
        return found

    def log_density(self, points: Floats) -> Floats:
        """Of [point, coordinate] within the limits."""
        total = self._each(points).sum(1)
        for columns, joint in self._joint:
            total += joint.logpdf(points[:, columns])
        return total

    def gradient(self, points: Floats) -> Floats:
        """By central differences, which are taken along all independent coordinates at once."""
        low, high = self.coordinates.limits
        steps = 1e-5 * np.minimum(self._spread, np.minimum(points - low, high - points))
        rise = self._each(points + steps) - self._each(points - steps)
        for columns, joint in self._joint:
            block = points[:, None, columns]
            shifts = steps[:, columns, None] * np.eye(len(columns))
            change = joint.logpdf(block + shifts) - joint.logpdf(block - shifts)
            rise[:, columns] = change.reshape(len(points), -1)
        return rise / (2 * steps)

    def quantiles(self, shares: Floats) -> Floats:
        """The points with these [point, coordinate] shares of the prior's mass below them.

        Of a multivariate prior, they are only points of about the right spread.
        """
        points = np.empty(shares.shape)
        for at, each in self._single.items():
            points[:, at] = each.quantiles(shares[:, at], *self._bounds[:, at])
        for columns, joint in self._joint:
            is_normal = hasattr(joint, "cov")
            centre, shape = (joint.mean, joint.cov) if is_normal else (joint.loc, joint.shape)
            points[:, columns] = centre + (3 * shares[:, columns] - 1.5) * np.sqrt(shape.diagonal())
        low, high = self.coordinates.limits
        return np.clip(points, np.nextafter(low, high), np.nextafter(high, low))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        shape, is_integer = (count, len(self._spread)), self.coordinates.is_integer
        points = self.quantiles(rng.uniform(2**-53, 1, shape))
        points[:, is_integer] += rng.uniform(-0.5, 0.5, (count, is_integer.sum()))
        for columns, joint in self._joint:
            points[:, columns] = joint.rvs(count, random_state=rng).reshape(count, -1)
        return points


def _quick_term(members: list[Distribution], samples: Floats) -> Term | None:
    """A family's formula, with constants from SciPy; None if the two differ at the samples."""
    formula = FORMULAS[members[0].family]
    loc, scale, *shapes = np.array([each.settings for each in members], float).T
    exact = np.array([each.log_density(x) for each, x in zip(members, samples.T, strict=True)]).T
    with np.errstate(all="ignore"):
        constants = exact - formula((samples - loc) / scale, *shapes)
        if not (np.abs(constants - constants[1]) < 1e-9).all():
            return None
    return lambda x: formula((x - loc) / scale, *shapes) + constants[1]
