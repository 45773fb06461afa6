"""Results as CSV."""

import csv
import itertools
from typing import Any, TextIO

import numpy as np

from pytemper.reports.base import Columns, Named, report_of
from pytemper.results import Result, Study

TABLES = ("observables", "samples", "overlaps", "crossings", "draws", "solution")
PREFIX = "user_"


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _headings(columns: list[str | Named], users: set[str]) -> dict[str | Named, str]:
    """A heading for each column. A user's name that would repeat one is given a prefix."""
    suffixes: dict[str, list[str]] = {}
    headings: dict[str | Named, str] = {}
    for key in columns:
        if isinstance(key, Named) and key.name in users:
            suffixes.setdefault(key.name, []).append(key.suffix)
        else:
            headings[key] = key.name + key.suffix if isinstance(key, Named) else key
    taken = set(headings.values())
    for name in sorted(suffixes, key=len):
        stem = name
        while taken & (wanted := {_as_text(stem + suffix) for suffix in suffixes[name]}):
            stem = PREFIX + stem
        headings |= {Named(name, suffix): _as_text(stem + suffix) for suffix in suffixes[name]}
        taken |= wanted
    return {key: headings[key] for key in columns}


def _crossings(study: Study) -> list[Columns]:
    tables: list[Columns] = []
    for crossing in study.crossings():
        del crossing["runs"]
        row = dict(zip(("small", "large"), crossing.pop("sizes"), strict=True)) | crossing
        tables.append({key: [value] for key, value in row.items()})
    return tables


def write_csv(found: Result | Study, table: str, stream: TextIO) -> None:
    """One of TABLES, with the rows of all runs."""
    study = found if isinstance(found, Study) else Study({"run": found})
    tables = _crossings(study) if table == "crossings" else []
    users: set[str] = set()
    for name, result in study.runs.items():
        report = report_of(result)
        users.update(report.users_names())
        if rows := max(map(len, (columns := report.table(table)).values()), default=0):
            tables.append({"run": [_as_text(name)] * rows, "size": [result.system.side] * rows})
            tables[-1] |= columns
    if not tables:
        so_far = "" if found.finished else " so far"
        raise ValueError(f"these runs have no table of {table}{so_far}")
    headings = _headings(list(dict.fromkeys(itertools.chain(*tables))), users)
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(headings.values())
    for columns in tables:
        cells: list[Any] = [columns.get(key, []) for key in headings]
        lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in cells)
        writer.writerows(itertools.zip_longest(*lists))
