"""Every example in the manual runs, and its links lead somewhere."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ENVIRONMENT

from pytemper.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKS = {"sbatch": pytest.mark.slurm, "mpirun": pytest.mark.crowded}
MARKS |= dict.fromkeys(["class Queens", "queens.py:Queens"], pytest.mark.validation)  # slow ones
EXAMPLES = [
    pytest.param(*block, id=f"{page.stem}-{n}", marks=[MARKS[w] for w in MARKS if w in block[1]])
    for page in PAGES
    for n, block in enumerate(re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S))
    if "&& pytest" not in block[1]  # that one is running
]
# Small stand-ins for the files that a reader brings.
FILES = {
    "G22.txt": "3 3\n1 2 1\n2 3 1\n1 3 1\n",
    "problem.qubo": "p qubo 0 2 2 1\n0 0 2098\n1 1 -1\n0 1 -3\n",
    "berlin52.tsp": "TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\n"
    "NODE_COORD_SECTION\n1 0 0\n2 0 3\n3 4 0\n",
    "glass.toml": 'sweeps = 2000\nmodel = {kind = "lattice", shape = [4, 4, 4], samples = 8}',
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """As a reader's, but the study that takes minutes is cut short."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "jobs", "jobs")
    shutil.copy("jobs/queens.py", ".")
    study = Path("jobs/ea3d.toml")
    study.write_text(re.sub(r"sweeps = [\d_]+", "sweeps = 1000", study.read_text()))
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, capfd, request):
    if language == "python":
        exec(code, {"__name__": "__main__"})
    elif language == "toml":
        Path("job.toml").write_text(code)
        assert main(["run", "job.toml"]) == 0
    else:
        assert language == "sh"
        environment = request.getfixturevalue("pbs") if ".pbs" in code else ENVIRONMENT
        if "sbatch" in code:
            environment = request.getfixturevalue("slurm").environment | {"SBATCH_WAIT": "1"}
        commands = re.sub(r".*pip install \S+ \S+ && ", "", code)
        subprocess.run(["bash", "-ec", commands], env=environment, check=True, timeout=300)
    assert capfd.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert re.search(f"^#+ {anchor.replace('-', ',? ')}$", path.read_text(), re.I | re.M)
