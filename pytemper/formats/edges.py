"""The `i j value` lines of an edge list, read at the speed of NumPy's parser."""

from array import array
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytemper import checks
from pytemper.formats.text import SEPARATORS, Block, has_decimal_comma, lines, numbers


def read_edges(blocks: Iterable[Block], indexed: bool) -> list[NDArray[Any]]:
    """Four columns: each edge's line number, and its i, j and value as finite doubles.

    If `indexed`, each line starts with a row number, which is dropped.
    """
    # These grow in place, where joining a list of NumPy arrays would double the memory.
    columns: list[array[Any]] = [array(code) for code in "Iddd"]
    for block in blocks:
        at, rows = _parse(*block, 3 + indexed)
        for column, part in zip(columns, (at, *rows.T[-3:]), strict=True):
            column.frombytes(np.asarray(part, column.typecode).tobytes())
    return [np.frombuffer(column, column.typecode) for column in columns]


def _parse(first: int, text: str, width: int) -> tuple[Any, NDArray[np.float64]]:
    plain = text.translate(SEPARATORS).rstrip()
    if plain and not has_decimal_comma(text):
        split = plain.split("\n")
        with suppress(ValueError):
            rows = np.loadtxt(split, comments=None, ndmin=2)
            if rows.shape[1] == width and np.abs(rows).max() <= checks.LARGEST:
                full = len(rows) == len(split)
                kept = np.arange(len(rows)) if full else np.flatnonzero([*map(str.strip, split)])
                return first + kept, rows
    # Only a block with a comment or a fault is read line by line.
    found = {at: row for at, line in lines(first, text) if (row := numbers(at, line, width))}
    return list(found), np.reshape(list(found.values()), (-1, width))
