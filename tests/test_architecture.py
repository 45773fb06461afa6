"""The shape that docs/architecture.md describes."""

import ast
import re

import pytest
from harness import TESTS

from pytemper.core.model import MODELS

SOURCE = TESTS.parent / "pytemper"
PAGE = (TESTS.parent / "docs/architecture.md").read_text().split("## Folders")[1].split("\n## ")[0]
ROWS = [re.findall(r"`(\w+)/?`", row) for row in re.findall(r"^\| (`.*?) \|", PAGE, re.M)]
FAMILIES = {"spins", "densities", "tours", "problems"}
FILES = sorted(path for path in SOURCE.rglob("*.py") if not path.match("pytemper/__*__.py"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(SOURCE)))


def part_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def imported_by(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            for alias in node.names:
                yield ".".join(filter(None, [getattr(node, "module", ""), alias.name])).split(".")


@each_file
def test_imports_run_down_the_table(path):
    """So no folders import each other in a circle, and no family imports another."""
    text, part, order = path.read_text(), part_of(path), [name for row in ROWS for name in row]
    modules = list(imported_by(text))
    ours = {module[1] for module in modules if module[0] == "pytemper"} - {part}
    assert ours <= set(order[order.index(part) :])
    assert part not in FAMILIES or not ours & FAMILIES
    assert part == "storage" or all(module[0] != "h5py" for module in modules)
    assert part == "parallel" or not re.search(r"(import|from) mpi4py|\.comm\b|mpi\(\)", text)


@each_file
def test_only_its_own_family_knows_a_kind_of_model(path):
    if part_of(path) in ("core", "methods", "results", "reports", "analysis"):
        text = path.read_text()
        kinds = "|".join(map(re.escape, MODELS))
        assert not re.search(rf"""["']({kinds})["']""", text)
        assert not re.search(r"isinstance\([\w.]*model\b|type\([\w.]*model\)", text)
