"""Opening an instance file, and telling its format."""

import re
from collections.abc import Iterator
from itertools import chain
from os import PathLike
from pathlib import Path

from pytemper import checks
from pytemper.formats.header import Header, read_header
from pytemper.formats.instances import Cities, Quadratic
from pytemper.formats.quadratic import read_quadratic
from pytemper.formats.text import Block, LineError, blocks
from pytemper.formats.tsplib import read_tsplib

FORMATS = ("maxcut", "ising", "qubo", "biqmac", "coo", "tsplib")
SUFFIXES = {f".{name}": name for name in FORMATS} | {".mc": "maxcut", ".tsp": "tsplib"}
TSPLIB = re.compile(r'^[ \t"]*(EDGE_WEIGHT_TYPE|NODE_COORD_SECTION)\b', re.I | re.M)


def read_instance(path: str | PathLike[str], format: str | None = None) -> Quadratic | Cities:
    """The instance in a UTF-8 text file, whose `format` may be left out if it is beyond doubt.

    Any fault is a one-line ValueError that names the file, the line and the cause.
    """
    path = Path(path)
    if format is not None:
        format = checks.choice("format", format, FORMATS)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _read(blocks(file), format, SUFFIXES.get(path.suffix.lower()))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: unpack it, or save it as UTF-8") from None
    except LineError as error:
        raise ValueError(f"{path}, {error}") from None


def _read(rest: Iterator[Block], format: str | None, by_suffix: str | None) -> Quadratic | Cities:
    _, start = next(rest, (1, ""))
    if not start.strip():
        raise LineError(1, "the file is empty")
    keyword = TSPLIB.search(start)
    if keyword and format not in (None, "tsplib"):
        at = start.count("\n", 0, keyword.start()) + 1
        raise LineError(at, f"{keyword[1]} belongs to format tsplib, not {format}")
    if keyword or (format or by_suffix) == "tsplib":
        return read_tsplib(chain([(1, start)], rest))
    header = read_header(start)
    body = header.length + 1, "".join(start.split("\n", header.length)[header.length :])
    return read_quadratic(header, chain([body], rest), format or _infer(header, by_suffix))


def _infer(header: Header, by_suffix: str | None) -> str:
    if header.shape == "p qubo":
        return "qubo"
    if header.vartype and not header.shape:
        return "coo"
    if header.shape == "n" and not by_suffix:
        return "ising"
    if by_suffix and by_suffix != "coo":
        return by_suffix
    # Nothing in the numbers decides: a Biq Mac matrix need not have a diagonal, and dimod writes
    # spin and binary models alike unless it is asked for the vartype.
    choices = "maxcut, biqmac or ising" if header.shape == "n m" else "ising (spins) or qubo (bits)"
    raise LineError(header.at, f"the format could be {choices}: pass format= or --format")
