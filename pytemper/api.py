"""The Python calls: `run`, `solve` and `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from pytemper import checks
from pytemper.job import Job
from pytemper.methods import Method
from pytemper.models import Model
from pytemper.parallel.world import World
from pytemper.results import Result, Study, result_of
from pytemper.runner import SOLE_RUN, execute
from pytemper.storage.file import Snapshot


def run(
    model: Model,
    method: Method | None = None,
    sweeps: int | None = None,
    seed: int | None = None,
    output: str | PathLike[str] | None = None,
    time_limit: float | None = None,
    comm: Any = None,
    *,
    evaluations: int | None = None,
    tune_sweeps: int | None = None,
    measure_every: int | None = None,
    checkpoint_every: float = Job.checkpoint_every,
    chains: int | None = None,
    initial_state: Any = None,
    trace_points: int = Job.trace_points,
    draw_limit: int = Job.draw_limit,
    progress: bool = False,
) -> Result:
    """Run `method` on `model` for `sweeps` sweeps, tuning and burn-in included.

    A density may be given `evaluations` over all its chains instead.
    With an `output`, the run checkpoints there, and the same call resumes or extends it. At
    `time_limit` seconds, or on SIGINT, SIGTERM or SIGUSR1, it stops with `finished` false. Every
    rank of `comm` (by default, all) must make the same call, and gets the same result.
    """
    options = {"sweeps": sweeps, "seed": seed, "time_limit": time_limit, "chains": chains}
    options |= {"tune_sweeps": tune_sweeps, "measure_every": measure_every}
    options |= {"checkpoint_every": checkpoint_every, "trace_points": trace_points}
    options |= {"evaluations": evaluations, "draw_limit": draw_limit}
    return _execute(model, method, output, comm, progress, initial_state=initial_state, **options)


def solve(
    model: Model,
    sweeps: int | None = None,
    time_limit: float | None = None,
    target: float | None = None,
    seed: int | None = None,
    output: str | PathLike[str] | None = None,
    comm: Any = None,
    *,
    evaluations: int | None = None,
    tune_sweeps: int | None = None,
    checkpoint_every: float = Job.checkpoint_every,
    chains: int | None = None,
    initial_state: Any = None,
    progress: bool = False,
) -> Result:
    """Search for the lowest energy of `model`: see `best_energy` and `best_state`.

    The budget is `sweeps` or `evaluations`, or else `time_limit` seconds, or else set by the
    model. The search ends early at an energy of `target` or less. Other arguments are as in `run`.
    """
    options = {"sweeps": sweeps, "seed": seed, "time_limit": time_limit, "target": target}
    options |= {"checkpoint_every": checkpoint_every, "initial_state": initial_state}
    options |= {"evaluations": evaluations, "chains": chains, "tune_sweeps": tune_sweeps}
    return _execute(model, None, output, comm, progress, task="solve", **options)


def _execute(
    model: Model, method: Method | None, output: Any, comm: Any, progress: bool, **options: Any
) -> Result:
    world = World.of(comm)
    job = world.together(lambda: Job(model, method, **options))
    return execute({SOLE_RUN: job}, output, world, progress)[SOLE_RUN]


def load(path: str | PathLike[str], run: str | None = None) -> Any:
    """The `Result` in a file, finished or not.

    Of a file with several runs, the one named by `run`, or else a `Study` of them all.
    """
    snapshot = Snapshot(Path(path).expanduser()).verify()
    names = list(snapshot.jobs())
    if run is not None and run not in names:
        raise ValueError(f"{path} has no run named {run!r}: {checks.hint(run, names)}")
    if run is not None or names == [SOLE_RUN]:
        return result_of(snapshot.read(run or SOLE_RUN))
    return Study({name: result_of(snapshot.read(name)) for name in names})
