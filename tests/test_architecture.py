"""Imports run down the table in docs/architecture.md, and MPI and HDF5 each have one home."""

import re

import pytest
from harness import TESTS

SOURCE = TESTS.parent / "pytemper"
TABLE = re.findall(r"^\| (`.*?) \|", (TESTS.parent / "docs/architecture.md").read_text(), re.M)
PARTS = re.findall(r"`(\w+)/?`", " ".join(TABLE))
FILES = sorted(path for path in SOURCE.rglob("*.py") if not path.match("pytemper/__*__.py"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(SOURCE)))
def test_imports(path):
    text, part = path.read_text(), path.relative_to(SOURCE).parts[0].removesuffix(".py")
    imported = re.findall(r"(?:from|import) pytemper\.(\w+)", text)
    for names in re.findall(r"from pytemper import (.*)", text):
        imported += names.split(", ")
    assert set(imported) <= set(PARTS[PARTS.index(part) :])
    assert part == "storage" or not re.search(r"(import|from) h5py", text)
    assert part == "parallel" or not re.search(r"(import|from) mpi4py|\.comm\b|mpi\(\)", text)
