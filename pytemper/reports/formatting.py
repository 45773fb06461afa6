"""Numbers and tables as text."""

import math
from collections.abc import Sequence
from typing import Any


def with_error(mean: float, error: float) -> str:
    """Such as -1.2345(67)."""
    if not math.isfinite(mean):
        return "-"
    if not 1e-12 < error < 10:
        return f"{mean + 0:.6g}" + ("" if error < 10 else f"({error:.0f})".replace("inf", "?"))
    digits = 1 - math.floor(math.log10(error))
    return f"{mean:.{digits}f}({error * 10**digits:.0f})"


def aligned(rows: Sequence[Sequence[str]], left: int = 0) -> list[str]:
    """Lines in which the first `left` columns are flush left, and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides: list[Any] = [str.ljust if i < left else str.rjust for i in range(len(widths))]
    return [
        "  ".join(side(*cell) for side, *cell in zip(sides, row, widths, strict=True)).rstrip()
        for row in rows
    ]


def columns_of(columns: dict[str, Any], left: int = 0) -> list[str]:
    """The same, of columns by their headings."""
    return aligned([list(columns), *zip(*columns.values(), strict=True)], left)
