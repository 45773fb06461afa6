"""The conventions of the edge-list formats."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pytemper.formats.edges import read_edges
from pytemper.formats.header import Header
from pytemper.formats.instances import LARGEST_LABEL, Quadratic
from pytemper.formats.text import Block, LineError, check_labels, check_total

# The size lines that each format may have.
SHAPES = {
    "maxcut": ("n m",),
    "biqmac": ("n m",),
    "ising": ("", "n", "n m"),
    "qubo": ("", "p qubo"),
    "coo": ("", "p qubo"),
}


def read_quadratic(header: Header, body: Iterable[Block], format: str) -> Quadratic:
    binary = header.vartype == "BINARY" if format == "coo" else format in ("qubo", "biqmac")
    _check_header(header, format, binary)
    columns = read_edges(body, header.indexed)
    if header.may_be_numbered and len(columns[0]) - 1 == header.edges:
        columns = [column[1:] for column in columns]
    at, first, second, values = columns
    del columns
    if header.edges is not None:
        check_total(at, header.at, header.edges, "entries")
    labels, i, j = _positions(header, format, at, first, second)
    del first, second
    if format == "biqmac":
        _check_triangle(at, i, j)
    linear, offset = np.zeros(len(labels)), 0.0
    if (loop := i == j).any():
        if format != "maxcut":  # No cut crosses a loop.
            np.add.at(linear, i[loop], values[loop])
        i, j, values = i[~loop], j[~loop], values[~loop]
    if format == "maxcut":  # An edge adds w (1 - s s') / 2 to the cut.
        offset = float(values.sum()) / 2
        values *= -0.5
    elif format == "biqmac":
        values *= 2
    return Quadratic(i, j, values, linear, offset, binary, format == "maxcut", labels, format)


def _check_header(header: Header, format: str, binary: bool) -> None:
    if header.shape not in SHAPES[format]:
        if SHAPES[format] == ("n m",):
            raise LineError(header.at, f"a {format} file must start with `n m`, its two sizes")
        raise LineError(header.at, f"a {format} file has no `{header.shape}` line")
    if format == "coo" and not header.vartype:
        raise LineError(header.at, "no `# vartype=` line above: add one, or use ising or qubo")
    if header.vartype and binary != (header.vartype == "BINARY"):
        raise LineError(header.vartype_at, f"vartype {header.vartype} does not fit format {format}")


def _positions(
    header: Header, format: str, at: NDArray[np.uint32], *ends: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]:
    """The labels, and the position among them of each end of each edge."""
    top = int(max(end.max(initial=0) for end in ends))
    if not header.shape:
        check_labels(at, "node", 0, LARGEST_LABEL, *ends)
        return _relabel(top, *ends)
    from_zero = header.shape == "p qubo" or (format == "ising" and not all(map(np.all, ends)))
    low = 0 if from_zero else 1
    check_labels(at, "node", low, low + header.nodes - 1, *ends)
    if header.shape == "n" and (not len(at) or 2 * (top + 1) < header.nodes):
        cause = f"the size is {header.nodes} but the nodes end at {top}; put # before a title"
        raise LineError(header.at, cause)
    i, j = (end.astype(np.int32) - low for end in ends)
    return np.arange(low, low + header.nodes, dtype=np.int64), i, j


def _relabel(
    top: int, *ends: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]:
    if top > 4 * len(ends[0]):  # A table indexed by label would outgrow the file.
        labels, positions = np.unique(np.stack(ends), return_inverse=True)
        i, j = positions.astype(np.int32).reshape(2, -1)
        return labels.astype(np.int64), i, j
    used = np.zeros(top + 1, bool)
    for end in ends:
        used[end.astype(np.intp)] = True
    table = used.cumsum(dtype=np.int32) - 1
    i, j = (table[end.astype(np.intp)] for end in ends)
    return np.flatnonzero(used), i, j


def _check_triangle(at: NDArray[np.uint32], i: NDArray[np.int32], j: NDArray[np.int32]) -> None:
    """Each line counts twice, so a full matrix would silently be doubled."""
    upper, lower = i < j, i > j
    if upper.any() and lower.any():
        pairs = np.minimum(i, j).astype(np.int64) << 32 | np.maximum(i, j)
        mirrored = at[lower][np.isin(pairs[lower], pairs[upper])]
        if len(mirrored):
            raise LineError(mirrored[0], "this pair is in both triangles, but biqmac lists one")
