"""What an instance file holds, and how large it may be."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_NODES = 10**8
MOST_EDGES = 2 * 10**9
MOST_CITIES = 10**6
MOST_EXPLICIT_CITIES = 20_000
# Node numbers are parsed as doubles, which hold every integer up to here.
LARGEST_LABEL = 2**53 - 1


@dataclass(frozen=True)
class Quadratic:
    """`offset + sum(values * x[i] * x[j]) + sum(linear * x)`, in the file's own convention.

    `i` and `j` are positions in `labels`, the file's node numbers in ascending order. They differ,
    and repeated pairs add up. Each x is 0 or 1 if `binary`, and otherwise -1 or +1.
    """

    i: NDArray[np.int32]
    j: NDArray[np.int32]
    values: NDArray[np.float64]
    linear: NDArray[np.float64]
    offset: float
    binary: bool
    maximize: bool
    labels: NDArray[np.int64]
    format: str


@dataclass(frozen=True)
class Cities:
    """A symmetric travelling-salesman instance, in ascending order of the file's city numbers.

    `metric` is TSPLIB's EDGE_WEIGHT_TYPE in lower case. If it is "explicit" there is a full matrix
    of `distances` with a zero diagonal, and otherwise there are `coordinates`.
    """

    coordinates: NDArray[np.float64] | None
    metric: str
    distances: NDArray[np.float64] | None
    labels: NDArray[np.int64]
