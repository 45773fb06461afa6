"""The options of a density."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from pytemper import checks
from pytemper.core.arrays import Floats
from pytemper.core.model import Capability, Chain, Model, Traits
from pytemper.core.options import SUMMARY
from pytemper.core.walkers import Request
from pytemper.densities import (
    arguments,
    functions,
    memo,
    priors,
    returned,
    sizes,
    targets,
    transform,
)
from pytemper.densities.batches import MOST_PADDING, Batches
from pytemper.densities.coordinates import Coordinates
from pytemper.densities.functions import Function, PythonFunction
from pytemper.densities.landscape import DensityLandscape
from pytemper.densities.parameters import check_names, filled_in
from pytemper.densities.population import DensityPopulation
from pytemper.densities.targets import BUILT_IN
from pytemper.densities.variational.method import VariationalTempering
from pytemper.parallel.world import World

# Walkers side by side share the cost of a call to NumPy, or hide the latency of a compiled step.
VECTORIZED_BATCH, COMPILED_BATCH = 128, 24


@dataclass(frozen=True, eq=False)
class Density(Model):
    """The density exp(log_prob(x) / T), times any exp(log_prior(x)), within `bounds`.

    `log_prob` is a Python function of one point or, if `vectorized`, of an (n, dim) array; a
    `scipy.LowLevelCallable` or Numba `cfunc`; or "mixture", "periodic" or "funnel". Minus
    infinity is a rejection. `bounds` has a (low, high) for each parameter, where None is open;
    without finite bounds a `start` is needed. A parameter with one of `periods` wraps around.
    Either may be a dictionary by name, whose keys are the `names` if those are not given.
    Equal bounds fix a parameter, and those named in `integers` take whole values.
    A chain runs replicas of its method side by side, to make up to `batch` proposals a sweep.

    With a prior, `log_prob` is the likelihood. The prior is one of: `log_prior`, a function;
    `prior`, a list or dictionary of `scipy.stats` distributions and fixed numbers; or
    `prior_transform`, a function from the unit cube to the parameters, which needs `names`.
    `gradient` is that of `log_prob` alone, and both get `args` and `kwargs` after the point.
    `log_prob` may return further values, which `derived` names. With `reject_nan`, a NaN is
    counted as a rejection, and is no error.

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
            Capability.FIT_REFERENCE,
            Capability.POPULATE,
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
    prior: Any = field(default=None, metadata={SUMMARY: priors.summary})
    prior_transform: Any = None
    integers: Any = None
    args: Any = field(default=None, metadata={SUMMARY: arguments.digest})
    kwargs: Any = field(default=None, metadata={SUMMARY: arguments.digest})
    gradient: Any = None
    derived: Any = None
    reject_nan: bool = False

    def __post_init__(self) -> None:
        checks.apply(
            self,
            log_prob=_check_function,
            log_prior=partial(_check_function, named=False),
            vectorized=checks.flag,
            start=lambda name, x: tuple(_vector(name, x).tolist()),
            names=check_names,
            batch=partial(checks.whole, high=2**14),
            jumps=checks.flag,
            step=checks.positive,
            step_power=partial(checks.real, low=0, high=2),
            prior_transform=partial(_check_function, named=False),
            integers=lambda name, value: check_names(name, value) or None,
            args=arguments.check_args,
            kwargs=arguments.check_kwargs,
            gradient=partial(_check_function, named=False),
            derived=lambda name, value: check_names(name, value, "derived value") or None,
            reject_nan=checks.flag,
        )
        if self.step_power and not self.step:
            raise ValueError("step_power applies only with a step")
        self._check_combination()
        for name, value in filled_in(self).items():
            object.__setattr__(self, name, value)
        for name in set(self.derived or ()) & set(self.names):
            raise ValueError(f"{name!r} names both a parameter and a derived value")
        if not self.dim:
            raise ValueError("every parameter is fixed, so there is nothing to sample")
        for role in ("log_prob", "log_prior"):  # for a C function, this checks the signature
            self.calling(role)
        if self.sampled_start is None and not self.sampled_prior and not self.bounded:
            raise ValueError("give finite bounds for every parameter, or a start")

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has just the options, since some of what is cached has closures."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _check_combination(self) -> None:
        kinds = ("log_prior", "prior", "prior_transform")
        if len(given := [name for name in kinds if getattr(self, name) is not None]) > 1:
            raise ValueError(f"give one prior, not both {given[0]} and {given[1]}")
        for name in ("args", "kwargs", "derived") if self.is_compiled else ():
            if getattr(self, name):
                raise ValueError(f"{name} needs a log_prob that is written in Python")
        for name in ("prior_transform", "gradient"):
            if functions.is_compiled(getattr(self, name)):
                raise ValueError(f"{name} must be a Python function")

    def with_defaults(self) -> Self:
        return self if self.batch else replace(self, batch=self.traits.batch)

    def check_state(self, state: Any) -> Floats:
        """One point, or a stack of them that are dealt to the chains, in sampled coordinates."""
        points, count = np.atleast_2d(checks.array("initial_state", state)), len(self.names)
        if points.shape[1:] != (count,) or not points.size:
            raise ValueError(f"initial_state has shape {points.shape}, not (chains, {count})")
        return self._to_coordinates("initial_state", points)

    # Sampled coordinates

    @cached_property
    def coordinates(self) -> Coordinates:
        transformed = self.prior_transform is not None
        return Coordinates(self.names, self.bounds, self.periods, self.integers, transformed)

    @cached_property
    def sampled_start(self) -> Floats | None:
        return self.start and self._to_coordinates("start", np.array([self.start]))[0]

    def _to_coordinates(self, option: str, points: Floats) -> Floats:
        if not self.prior_transform:
            return self.coordinates.of(option, points)
        if (found := transform.inverted(self.to_parameters, points)) is None:
            raise ValueError(f"prior_transform takes no point of the unit cube to the {option}")
        return found

    def to_parameters(self, points: Floats) -> Floats:
        """[point, parameter] of [point, coordinate]."""
        if not self.prior_transform:
            return self.coordinates.parameters(points)
        return self._transform(points.clip(transform.EDGE, 1 - transform.EDGE))

    @cached_property
    def _transform(self) -> Function:
        return self.calling("prior_transform")

    def of_coordinates(self, function: Function) -> Function:
        """A function of the parameters, as one of sampled coordinates."""
        if self.coordinates.are_parameters:
            return function
        return lambda points: function(self.to_parameters(points))

    def name_point(self, point: Floats) -> str:
        """A sampled point, in the user's words."""
        return functions.name_point(self.names, self.to_parameters(point[None])[0])

    @property
    def dim(self) -> int:
        """The number of sampled coordinates."""
        return len(self.coordinates.free)

    @property
    def limits(self) -> Floats:
        """[(low, high), coordinate], with infinities for open ends."""
        return self.coordinates.limits.copy()

    @property
    def period_array(self) -> Floats:
        return self.coordinates.periods.copy()

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.limits).all())

    # The prior

    @cached_property
    def _prior(self) -> priors.Prior | None:
        return self.prior and priors.Prior(self.prior, self.names)

    @cached_property
    def sampled_prior(self) -> priors.SampledPrior | None:
        return priors.SampledPrior(self._prior, self.coordinates) if self._prior else None

    @property
    def log_prior_integral(self) -> float | None:
        """Within the bounds, if it is known. That of a plain box is its volume."""
        if self.sampled_prior:
            return self.sampled_prior.log_integral
        return None if self.log_prior is not None else self.coordinates.log_volume

    def draw_prior(self, rng: np.random.Generator, count: int) -> Floats:
        """[draw, coordinate], if there is a `log_prior_integral`."""
        if self.sampled_prior:
            return self.sampled_prior.draw(rng, count)
        low, high = self.limits
        return rng.uniform(low, high, (count, self.dim))

    # The user's functions

    @cached_property
    def batches(self) -> Batches | None:
        return Batches(self.traits.batch) if self.vectorized else None

    def calling(self, role: str) -> Function:
        """The function that this option gives, as one of batches, which checks its values."""
        given, names, read = getattr(self, role), self.names, None
        if functions.is_compiled(given):
            return functions.compiled(given, role, names)
        if role in ("log_prob", "gradient") and (self.args or self.kwargs):
            given = arguments.bound(given, self.args or (), self.kwargs or {})
        if role == "log_prob" and self.derived:
            read = partial(returned.with_derived, names=self.derived)
        elif role in ("gradient", "prior_transform"):
            read = partial(returned.vectors, width=len(names))
        if role == "prior_transform":
            names = tuple(f"u[{index}]" for index in range(len(names)))
        return PythonFunction(given, role, names, self.batches, read).call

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
            padding=MOST_PADDING * (self.vectorized and not self.is_compiled),
            batch=self.batch or batch,
            typical_levels=4 + math.isqrt(9 * self.dim),
            adapts=self.adapts,
            scouts=True,
        )

    @property
    def has_marginal(self) -> bool:
        # The mixture's coordinates are not independent, so its bounds must cut nothing off.
        whole = self.log_prob != "mixture" or (self.limits * [[-1], [1]]).min() >= 15
        plain = not (self.log_prior or self.prior) and self.coordinates.are_parameters
        return isinstance(self.log_prob, str) and plain and self.bounded and whole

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
        return sizes.chain_memory(self.dim, draws, self.adapts) + self.columns_memory(draws)

    def columns_memory(self, draws: int) -> int:
        """About how many bytes it takes to keep and store the user's columns of so many draws."""
        derived = len(self.derived or ())
        width = (len(self.names) + derived) * bool(derived or not self.coordinates.are_parameters)
        remembered = memo.memory(self.dim + width, draws) if derived or self.prior_transform else 0
        return 8 * 3 * width * draws + remembered

    def shared_memory(self) -> int:
        return sizes.working_memory(self.dim)

    def population(self, world: World) -> DensityPopulation:
        return DensityPopulation(self, world)

    def default_method(self) -> VariationalTempering | None:
        return VariationalTempering() if self.adapts and self.jumps else None

    def landscape(self, chain: Chain | None) -> DensityLandscape:
        assert chain is not None
        return DensityLandscape(self, chain)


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
