"""SciPy's distributions, old and new, behind one interface, with quick log densities."""

import ast
import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pytemper.core.arrays import Floats


def _xlogy(x: Floats, y: Floats) -> Floats:
    return np.where(x == 0, 0, x * np.log(y))


# Log densities within the support, but for a constant, of z = (x - loc) / scale and the shapes.
# Each takes a few microseconds for a whole family, where SciPy takes 50 for each parameter.
FORMULAS: dict[str, Callable[..., Floats]] = {
    "uniform": lambda z: 0 * z,
    "randint": lambda z, low, high: 0 * z,
    "norm": lambda z: -0.5 * z * z,
    "halfnorm": lambda z: -0.5 * z * z,
    "truncnorm": lambda z, a, b: -0.5 * z * z,
    "expon": lambda z: -z,
    "laplace": lambda z: -np.abs(z),
    "cauchy": lambda z: -np.log1p(z * z),
    "halfcauchy": lambda z: -np.log1p(z * z),
    "t": lambda z, df: -0.5 * (df + 1) * np.log1p(z * z / df),
    "loguniform": lambda z, a, b: -np.log(z),
    "reciprocal": lambda z, a, b: -np.log(z),
    "lognorm": lambda z, s: -np.log(z) - 0.5 * (np.log(z) / s) ** 2,
    "gamma": lambda z, a: _xlogy(a - 1, z) - z,
    "invgamma": lambda z, a: -(a + 1) * np.log(z) - 1 / z,
    "beta": lambda z, a, b: _xlogy(a - 1, z) + _xlogy(b - 1, 1 - z),
    "rayleigh": lambda z: np.log(z) - 0.5 * z * z,
    "vonmises": lambda z, kappa: kappa * np.cos(z),
}
# The newer objects that have a formula, as the family and settings of its frozen twin.
TWINS: dict[str, Callable[[Any], tuple[str, list[Any]]]] = {
    "StandardNormal": lambda new: ("norm", [0, 1]),
    "Normal": lambda new: ("norm", [new.mu, new.sigma]),
    "Uniform": lambda new: ("uniform", [0, 1]),
}


def frozen(name: str, given: Any) -> Any:
    """Freezes an rv_histogram or the like, and what a job file writes as "norm(0, scale=2)"."""
    from scipy import stats

    if isinstance(given, stats.rv_histogram) or hasattr(given, "xk"):
        return given()
    if not isinstance(text := given, str):
        return given
    try:
        call: Any = ast.parse(text.strip(), mode="eval").body
        family = getattr(stats, call.func.id)
        if isinstance(family, stats.rv_continuous | stats.rv_discrete):
            keywords = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
            return family(*map(ast.literal_eval, call.args), **keywords)
    except (SyntaxError, AttributeError, ValueError, TypeError):
        pass
    raise ValueError(
        f'the prior of {name} must be a scipy.stats distribution such as "norm(0, 2)", not {text!r}'
    )


def joint_size(given: Any) -> int | None:
    """The number of parameters of a multivariate normal or t distribution; else None."""
    known = type(given).__name__ in ("multivariate_normal_frozen", "multivariate_t_frozen")
    return int(given.dim) if known else None


def in_words(given: Any) -> str:
    """A frozen distribution as `frozen` reads it. Any other is known only by its values."""
    if not _is_frozen(given):
        return "distribution"
    loc, scale, *shapes = map(float, _settings_of(given))
    settings = [*shapes, loc, scale] if hasattr(given.dist, "pdf") else [*shapes, loc]
    return f"{given.dist.name}({', '.join(f'{each:.12g}' for each in settings)})"


def _is_frozen(given: Any) -> bool:
    from scipy import stats

    return isinstance(getattr(given, "dist", None), stats.rv_continuous | stats.rv_discrete)


class Distribution:
    """Of one parameter. If `family` is in FORMULAS, `settings` are its loc, scale and shapes."""

    def __init__(self, name: str, given: Any) -> None:
        from scipy import stats

        self.given = given = frozen(name, given)
        self.family, self.settings = "", list[Any]()
        if _is_frozen(given):
            self.is_discrete = isinstance(given.dist, stats.rv_discrete)
            self._below, self._above = given.ppf, given.isf
            self._survival = given.sf
            if type(given.dist) is type(vars(stats).get(given.dist.name)):
                self.family, self.settings = given.dist.name, _settings_of(given)
        elif hasattr(given, "iccdf") and not isinstance(given, type):
            self.is_discrete = any("Discrete" in base.__name__ for base in type(given).__mro__)
            self._below, self._above = given.icdf, given.iccdf
            self._survival = given.ccdf
            if type(given).__module__.startswith("scipy.") and type(given).__name__ in TWINS:
                self.family, self.settings = TWINS[type(given).__name__](given)
        else:
            raise ValueError(
                f"the prior of {name} must be a number or a distribution with its parameters, "
                f"such as scipy.stats.norm(0, 2), not {reprlib.repr(given)}"
            )
        ends = np.array(given.support(), float)
        if ends.shape != (2,) or np.isnan(ends).any():
            raise ValueError(f"the prior of {name} must have valid parameters, each one number")
        self.log_density: Callable[[Floats], Floats] = (
            given.logpmf if self.is_discrete else given.logpdf
        )
        listed = getattr(getattr(given, "dist", None), "xk", 0)
        if self.is_discrete and (np.append(ends[np.isfinite(ends)], listed) % 1).any():
            raise ValueError(f"the discrete prior of {name} must be over whole numbers")
        self.support: tuple[float, float] = tuple(ends.tolist())

    @property
    def turn(self) -> tuple[float, float] | None:
        """For the von Mises density, which repeats along the whole line: one turn of it."""
        if self.family != "vonmises":
            return None
        loc, scale = self.settings[:2]
        return loc - math.pi * scale, loc + math.pi * scale

    def _tail(self, low: float, high: float) -> tuple[float, float, Callable[[Floats], Floats]]:
        """The probabilities beyond two bounds, on the side that keeps their digits, and the
        function that inverts them."""
        ends = np.array([low - self.is_discrete, high])
        first, last = self.given.cdf(ends)
        if first > 0.5 and not self.turn:
            return (*self._survival(ends), self._above)
        return first, last, self._below

    def mass(self, low: float, high: float) -> float:
        """The probability from `low` to `high`, both included."""
        first, last, _ = self._tail(low, high)
        return abs(float(last - first))

    def quantiles(self, shares: Floats, low: float, high: float) -> Floats:
        """Of the distribution cut off at `low` and `high`."""
        first, last, inverse = self._tail(low, high)
        levels = first + shares * (last - first)
        if not self.turn:
            return np.clip(inverse(levels), low, high)
        # Its cdf rises by 1 in each turn, and SciPy's inverse of it is slow.
        grid = np.linspace(low, high, 2**14)
        return np.interp(levels, self.given.cdf(grid), grid)


def _settings_of(given: Any) -> list[Any]:
    shapes = (given.dist.shapes or "").replace(",", " ").split() * bool(given.dist.numargs)
    values = dict(zip([*shapes, "loc", "scale"], given.args, strict=False)) | given.kwds
    return [values.get("loc", 0), values.get("scale", 1), *(values[shape] for shape in shapes)]
