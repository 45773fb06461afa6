"""The names, bounds and periods of a density's parameters, from the options that imply them."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pytemper import checks
from pytemper.densities import priors
from pytemper.densities.targets import BUILT_IN

if TYPE_CHECKING:
    from pytemper.densities.options import Density

MOST_PARAMETERS = 1000
# Observables that a parameter's name must not hide.
RESERVED = {"energy", "specific_heat", "free_energy", "log_z", "chain", "draw"}


def filled_in(given: "Density") -> dict[str, Any]:
    """The options "names", "prior", "bounds", "periods" and "integers", each in its full form."""
    lists = {
        option: checks.items(option, value)
        for option in ("bounds", "start", "names", "periods")
        if not isinstance(value := getattr(given, option), Mapping | None)
    }
    names, entries = _names_and_prior(given, {key: len(items) for key, items in lists.items()})
    for option in ("bounds", "periods", "integers"):
        by_name = getattr(given, option) if option not in lists else None
        for key in set(by_name or ()) - set(names):
            raise ValueError(f"{option} names no parameter {key!r}: {checks.hint(key, names)}")
    for option in {"bounds", "periods"} - lists.keys():
        lists[option] = [(getattr(given, option) or {}).get(name) for name in names]
    if isinstance(given.log_prob, str):
        built_in = BUILT_IN[given.log_prob]
        if given.bounds is None and not (entries or given.prior_transform):
            lists["bounds"] = [built_in.bounds] * len(names)
        if built_in.periodic and given.periods is None:
            lists["periods"] = [2 * math.pi] * len(names)
    prior = priors.Prior(entries, names) if entries else None
    each = zip(names, lists["bounds"], lists["periods"], strict=True)
    ranges = (_range_of(given, prior, index, *own) for index, own in enumerate(each))
    bounds, periods, whole = zip(*ranges, strict=True)
    integers = tuple(itertools.compress(names, whole)) or None
    full = {"names": names, "prior": entries, "bounds": bounds, "periods": periods}
    return full | {"integers": integers}


def _names_and_prior(given: "Density", counts: dict[str, int]) -> tuple[tuple[str, ...], Any]:
    """`counts` has the length of each option that is a list."""
    built_in = BUILT_IN[given.log_prob] if isinstance(given.log_prob, str) else None
    names, entries = given.names, None
    if given.prior is not None:
        entries, names = priors.listed(given.prior, names)
        names = names and check_names("prior", names)
        counts["prior"] = priors.size_of(entries)
    dim = max(counts.values(), default=built_in.dim if built_in else 0)
    if names is None and (option := _option_with_names(given, dim, bool(counts))):
        names = check_names(option, list(getattr(given, option)))
        dim = counts[option] = len(names)
    if not counts and not built_in:
        wanted = "names" if given.prior_transform else "bounds or a start"
        raise ValueError(f"give {wanted}, which tell the number of parameters")
    if len(set(counts.values())) > 1:
        told = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"the number of parameters is unclear: {told}")
    checks.whole("the number of parameters", dim, 1, MOST_PARAMETERS)
    return names or _default_names(dim), entries


def _option_with_names(given: "Density", dim: int, counted: bool) -> str | None:
    """The dictionary whose keys name the parameters; none if its keys are default names."""
    option = "bounds" if isinstance(given.bounds, Mapping) else "periods"
    keys = getattr(given, option)
    if not isinstance(keys, Mapping) or keys.keys() <= set(_default_names(dim)):
        return None
    return None if option == "periods" and counted and len(keys) != dim else option


def _default_names(dim: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(dim))


def _range_of(
    given: "Density", prior: priors.Prior | None, index: int, name: str, bounds: Any, period: Any
) -> tuple[Any, float | None, bool]:
    """A parameter's bounds, with None for open ends; its period; and whether it is whole."""
    # A job file, which has no None, writes a period of 0.
    period = checks.positive(f"the period of {name}", period) if period else None
    (low, high), whole = _check_bounds(name, bounds), name in (given.integers or ())
    if given.prior_transform:
        if whole or (low, high) != (-math.inf, math.inf):
            option = "integers" if whole else "bounds"
            raise ValueError(f"prior_transform sets the values of {name}: leave out {option}")
        return (None, None), period, False
    if prior:
        low, high = prior.bounds(index, name, (low, high), period)
        whole = prior.is_whole(index, name, whole)
    elif period and bounds is None:
        low, high = 0.0, period
    if whole:
        low, high = float(np.ceil(low)), float(np.floor(high))
        if period or low > high:
            fault = "cannot have a period" if period else "has no whole value within its bounds"
            raise ValueError(f"{name} is an integer, and {fault}")
    if period and low < high and not math.isclose(high - low, period, rel_tol=1e-6):
        what = "prior and bounds" if prior else "bounds"
        raise ValueError(f"the {what} of {name} must span its period, {period:g}")
    ends = tuple(end if math.isfinite(end) else None for end in (low, high))
    return ends, high - low if period and low < high else None, whole


def check_names(name: str, value: Any, what: str = "parameter") -> tuple[str, ...]:
    names = tuple(checks.items(name, value))
    for each in names:
        if not isinstance(each, str) or not each.isprintable() or not each or each in RESERVED:
            raise ValueError(f"{each!r} cannot name a {what}")
        if names.count(each) > 1:
            raise ValueError(f"{name} has {each!r} twice")
    return names


def _check_bounds(name: str, bounds: Any) -> tuple[float, float]:
    """An open end is None or, as a job file writes it, an infinity."""
    ends = checks.items(f"the bounds of {name}", (None, None) if bounds is None else bounds)
    if len(ends) != 2:
        raise ValueError(f"the bounds of {name} must be (low, high), not {len(ends)} values")
    low, high = (
        infinity if end is None or end == infinity else checks.real(f"each bound of {name}", end)
        for end, infinity in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise ValueError(f"the bounds of {name} must have low <= high, not ({low:g}, {high:g})")
    return low, high
