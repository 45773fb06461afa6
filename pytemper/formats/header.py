"""What stands above the `i j value` lines of an edge list."""

import re
from dataclasses import dataclass
from itertools import islice

from pytemper.formats.instances import MOST_EDGES, MOST_NODES
from pytemper.formats.text import COMMENT, LineError, count, fields, is_number, lines, quote

VARTYPE = re.compile(r'[\s"]*#.*?vartype[\s,;]*[:=][\s,;]*(\w*)', re.IGNORECASE)
# Whole-number values in the first or second column would pass for nodes.
NODE = r"(i|j|u|v|from|to|source|target|row|col|column|node_?[12])"
WRONG_ORDER = re.compile(
    r"\w+ (i j|u v|from to|source target|row col(umn)?|node_?1 node_?2)"
    rf"|{NODE} (value|weight|w|bias|coupling) {NODE}|(value|weight|bias|coupling) {NODE} {NODE}"
)
GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
# pandas heads unnamed columns with their numbers, and leaves the heading of its index empty.
COLUMN_NUMBERS = ["0", "1", "2"]
CSV_COLUMN_NUMBERS = re.compile(r'[,;]*"?0"?[,;]"?1"?[,;]"?2"?[,;]*')
EMPTY_FIRST_CELL = re.compile(r'("")?[,;\t ]')
ROWS_TO_INSPECT, MANY_ROWS = 1000, 10


@dataclass
class Header:
    shape: str = ""  # of the size line: "n", "n m", "p qubo" or none
    at: int = 1  # the size line, or without one the first edge
    nodes: int = 0
    edges: int | None = None
    vartype: str = ""
    vartype_at: int = 0
    length: int = 0  # in lines
    indexed: bool = False  # whether a row number precedes each edge
    may_be_numbered: bool = False  # the first edge is `0 1 2`: a heading if there is one too many


def read_header(text: str) -> Header:
    """Of a file that starts with `text`. Titles and column headings are passed over."""
    header, headed = Header(), False
    for at, line in lines(1, text):
        words = fields(line.lower())
        if match := VARTYPE.match(line):
            vartype = match[1].upper()
            if vartype not in ("SPIN", "BINARY") or header.vartype not in ("", vartype):
                raise LineError(at, f"the vartype must be one of SPIN or BINARY: {quote(line)}")
            header.vartype, header.vartype_at = vartype, at
        elif line.lower().startswith("%%matrixmarket"):
            raise LineError(at, "Matrix Market files are not supported")
        elif WRONG_ORDER.fullmatch(" ".join(words)):
            raise LineError(at, f"the columns must be in the order i j value: {quote(line)}")
        elif not header.shape and (shape := _shape(words)):
            _read_sizes(header, at, shape, words)
        elif len(words) == 3 and EMPTY_FIRST_CELL.match(line) and _heads_index(words, text, at):
            header.indexed = headed = True
        elif words == COLUMN_NUMBERS and not headed and _is_heading(header, line, text, at):
            headed = True
        elif _is_data(words) or _is_data(_cells(line)):
            if ";" in line:
                _check_points(text, at)
            header.may_be_numbered = words == COLUMN_NUMBERS and not headed
            header.at = header.at if header.shape else at
            return header
        elif len(_cells(line)) == 3:
            headed = True
        header.length = at
    if not header.shape:
        raise LineError(header.length or 1, "found no `i j value` line of numbers up to here")
    return header


def _cells(line: str) -> list[str]:
    """The fields of a line of CSV, which may hold spaces; none if the line is a comment."""
    cells = re.split("[,;]", COMMENT.sub("", line))
    return [cell for cell in (cell.strip(' \t"') for cell in cells) if cell]


def _check_points(text: str, first: int) -> None:
    """Spreadsheets that separate fields by semicolons may also write 1250 as 1.250."""
    values = {at: row[-1] for at, line in lines(1, text) if at >= first and (row := fields(line))}
    pointed = {at: value for at, value in values.items() if "." in value}
    if 0 < len(pointed) < len(values) and all(map(GROUPED_THOUSANDS.fullmatch, pointed.values())):
        at, value = next(iter(pointed.items()))
        whole = value.replace(".", "")
        raise LineError(at, f"the point in {value} could mark thousands: write {whole} or {value}0")


def _rows_below(text: str, at: int) -> list[list[str]]:
    rows = (fields(line) for _, line in islice(lines(1, text), at, None))
    return list(islice(filter(None, rows), ROWS_TO_INSPECT))


def _heads_index(words: list[str], text: str, at: int) -> bool:
    """Whether these three headings stand over four columns."""
    if _is_data(words) and words != COLUMN_NUMBERS:
        return False
    rows = _rows_below(text, at)
    return bool(rows) and all(len(row) == 4 for row in rows[:2])


def _is_heading(header: Header, line: str, text: str, at: int) -> bool:
    """Whether a first row `0 1 2` numbers the columns. Raises if it could as well be an edge."""
    rows = _rows_below(text, at)
    if header.edges is not None or not rows:
        return False
    if _shape(rows[0]) and not header.shape:
        return True  # an edge cannot come before the size line
    if all("." in row[0] for row in rows):
        return True  # an edge would be written as 0.0 1.0 2.0, like the others
    # pandas writes a column's values either all as integers or all as floats.
    whole = {row[-1].lstrip("+-").isdigit() for row in rows}
    # Instance files have spaces, so there it is suspect only as the one integer among many floats.
    odd_one = whole == {False} and ("\t" in line or len(rows) >= MANY_ROWS)
    if len(whole) > 1 or not (odd_one or CSV_COLUMN_NUMBERS.fullmatch(line.strip())):
        return False
    raise LineError(
        at,
        f"{quote(line)} could be an edge, or the header of column numbers that pandas writes: "
        "delete it if it is a header, or else put the line i,j,value above it",
    )


def _shape(words: list[str]) -> str:
    if words[:2] == ["p", "qubo"]:
        return "p qubo"
    if not all(map(is_number, words[:2])):
        return ""
    if any(is_number(word) or not word[0].isalpha() for word in words[2:]):
        return ""
    return ("", "n", "n m")[len(words[:2])]


def _read_sizes(header: Header, at: int, shape: str, words: list[str]) -> None:
    if shape == "p qubo" and len(words) != 6:
        raise LineError(at, "expected `p qubo topology maxNodes nNodes nCouplers`")
    nodes, *edges = words[3:] if shape == "p qubo" else words[:2]
    header.shape, header.at = shape, at
    header.nodes = count(at, "the header's node count", nodes, 1, MOST_NODES)
    if edges:
        header.edges = sum(count(at, "the header's edge count", m, 0, MOST_EDGES) for m in edges)


def _is_data(words: list[str]) -> bool:
    """Also true of an edge with one mistyped field, which must not pass for a title."""
    numeric = [is_number(word) for word in words]
    mistyped = len(words) == 3 and sum(numeric) == 2 and not words[0].endswith(":")
    return mistyped or (bool(words) and all(numeric[:2]))
