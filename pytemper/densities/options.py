"""The options of a density."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.model import Capability, Chain, Model, Traits
from pytemper.core.walkers import Request
from pytemper.densities import functions, sizes, targets
from pytemper.densities.landscape import DensityLandscape
from pytemper.densities.targets import BUILT_IN

MOST_PARAMETERS = 1000
# Walkers side by side share the cost of a call to NumPy, or hide the latency of a compiled step.
VECTORIZED_BATCH, COMPILED_BATCH = 128, 24
# Observables that a parameter's name must not hide.
RESERVED = {"energy", "specific_heat", "free_energy", "log_z", "chain", "draw"}


@dataclass(frozen=True, eq=False)
class Density(Model):
    """The density exp(log_prob(x) / T), times any exp(log_prior(x)), within `bounds`.

    `log_prob` is a Python function of one point or, if `vectorized`, of an (n, dim) array; a
    `scipy.LowLevelCallable` or Numba `cfunc`; or "mixture", "periodic" or "funnel". Minus
    infinity is a rejection. `bounds` has a (low, high) for each parameter, where None is open;
    without finite bounds a `start` is needed. A parameter with one of `periods` wraps around.
    Either may be a dictionary by name, whose keys are the `names` if those are not given.
    A chain runs replicas of its method side by side, to make up to `batch` proposals a sweep.

    By default proposals tune themselves, and include `jumps` between the modes that have been
    found. A given `step` makes them plain normal steps of size step * T^step_power.
    """

    kind: ClassVar[str] = "density"
    result_kind: ClassVar[str] = kind
    capabilities: ClassVar[frozenset[Capability]] = frozenset(
        {
            Capability.EXCHANGE,
            Capability.STASH,
            Capability.QUENCH,
            Capability.MERGE,
            Capability.GUESS_LOG_Z,
        }
    )

    log_prob: Any
    bounds: Any = None
    start: Any = None
    vectorized: bool = False
    _: KW_ONLY
    log_prior: Any = None
    names: Any = None
    periods: Any = None
    batch: Any = None
    jumps: bool = True
    step: float | None = None
    step_power: float = 0.0

    def __post_init__(self) -> None:
        checks.settle(
            self,
            log_prob=_check_function,
            log_prior=partial(_check_function, named=False),
            vectorized=checks.flag,
            start=lambda name, x: tuple(_vector(name, x).tolist()),
            names=_check_names,
            batch=partial(checks.whole, high=2**14),
            jumps=checks.flag,
            step=checks.positive,
            step_power=partial(checks.real, low=0, high=2),
        )
        if self.step_power and not self.step:
            raise ValueError("step_power applies only with a step")
        self._fill_in_parameters()
        for role in ("log_prob", "log_prior"):  # for a C function, this checks the signature
            functions.target_of(getattr(self, role), role, self.names, self.vectorized)
        if self.start is not None:
            self._check_inside("start", np.array(self.start))
        elif not self.bounded:
            raise ValueError("give finite bounds for every parameter, or a start")

    def _fill_in_parameters(self) -> None:
        """Give every parameter a name, bounds and a period or None."""
        built_in = BUILT_IN[self.log_prob] if isinstance(self.log_prob, str) else None
        lists = {
            name: checks.items(name, value)
            for name in ("bounds", "start", "names", "periods")
            if not isinstance(value := getattr(self, name), Mapping | None)
        }
        counts = {name: len(items) for name, items in lists.items()}
        dim = max(counts.values(), default=built_in.dim if built_in else 0)
        names = self.names
        if names is None and (option := self._option_with_names(dim, bool(counts))):
            names = _check_names(option, list(getattr(self, option)))
            dim = counts[option] = len(names)
        if not counts and not built_in:
            raise ValueError("give bounds or a start, which tell the number of parameters")
        if len(set(counts.values())) > 1:
            told = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise ValueError(f"the number of parameters is unclear: {told}")
        checks.whole("the number of parameters", dim, 1, MOST_PARAMETERS)
        names = names or _default_names(dim)
        for option in ("bounds", "periods"):
            by_name = getattr(self, option) if option not in lists else None
            for key in (by_name or {}).keys() - names:
                raise ValueError(f"{option} names no parameter {key!r}: {checks.hint(key, names)}")
            lists.setdefault(option, [(by_name or {}).get(name) for name in names])
        if built_in and self.bounds is None:
            lists["bounds"] = [built_in.bounds] * dim
        if built_in and built_in.periodic and self.periods is None:
            lists["periods"] = [2 * math.pi] * dim
        bounds, periods = zip(
            *map(_check_range, names, lists["bounds"], lists["periods"]), strict=True
        )
        for name, value in (("names", names), ("bounds", bounds), ("periods", periods)):
            object.__setattr__(self, name, value)

    def _option_with_names(self, dim: int, counted: bool) -> str | None:
        """The dictionary whose keys name the parameters; none if its keys are default names."""
        option = "bounds" if isinstance(self.bounds, Mapping) else "periods"
        keys = getattr(self, option)
        if not isinstance(keys, Mapping) or keys.keys() <= set(_default_names(dim)):
            return None
        return None if option == "periods" and counted and len(keys) != dim else option

    def with_defaults(self) -> Self:
        return self if self.batch else replace(self, batch=self.traits.batch)

    def _check_inside(self, name: str, points: Floats) -> None:
        low, high = self.limits
        outside = ((points < low) | (points > high)) & (self.period_array == 0)
        if outside.any():
            raise ValueError(
                f"{name} is outside the bounds of {self.names[np.nonzero(outside)[-1][0]]}"
            )

    def check_state(self, state: Any) -> Floats:
        """One point, or a stack of them that are dealt to the chains."""
        points = np.atleast_2d(checks.array("initial_state", state))
        if points.shape[1:] != (self.dim,) or not points.size:
            raise ValueError(f"initial_state has shape {points.shape}, not (chains, {self.dim})")
        self._check_inside("initial_state", points)
        return points

    @property
    def dim(self) -> int:
        return len(self.names)

    @property
    def limits(self) -> Floats:
        """[(low, high), parameter], with infinities for open ends."""
        ends = np.array(self.bounds, float).T
        return np.where(np.isnan(ends), [[-math.inf], [math.inf]], ends).copy()

    @property
    def period_array(self) -> Floats:
        return np.array([period or 0 for period in self.periods], float)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.limits).all())

    @property
    def adapts(self) -> bool:
        return self.step is None

    @cached_property
    def is_compiled(self) -> bool:
        return functions.is_compiled(self.log_prob)

    @cached_property
    def traits(self) -> Traits:
        quick = self.vectorized or self.is_compiled
        batch = VECTORIZED_BATCH if self.vectorized else COMPILED_BATCH if quick else 1
        return Traits(
            default_evaluations=250_000 if quick else 100_000,
            default_ess=4000.0,
            measure_every=8 if quick else 1,  # draws are kept at every sweep whatever this is
            batch=self.batch or batch,
            typical_levels=4 + math.isqrt(9 * self.dim),
            adapts=self.adapts,
            scouts=True,
        )

    @property
    def has_marginal(self) -> bool:
        # The mixture's coordinates are not independent, so its bounds must cut nothing off.
        whole = self.log_prob != "mixture" or (self.limits * [[-1], [1]]).min() >= 15
        return isinstance(self.log_prob, str) and not self.log_prior and self.bounded and whole

    def marginal(self, x: Any) -> Floats:
        """For a built-in target: the exact density of the first parameter."""
        if not self.has_marginal:
            raise ValueError("only a built-in target within its own bounds has a known marginal")
        return targets.marginal(self.log_prob, checks.array("x", x), tuple(self.limits[:, 0]))

    def useful_ranks(self, request: Request, ranks: int) -> int:
        """For one chain: a rank for each level, if the function is the user's and scalar."""
        return 1 if self.vectorized or isinstance(self.log_prob, str) else min(ranks, request.rungs)

    def memory(self, request: Request, ranks: int) -> int:
        slots = max(self.traits.batch, request.replicas * request.rungs)
        return sizes.walkers_memory(self.dim, slots, self.adapts)

    def chain_memory(self, draw_limit: int) -> int:
        draws = sizes.most_draws(draw_limit, self.traits.batch)
        return sizes.chain_memory(self.dim, draws, self.adapts)

    def shared_memory(self) -> int:
        return sizes.working_memory(self.dim)

    def landscape(self, chain: Chain | None) -> DensityLandscape:
        assert chain is not None
        return DensityLandscape(self, chain)


