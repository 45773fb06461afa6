"""What the benchmarks share: timing, and tables of figures beside their targets."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import pytemper as pt
from pytemper import kernels

# Targets are stated for AVX-512.
TARGET_SHARE = {"avx512": 1.0, "avx2": 0.5, "baseline": 0.0}[kernels.instruction_set]


def seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 3, **options: Any) -> float:
    """The shortest of a few calls."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work(*arguments, **options)
        times.append(time.perf_counter() - began)
    return min(times)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title} ({kernels.instruction_set} kernels)\n")
    row(*columns)
    row(*["---"] * len(columns))


def against(value: float, target: float, form: str = ",.0f", most: bool = False) -> str:
    met = value <= target if most else value >= target
    return f"{value:{form}} ({'' if met else 'MISSES '}{target:{form}})"


def name(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def edges(lattice: pt.Lattice) -> tuple[Any, Any, Any]:
    """The ends and coupling of every bond."""
    sites = np.arange(lattice.sites).reshape(lattice.shape)
    ahead = np.stack([np.roll(sites, -1, axis) for axis in range(lattice.ndim)], -1)
    return sites.ravel().repeat(lattice.ndim), ahead.ravel(), lattice.coefficients()[0].ravel()
