"""The Python calls: `run`, `solve` and `load`."""

import os
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pytemper import checks
from pytemper.core.method import Method
from pytemper.core.model import Model
from pytemper.core.move import Move
from pytemper.parallel.world import World
from pytemper.results import Result, Study, pooling, result_of
from pytemper.running.job import Job
from pytemper.running.runner import SOLE_RUN, execute
from pytemper.running.stopping import Alarm, interruptible
from pytemper.storage.file import Snapshot

Location = str | PathLike[str]


def run(
    model: Model,
    method: Method | None = None,
    sweeps: int | None = None,
    seed: int | None = None,
    output: Location | None = None,
    time_limit: float | None = None,
    comm: Any = None,
    *,
    evaluations: int | None = None,
    ess: float | None = None,
    tune_sweeps: int | None = None,
    measure_every: int | None = None,
    checkpoint_every: float | None = None,
    chains: int | None = None,
    initial_state: Any = None,
    trace_points: int = Job.trace_points,
    draw_limit: int = Job.draw_limit,
    moves: Iterable[Move] = (),
    progress: bool = False,
) -> Result:
    """Run `method` on `model` for `sweeps` sweeps, tuning and burn-in included.

    A density, tour or problem may be given `evaluations` over all its chains instead. With neither,
    the run goes on in doubling rounds until it is certified, or to a cap. For a density that takes
    `ess` effective draws of every parameter, by default 4,000.

    With an `output`, the run checkpoints there, and the same call resumes or extends it. At
    `time_limit` seconds, or on SIGUSR1, it stops with `finished` false. On Ctrl-C it checkpoints
    and raises `Interrupted`; on SIGTERM it checkpoints and passes the signal on. Every rank of
    `comm` (by default, all) must make the same call, and gets the same result.
    """
    options: dict[str, Any] = {"sweeps": sweeps, "seed": seed, "time_limit": time_limit}
    options |= {"tune_sweeps": tune_sweeps, "measure_every": measure_every, "chains": chains}
    options |= {"checkpoint_every": checkpoint_every, "trace_points": trace_points}
    options |= {"evaluations": evaluations, "draw_limit": draw_limit, "moves": moves, "ess": ess}
    return _execute(model, method, output, comm, progress, initial_state=initial_state, **options)


def solve(
    model: Model,
    sweeps: int | None = None,
    time_limit: float | None = None,
    target: float | None = None,
    seed: int | None = None,
    output: Location | None = None,
    comm: Any = None,
    *,
    evaluations: int | None = None,
    tune_sweeps: int | None = None,
    checkpoint_every: float | None = None,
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
    def work(alarm: Alarm) -> Result:
        world = World.of(comm)
        job = world.together(lambda: Job(model, method, **options))
        result = execute({SOLE_RUN: job}, output, world, alarm, progress)[SOLE_RUN]
        alarm.caught.update(*world.gather(alarm.caught))  # a signal to one rank is for all
        return result

    return interruptible(work)


def load(path: Location | Iterable[Location], run: str | None = None) -> Any:
    """The `Result` in a file, finished or not.

    Of a file with several runs, the one named by `run`, or else a `Study` of them all. Of a list
    of files, the runs that differ only in their seeds are pooled. What happens to a file later
    does not affect its results.
    """
    paths: list[Any] = [path] if isinstance(path, str | PathLike) else list(path)
    by_name: dict[str, dict[str, Result]] = {}
    for each in dict.fromkeys(os.fspath(each) for each in paths):
        snapshot = Snapshot.load(Path(each).expanduser())
        names = list(snapshot.headings())
        if run is not None and run not in names:
            raise ValueError(f"{each} has no run named {run!r}: {checks.hint(run, names)}")
        for name in names if run is None else [run]:
            by_name.setdefault(name, {})[each] = result_of(snapshot.read(name))
    families = [(name, each) for name, runs in by_name.items() for each in pooling.families(runs)]
    if not families:
        raise ValueError("there are no files to load")
    folder = os.path.commonpath([Path(each).absolute().parent for each in paths])
    names, runs = [name for name, _ in families], {}
    for name, members in families:
        file = os.path.relpath(next(iter(members)), folder) + ", ..." * (len(members) > 1)
        label = name if names.count(name) == 1 else file if name == SOLE_RUN else f"{file}: {name}"
        runs[label] = pooling.pool(members)
    return runs[names[0]] if names in ([SOLE_RUN], [run]) else Study(runs)