def _default_names(dim: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(dim))


def _check_function(name: str, value: Any, named: bool = True) -> Any:
    if isinstance(value, str) and named:
        return checks.choice(name, value, BUILT_IN)
    if not functions.is_function(value):
        raise ValueError(f'{name} must be a function, or "file.py:function" in a job file')
    return value


def _vector(name: str, value: Any) -> Floats:
    values = np.atleast_1d(checks.array(name, value))
    if values.ndim != 1:
        raise ValueError(f"{name} must be one point, not of shape {values.shape}")
    return values


def _check_names(name: str, value: Any) -> tuple[str, ...]:
    names = tuple(checks.items(name, value))
    for each in names:
        if not isinstance(each, str) or not each.isprintable() or not each or each in RESERVED:
            raise ValueError(f"{each!r} cannot name a parameter")
        if names.count(each) > 1:
            raise ValueError(f"{name} has {each!r} twice")
    return names


def _check_range(name: str, bounds: Any, period: Any) -> tuple[tuple[Any, Any], float | None]:
    """Open ends become None. A job file, which has no None, writes inf, and a period of 0."""
    period = checks.positive(f"the period of {name}", period) if period else None
    if bounds is None:
        return ((0.0, period) if period else (None, None)), period
    ends = checks.items(f"the bounds of {name}", bounds)
    if len(ends) != 2:
        raise ValueError(f"the bounds of {name} must be (low, high), not {len(ends)} values")
    low, high = (
        None if end is None or end == infinity else checks.real(f"each bound of {name}", end)
        for end, infinity in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low is not None and high is not None and not low < high:
        raise ValueError(f"the bounds of {name} must have low < high, not ({low:g}, {high:g})")
    if period and (
        low is None or high is None or not math.isclose(high - low, period, rel_tol=1e-6)
    ):
        raise ValueError(f"the bounds of {name} must span its period, {period:g}")
    return (low, high), (high - low if period and low is not None and high is not None else None)
