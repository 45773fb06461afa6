"""Job files and commands."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import fingerprint

import pytemper as pt
from pytemper.cli import main
from pytemper.running import jobfile

JOB = """seed = 7
sweeps = 3_000

[model]
kind = "lattice"
shape = [8, 8]
couplings = "bimodal"

[method]
kind = "simulated-tempering"
t_min = 1.0
t_max = 2.5
"""
STUDY = """seed = 1
sweeps = 6000
model = {kind = "lattice", couplings = "gaussian", samples = 300}
method = {kind = "parallel-tempering", t_min = 0.5, t_max = 1.8}
runs."=small $".model.shape = [3, 3, 3]
runs.Large.model.shape = [5, 5, 5]
"""


@pytest.fixture
def pytemper(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(JOB)

    def call(*words, status=0):
        assert main(words) == status
        out, err = capsys.readouterr()
        return err if status == 2 else out

    return call


def same_as_python(path, lattice=None):
    expected = pt.run(lattice or pt.Lattice((8, 8)), pt.SimulatedTempering(1, 2.5), 3000, 7)
    return fingerprint(pt.load(path)) == fingerprint(expected)


def test_run_report_and_plot(pytemper):
    assert "round trips" in pytemper("run", "job.toml")
    assert same_as_python("job.h5")
    assert json.loads(pytemper("report", "job.h5", "--json")) == pt.load("job.h5").summary()
    assert "specific heat" in pytemper("report", "job.h5")
    rows = list(csv.DictReader(io.StringIO(pytemper("report", "job.h5", "--csv"))))
    assert [float(row["energy"]) for row in rows] == pt.load("job.h5").mean("energy").tolist()
    pytemper("plot", "job.h5")
    assert Path("job.png").read_bytes().startswith(b"\x89PNG")
    assert "must end in" in pytemper("plot", "job.h5", "-o", "job.h5", status=2)


def test_the_built_in_job_names_its_algorithms(pytemper):
    rows = pytemper().splitlines()[2:5]
    assert "simulated annealing" in rows[0]
    assert "NOT equilibrated" in rows[1]
    assert "reheating with merges" in rows[2]
    runs = pt.load("pytemper.h5").summary()["runs"]
    assert min(runs, key=lambda name: runs[name]["best_energy"]) == "reheating"
    assert pt.load("pytemper.h5", run="annealing").best_state.shape == (256, 256)
    assert "searching" not in pytemper("report", "pytemper.h5")
    pytemper("plot", "pytemper.h5", "-o", "paper.svg")
    assert all(name in Path("paper.svg").read_text() for name in runs)


def test_a_study_of_several_sizes(pytemper):
    Path("study.toml").write_text(STUDY)
    pytemper("run", "study.toml", "--time-limit", "0", status=75)
    assert "not started" in pytemper("report", "study.h5")
    assert json.loads(pytemper("report", "study.h5", "--json"))["finished"] is False
    assert "xi/L of L = 3 and 5 cross at T = " in pytemper("run", "study.toml")
    study = pt.load("study.h5")
    assert [c["observable"] for c in study.summary()["crossings"]] == ["xi_over_l", "u4"]
    tables = {
        name: list(csv.DictReader(io.StringIO(pytemper("report", "study.h5", "--csv", name))))
        for name in ("observables", "samples", "overlaps", "crossings")
    }
    assert tables["observables"][0]["run"] == "'=small $"
    assert float(tables["samples"][-1]["q2"]) == study["Large"].mean("q2", sample=299)[-1]
    assert tables["crossings"][0]["large"] == "5"
    pytemper("plot", "study.h5", "-o", "study.svg")
    for title in ("Overlaps", "Equilibration", "Flow", "identity", "=small $"):
        assert title in Path("study.svg").read_text()
    small = study["=small $"]
    assert small.model.energy(small.best_state[17], 17) == pytest.approx(small.best_energy[17])


def test_a_stopped_job_carries_on_and_extends(pytemper):
    assert "same command" in pytemper(
        "run", "job.toml", "--time-limit", "0", "-o", "a b.h5", status=75
    )
    assert "still tuning" in pytemper("report", "a b.h5")
    pytemper("run", "job.toml", "-o", "a b.h5")
    assert same_as_python("a b.h5")
    pytemper("run", "job.toml", "-o", "a b.h5", "--set", "sweeps=4e3")
    assert pt.load("a b.h5").sweeps == 4000
    assert "different job" in pytemper(
        "run", "job.toml", "-o", "a b.h5", "--set", "model.seed=2", status=2
    )


def test_settings_and_arrays_beside_the_job_file(pytemper):
    Path("data").mkdir()
    Path("data/job.toml").write_text(JOB)
    couplings = np.random.default_rng(0).normal(size=(8, 8, 2))
    np.save("data/J.npy", couplings)
    pytemper("run", "data/job.toml", "--set", "model.couplings=J.npy")
    assert same_as_python("job.h5", pt.Lattice((8, 8), couplings))
    assert np.array_equal(pt.load("job.h5").model.couplings, couplings)


@pytest.mark.parametrize(
    "text",
    [
        JOB.replace("\n", "\r\n"),
        "\ufeff" + JOB,
        JOB.replace(" = ", "\t=\t").replace("\n", " \n\n"),
        JOB.upper(),
        JOB.replace("t_m", "T-m").replace("simulated-t", "Simulated_T").rstrip(),
    ],
    ids=["crlf", "bom", "tabs", "upper", "mixed"],
)
def test_job_files_as_people_save_them(text, pytemper):
    Path("job.toml").write_bytes(text.encode())
    pytemper("run", "job.toml")
    assert same_as_python("job.h5")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JOB.replace("t_min", "tmin"), "unknown key method.tmin: did you mean 't_min'?"),
        (JOB + "sweeps = 5", "method.sweeps: it belongs above the first table"),
        (JOB.replace("1.0", "-1.0"), "t_min must be positive"),
        (JOB.replace("1.0", "1,0"), "line 11"),
        (JOB.replace('"bimodal"', '"J.npy"'), "cannot read an array of numbers from J.npy"),
        (
            JOB.replace("[8, 8]", "[2]").replace('"bimodal"', "[[1], [nan]]"),
            "couplings[1, 0] must be finite",
        ),
        (JOB.replace("[8, 8]", "[250000, 250000]"), "too large for memory"),
        (JOB.replace("shape = [8, 8]", ""), "model.shape is missing"),
        (JOB.replace('kind = "lattice"', ""), "[model] needs a kind"),
        (JOB + "[runs.a]\n[runs.b]\nsweeps = 0", "run 'b': sweeps must be from 1"),
        ("Seed = 1\n" + JOB, "seed is given twice"),
        ("My job\n" + JOB, "line 1"),
        ("", "model is missing"),
        (JOB.encode("utf-16"), "not UTF-8 text"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_bad_job_file_gets_one_line(content, message, pytemper):
    Path("job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    said = pytemper("run", "job.toml", status=2)
    assert message in said
    assert said.count("\n") == 1
    assert not Path("job.h5").exists()


@pytest.mark.parametrize(
    "words",
    [
        ("run",),
        ("run", "none.toml"),
        ("run", "job.toml", "--set", "seed"),
        ("report", "job.toml"),
        ("rnu",),
    ],
)
def test_a_bad_command_gets_one_line(words, pytemper):
    assert pytemper(*words, status=2).count("\n") == 1


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr("pytemper.running.progress.FIRST_LINE_SECONDS", 0)
    pt.run(pt.Lattice((8, 8)), pt.Metropolis(), sweeps=1000, progress=True)
    log = capsys.readouterr().err
    assert "pytemper: sweep 1,000 of 1,000, measuring" in log
    assert "\r" not in log
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    pt.run(pt.Lattice((8, 8)), pt.Metropolis(), sweeps=1000, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("jobs/*.toml")), ids=lambda p: p.stem
)
def test_every_shipped_job_starts(path, pytemper):
    timed = 'task = "solve"' in path.read_text()
    pytemper("run", str(path), "--time-limit", "0", "-o", "out.h5", status=0 if timed else 75)
    assert list(jobfile.read_jobs(path)[0]) == list(
        pt.load("out.h5").summary().get("runs", ["run"])
    )


def test_no_parameter_takes_the_column_of_another(pytemper):
    names = ["temperature", "occupancy", "a_error", "a", "run", "size", "sample", "xi_over_l", "q2"]
    centres = np.arange(len(names))
    density = pt.Density(lambda x: -np.square(x - centres).sum(), [(-9, 19)] * 9, names=names)
    result = pt.run(density, pt.ParallelTempering(levels=2), 300, 1, "job.h5")

    def table(name):
        headings, *rows = csv.reader(io.StringIO(pytemper("report", "job.h5", "--csv", name)))
        assert len(set(headings)) == len(headings)
        return dict(zip(headings, zip(*rows, strict=True), strict=True))

    levels = table("observables")
    expected = {"temperature": result.temperatures, "occupancy": result.occupancy}
    expected |= {"a": result.mean("a"), "a_error": result.error("a"), "q2": result.mean("q2")}
    for name in ("temperature", "occupancy", "a_error", "run", "size"):
        expected |= {f"user_{name}": result.mean(name), f"user_{name}_error": result.error(name)}
    for heading, values in expected.items():
        assert list(map(float, levels[heading])) == values.tolist()
    assert set(table("draws")["run"]) == {"run"}
    assert list(map(float, table("draws")["user_size"])) == result.draws[..., 5].ravel().tolist()
    assert set(table("samples")["sample"]) == {"0"}
    assert pt.Study({"a": result, "b": result}).crossings() == []
