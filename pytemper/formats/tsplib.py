"""Symmetric instances in the format of TSPLIB 95 (Reinelt)."""

import re
from array import array
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.formats import text
from pytemper.formats.instances import MOST_CITIES, MOST_EXPLICIT_CITIES, Cities
from pytemper.formats.text import Block, LineError

AXES = dict.fromkeys(("EUC_2D", "CEIL_2D", "ATT", "GEO", "MAN_2D", "MAX_2D"), 2)
AXES |= dict.fromkeys(("EUC_3D", "MAN_3D", "MAX_3D"), 3)
LAYOUTS = (
    "FULL_MATRIX",
    *(f"{a}_{b}" for a in ("UPPER", "LOWER") for b in ("ROW", "COL", "DIAG_ROW", "DIAG_COL")),
)
KEYWORD = re.compile(r'[\s",;]*(TYPE|DIMENSION|EDGE_WEIGHT_\w+|\w+_SECTION|EOF)\b[\s",;:=]*(.*)')
SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")


class _Keywords(dict[str, tuple[int, str]]):
    """The line and the value of each keyword read so far."""

    at = 1

    def need(self, key: str) -> tuple[int, str]:
        if key not in self:
            raise LineError(self.at, f"found no {key} up to here")
        return self[key]

    def choice(self, key: str, known: Collection[str]) -> str:
        at, value = self.need(key)
        word = value.partition(" ")[0]
        if word not in known:
            raise LineError(at, f"{key} {text.quote(word)} is unsupported: use {', '.join(known)}")
        return word

    def problem(self) -> tuple[str, int, str]:
        """The metric, the number of cities and the section that holds the data."""
        metric = self.choice("EDGE_WEIGHT_TYPE", [*AXES, "EXPLICIT"])
        at, size = self.need("DIMENSION")
        most = MOST_CITIES if metric in AXES else MOST_EXPLICIT_CITIES
        return metric, text.count(at, "DIMENSION", size, 1, most), SECTIONS[metric not in AXES]


def read_tsplib(blocks: Iterable[Block]) -> Cities:
    keys = _Keywords()
    at, values = _scan(blocks, keys)
    metric, n, section = keys.problem()
    keys.need(section)
    header = keys["DIMENSION"][0]
    if metric == "EXPLICIT":
        distances = _matrix(at, values, header, n, keys.choice("EDGE_WEIGHT_FORMAT", LAYOUTS))
        return Cities(None, "explicit", distances, np.arange(1, n + 1, dtype=np.int64))
    rows, at = values.reshape(-1, 1 + AXES[metric]), at[:: 1 + AXES[metric]]
    text.check_total(at, header, n, "cities")
    low = int(rows[:, 0].all())
    text.check_labels(at, "city", low, low + n - 1, rows[:, 0])
    labels, order = np.unique(rows[:, 0].astype(np.int64), return_index=True)
    if len(labels) < n:
        again = np.setdiff1d(np.arange(n), order)[0]
        raise LineError(at[again], f"city {rows[again, 0]:.0f} is listed twice")
    return Cities(rows[order, 1:], metric.lower(), None, labels)


def _scan(blocks: Iterable[Block], keys: _Keywords) -> tuple[NDArray[Any], NDArray[Any]]:
    """Fill in `keys`, and return the line and the value of each number in the data section."""
    where, values = array("I"), array("d")
    reading, columns = False, None
    for at, line in (line for block in blocks for line in text.lines(*block)):
        keys.at = at
        if match := KEYWORD.match(line.upper()):
            key, value, reading = match[1], " ".join(text.fields(match[2])), False
            if key == "EOF":
                break
            if key in keys:
                raise LineError(at, f"{key} was already given on line {keys[key][0]}")
            keys[key] = at, value
            if key == "TYPE":
                keys.choice(key, ["TSP"])
            elif key in SECTIONS:
                metric, _, section = keys.problem()
                reading, columns = key == section, 1 + AXES[metric] if metric in AXES else None
            elif key.endswith("_SECTION"):
                raise LineError(at, f"{text.quote(key)} is unsupported")
        # A section may open with column headings.
        elif reading and (values or any(map(text.is_number, text.fields(line)))):
            row = text.numbers(at, line, columns, finite=columns is not None)
            values.extend(row)
            where.extend([at] * len(row))
    return np.frombuffer(where, "I"), np.frombuffer(values)


def _matrix(
    at: NDArray[np.uint32], values: NDArray[np.float64], header: int, n: int, layout: str
) -> NDArray[np.float64]:
    full, diagonal = layout == "FULL_MATRIX", "DIAG" in layout
    total = n * n if full else n * (n - 1) // 2 + n * diagonal
    text.check_total(at, header, total, f"{layout} distances")
    # One triangle by columns is the other by rows.
    lower = np.tri(n, k=n if full else diagonal - 1, dtype=bool)
    listed = lower if layout.startswith("LOWER") == layout.endswith("ROW") else lower.T
    on_diagonal = np.eye(n, dtype=bool)[listed]
    values[on_diagonal] = 0  # often inf, to forbid staying put
    if (wrong := ~((values >= -checks.LARGEST) & (values <= checks.LARGEST))).any():
        raise text.not_finite(at[wrong.argmax()], str(values[wrong.argmax()]))
    if (wrong := values < 0).any():
        raise LineError(at[wrong.argmax()], f"the distance {values[wrong.argmax()]:g} is negative")
    if not full:
        matrix = np.zeros((n, n))
        matrix[listed] = matrix.T[listed] = values
        return matrix
    try:
        return checks.distances("distances", values.reshape(n, n))
    except checks.BadDistance as error:
        j, i = error.index
        cause = f"the matrix is asymmetric: {i + 1} to {j + 1} differs from the way back"
        raise LineError(at[i * n + j], cause) from None
