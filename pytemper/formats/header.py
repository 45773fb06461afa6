"""What stands above the `i j value` lines of an edge list."""

import re
from dataclasses import dataclass

from pytemper.formats.instances import MOST_EDGES, MOST_NODES
from pytemper.formats.text import LineError, count, fields, is_number, lines, quote

VARTYPE = re.compile(r'[\s"]*#.*?vartype[\s,;]*[:=][\s,;]*(\w*)', re.IGNORECASE)
# Whole-number values in the first column would pass for nodes.
VALUE_FIRST = re.compile(r"\w+ (i j|u v|from to|source target|row col(umn)?|node_?1 node_?2)")


@dataclass
class Header:
    shape: str = ""  # of the size line: "n", "n m", "p qubo" or none
    at: int = 1  # the size line, or without one the first edge
    nodes: int = 0
    edges: int | None = None
    vartype: str = ""
    vartype_at: int = 0
    length: int = 0  # in lines


def read_header(text: str) -> Header:
    """Of a file that starts with `text`. Titles and column headings are passed over."""
    header = Header()
    for at, line in lines(1, text):
        words = fields(line.lower())
        if match := VARTYPE.match(line):
            vartype = match[1].upper()
            if vartype not in ("SPIN", "BINARY") or header.vartype not in ("", vartype):
                raise LineError(at, f"the vartype must be one of SPIN or BINARY: {quote(line)}")
            header.vartype, header.vartype_at = vartype, at
        elif line.lower().startswith("%%matrixmarket"):
            raise LineError(at, "Matrix Market files are not supported")
        elif VALUE_FIRST.fullmatch(" ".join(words)):
            raise LineError(at, f"the columns must be in the order i j value: {quote(line)}")
        elif not header.shape and (shape := _shape(words)):
            _read_sizes(header, at, shape, words)
        elif _is_data(words):
            header.at = header.at if header.shape else at
            return header
        header.length = at
    if not header.shape:
        raise LineError(header.length or 1, "found no `i j value` line of numbers up to here")
    return header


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
