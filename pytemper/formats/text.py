"""Lines and numbers, as people save them. `at` is always a line's number, counted from 1."""

import re
import reprlib
from collections.abc import Iterator
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from pytemper import checks

BLOCK = 2**20
SEPARATORS = str.maketrans(',;"', "   ")
# A spreadsheet's error, such as #N/A, stands for a missing number and starts no comment.
CELL_ERROR = r"N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?"
COMMENT = re.compile(rf'^[\s"]*(%|//|[cC](?![^\s,;"])).*|#(?!(?i:{CELL_ERROR})).*')
# A bare comma between digits, next to a separator of another kind.
DECIMAL_COMMA = re.compile(r'\d(?:[ \t;"]+[-+]?\d+,\d|,\d+[ \t;"]+[-+]?\d)')
Block = tuple[int, str]


class LineError(ValueError):
    def __init__(self, at: int, cause: str) -> None:
        super().__init__(f"line {at}: {cause}")


def blocks(file: TextIO) -> Iterator[Block]:
    """Runs of whole lines, each with the number of its first."""
    at = 1
    while text := file.read(BLOCK):
        if "\0" in text:
            raise LineError(at + text.count("\n", 0, text.index("\0")), "binary data, not text")
        text += file.readline()
        yield at, text
        at += text.count("\n")


def lines(at: int, text: str) -> Iterator[tuple[int, str]]:
    # splitlines would also break at form feeds, and so disagree with editors' line numbers.
    return enumerate(text.removesuffix("\n").split("\n"), at)


def fields(line: str) -> list[str]:
    return COMMENT.sub("", line).translate(SEPARATORS).split()


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def has_decimal_comma(text: str) -> bool:
    return "," in text and any(c in text for c in ' \t;"') and bool(DECIMAL_COMMA.search(text))


def numbers(at: int, line: str, columns: int | None = None, finite: bool = True) -> list[float]:
    """The numbers on a line: none if it is blank or a comment, and otherwise `columns` of them."""
    words = fields(line)
    if words and has_decimal_comma(COMMENT.sub("", line)):
        raise LineError(at, f"{quote(line)} has a comma in a number: write 1234.5, with a point")
    try:
        row = [float(word) for word in words]
    except ValueError:
        word = next(word for word in words if not is_number(word))
        raise LineError(at, f"{quote(word)} is not a number") from None
    if row and columns and len(row) != columns:
        raise LineError(at, f"expected {columns} numbers, not {len(row)}: {quote(line)}")
    for word, value in zip(words, row, strict=True):
        if finite and not abs(value) <= checks.LARGEST:
            raise not_finite(at, word)
    return row


def not_finite(at: int, word: str) -> LineError:
    return LineError(at, f"{quote(word)} is not a finite number within {checks.LARGEST:g}")


def count(at: int, name: str, word: str, low: int, high: int) -> int:
    """A size that a header claims."""
    try:
        return checks.whole(name, float(word) if is_number(word) else word, low, high)
    except ValueError as error:
        raise LineError(at, str(error)) from None


def check_labels(
    at: NDArray[np.uint32], noun: str, low: int, high: int, *columns: NDArray[np.float64]
) -> None:
    """Refuse the first row with a label that is not a whole number from `low` to `high`."""
    wrong = [(labels < low) | (labels > high) | (labels != labels.round()) for labels in columns]
    found = [(bad.argmax(), k) for k, bad in enumerate(wrong) if bad.any()]
    if found:
        row, k = min(found)
        cause = f"is not a whole number from {low} to {high}"
        raise LineError(at[row], f"{noun} {columns[k][row]:.16g} {cause}")


def check_total(at: NDArray[np.uint32], header: int, total: int, noun: str) -> None:
    """`at` has the line of each item, and line `header` promised `total` of them."""
    promised = f"the {total:,} {noun} promised by the header on line {header}"
    if len(at) > total:
        raise LineError(at[total], f"there are {len(at):,}, more than {promised}")
    if len(at) < total:
        last = at[-1] if len(at) else header
        raise LineError(last, f"the data end after {len(at):,} of {promised}; is it truncated?")


def quote(text: str) -> str:
    return reprlib.repr(text.strip())
