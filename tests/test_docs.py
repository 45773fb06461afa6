"""Every Python example and job file in the manual runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from pytemper.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(*block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(
        re.findall(r"```(python|toml)\n(.*?)```", page.read_text(), re.S)
    )
    if "pt.read(" not in block[1] and ".py:" not in block[1]  # these need the reader's own files
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {"__name__": "__main__"})
    else:
        Path("job.toml").write_text(code)
        assert main(["run", "job.toml"]) == 0
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
