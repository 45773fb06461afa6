"""What surrounds the sweeps: start-up, each way in, checkpoints, stops, `report` and `plot`.

Times are of whole commands, the shortest of three. A stop is timed from SIGUSR1 to the exit.
"""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dimod
import numpy as np
from common import against, heading, row, seconds

import pytemper as pt
from pytemper.ocean import TemperingSampler
from pytemper.running import jobfile

LATTICE = 'model.kind = "lattice"\nmodel.shape = '
TEMPERING = '\nmethod.kind = "simulated-tempering"'
# Each with the sweeps of about a second.
JOBS = {
    "256 x 256, simulated tempering": (f"{LATTICE}[256, 256]{TEMPERING}", 250_000),
    "32 x 32, parallel tempering": (f"{LATTICE}[32, 32]", 100_000),
    "8 x 8 x 8, 256 samples": (f"{LATTICE}[8, 8, 8]\nmodel.samples = 256", 20_000),
    "10-dimensional mixture": ('model = {kind = "density", log_prob = "mixture"}', 80_000),
    "tour of 1,000 cities": ('model = {kind = "tour", coordinates = "cities.npy"}', 100),
}
LARGE_JOBS = {
    "8 x 8 x 8, 10,240 samples": (f"{LATTICE}[8, 8, 8]\nmodel.samples = 10240", 2000),
    "32768 x 32768, Metropolis": (f'{LATTICE}[32768, 32768]\nmethod.kind = "metropolis"', 16),
}
COSTLY = """import time
def log_prob(x):
    time.sleep(0.005)
    return -x @ x
"""
COSTLY_JOB = 'model = {kind = "density", log_prob = "costly.py:log_prob", start = [1, 1, 1]}'


def command(*words: object, ranks: int = 1) -> list[str]:
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, sys.executable, "-m", "pytemper", *map(str, words)]


def shell(*words: object, ranks: int = 1) -> float:
    def call() -> None:
        if words[0] == "run":
            Path("job.h5").unlink(missing_ok=True)
        subprocess.run(command(*words, ranks=ranks), check=True, capture_output=True)

    return seconds(call)


def write_job(text: str, sweeps: int) -> None:
    Path("job.h5").unlink(missing_ok=True)
    Path("job.toml").write_text(f"seed = 1\nsweeps = {sweeps}\n{text}")


def stop(ranks: int, after: float) -> float:
    Path("job.h5").unlink(missing_ok=True)
    words = command("run", "job.toml", "--set=sweeps=1e9", "--set=tune_sweeps=50", ranks=ranks)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        time.sleep(after)
        began = time.perf_counter()
        job.send_signal(signal.SIGUSR1)
        assert job.wait() == 75
        return time.perf_counter() - began


def ways_in() -> None:
    columns = "Python", "command", "2 ranks", "report", "plot", "stop (target)", "on 2 ranks"
    heading("Seconds", "job", *columns, "file, MB")
    for name, (text, sweeps) in (JOBS | LARGE_JOBS).items():
        write_job(text, sweeps)
        job = jobfile.read_jobs(Path("job.toml"))[0]["run"]
        times = [seconds(pt.run, job.model, job.method, sweeps, 1)]
        times += [shell("run", "job.toml", ranks=ranks) for ranks in (1, 2)]
        times += [shell(word, "job.h5") for word in ("report", "plot")]
        size = Path("job.h5").stat().st_size / 1e6
        stops = [stop(ranks, 2 + times[1]) for ranks in (1, 2)]
        cells = (against(t, 1, ".2f", most=True) if name in JOBS else f"{t:.2f}" for t in stops)
        row(name, *(f"{t:.2f}" for t in times), *cells, f"{size:.1f}")
    write_job(COSTLY_JOB, 1)
    stops = (against(stop(ranks, 2), 1, ".2f", most=True) for ranks in (1, 2))
    row("density of 5 ms a call", *[""] * 5, *stops, "")


def start_up() -> None:
    heading("Start-up", "command", "seconds")
    bare = seconds(subprocess.run, [sys.executable, "-c", "import numpy, h5py"])
    row("Python, NumPy and h5py alone", f"{bare:.2f}")
    write_job(f"{LATTICE}[4, 4]", 10)
    for ranks in (1, 2, 16):
        row(f"a tiny job on {ranks} ranks", f"{shell('run', 'job.toml', ranks=ranks):.2f}")


def ocean() -> None:
    heading("A dimod call of 16 reads of 1,000 sweeps", "variables", "seconds", "flips/ns")
    for nodes in (21, 2001, 200_001):
        ends, signs = np.arange(3 * nodes) % nodes, np.resize([1.0, -1, -1, 1, 1], 3 * nodes)
        others = (ends + np.random.default_rng(1).integers(1, nodes, len(ends))) % nodes
        bqm = dimod.BQM.from_numpy_vectors(np.zeros(nodes), (ends, others, signs), 0, "SPIN")
        taken = seconds(TemperingSampler().sample, bqm, num_reads=16, num_sweeps=1000, seed=1)
        row(f"{nodes:,}", f"{taken:.4f}", f"{16_000 * nodes / taken / 1e9:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        np.save("cities.npy", np.random.default_rng(1).random((1000, 2)))
        Path("costly.py").write_text(COSTLY)
        start_up()
        ways_in()
        ocean()
