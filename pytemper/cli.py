"""The command line. Exit status: 0 finished, 2 bad input, 75 stopped early, 1 anything else."""

import argparse
import contextlib
import json
import math
import operator
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from pytemper.api import load
from pytemper.formats import FORMATS
from pytemper.parallel import launch
from pytemper.parallel.world import World
from pytemper.reports import tables
from pytemper.reports.text import report
from pytemper.results import Result
from pytemper.running import jobfile
from pytemper.running.instances import read
from pytemper.running.job import Job
from pytemper.running.progress import discard, tell
from pytemper.running.runner import SOLE_RUN, execute
from pytemper.running.stopping import Alarm

FINISHED, FAILED, BAD_INPUT, STOPPED = 0, 1, 2, 75


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def _duration(text: str) -> float:
    """A time as Slurm and PBS print it."""
    if text.strip().upper() in ("UNLIMITED", "NOT_SET"):
        return math.inf
    found = re.fullmatch(r"(?:(?:(?:(\d+)-)?(\d+):)?(\d+):)?(\d+\.?\d*)", text.strip())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is neither [[D-]H:]M:S nor seconds")
    return sum(map(operator.mul, map(float, found.groups("0")), (86400, 3600, 60, 1)))


def _parser() -> argparse.ArgumentParser:
    about = "Tempering Monte Carlo. With no command, runs the 1992 experiment into pytemper.h5."
    parser = _Parser(prog="pytemper", description=about)
    parser.add_argument("--version", action="version", version=version("pytemper"))
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run a job file, or carry on with it")
    run.add_argument("job", type=Path, metavar="JOB.toml")
    run.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="default: JOB.h5, here")
    run.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key")
    run.add_argument("--time-limit", type=float, metavar="S", help="stop after S seconds")
    run.add_argument(
        "--wall-time",
        type=_duration,
        default=math.inf,
        metavar="T",
        help="end within [[D-]H:]M:S, or seconds",
    )
    run.add_argument("--checkpoint-every", type=float, metavar="S", help="default: 60 or more")
    run.set_defaults(command=_run)

    solve = commands.add_parser("solve", help="search for the best solution of an instance file")
    solve.add_argument("file", type=Path, metavar="FILE")
    solve.add_argument("--format", help=f"one of {', '.join(FORMATS)}")
    solve.add_argument("--maximize", action="store_true", help="Max-Cut always is")
    solve.add_argument("--time-limit", type=float, metavar="S", help="search for S seconds")
    solve.add_argument("--sweeps", type=float, metavar="N", help="search for N sweeps")
    solve.add_argument("--target", type=float, metavar="V", help="stop at this objective")
    solve.add_argument("--seed", type=int, metavar="N")
    solve.add_argument("--json", action="store_true", help="print the answer as JSON")
    solve.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="checkpoint here")
    solve.set_defaults(command=_solve)

    show = commands.add_parser("report", help="print progress and results, pooled over seeds")
    show.add_argument("files", type=Path, nargs="+", metavar="OUT.h5")
    show.add_argument("--run", metavar="NAME", help="only this run of several")
    forms = show.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the summary as JSON")
    forms.add_argument(
        "--csv", nargs="?", const="observables", choices=tables.TABLES, help="print a table as CSV"
    )
    show.set_defaults(command=_report)

    plot = commands.add_parser("plot", help="draw the pictures that suit the runs")
    plot.add_argument("files", type=Path, nargs="+", metavar="OUT.h5")
    plot.add_argument("-o", "--output", type=Path, metavar="PICTURE", help="default: OUT.png")
    plot.set_defaults(command=_plot)
    return parser


def _run(arguments: argparse.Namespace, world: World, alarm: Alarm) -> int:
    alarm.allow(arguments.wall_time)
    alarm.began = time.monotonic()  # a time limit leaves out the start of MPI
    limits = {key: getattr(arguments, key) for key in ("time_limit", "checkpoint_every")}
    settings = [*map(jobfile.parse_setting, arguments.set)]
    settings.append({key: value for key, value in limits.items() if value is not None})
    jobs, named = world.together(lambda: jobfile.read_jobs(arguments.job, settings))
    output = arguments.output or named or Path(f"{arguments.job.stem}.h5")
    results = execute(jobs, output, world, alarm, verbose=True, keep=False)
    finished = all(result.finished for result in results.values())
    again = "" if finished else " Stopped early: the same command carries on."
    saved = f"\n\nSaved in {output}.{again}"
    return _conclude(world, finished, lambda: report(load(output), len(jobs) > 1) + saved)


def _solve(arguments: argparse.Namespace, world: World, alarm: Alarm) -> int:
    def job() -> Job:
        model = read(arguments.file, arguments.format, arguments.maximize)
        options = {key: getattr(arguments, key) for key in ("time_limit", "sweeps", "seed")}
        if arguments.target is not None:
            options["target"] = model.energy_at(arguments.target)
        return Job(model, task="solve", **options)

    chosen = world.together(job)
    # Reading the file counts towards the time limit, but the search gets at least a tenth of it.
    alarm.began = max(alarm.began, time.monotonic() - 0.9 * (chosen.time_limit or 0))
    (result,) = execute(
        {SOLE_RUN: chosen}, arguments.output, world, alarm, not arguments.json
    ).values()
    return _conclude(world, result.finished, lambda: _answer(chosen.model, result, arguments.json))


def _answer(model: Any, result: Result, as_json: bool) -> str:
    objective, solution = model.objective(result.best_state), model.solution(result.best_state)
    facts = {"finished": result.finished, "sweeps": result.sweeps, "seed": result.seed}
    if as_json:
        return json.dumps(
            {"objective": objective, "solution": solution, **facts, "machine": result.machine}
        )
    rows = (
        map("{} {}".format, solution, solution.values())
        if isinstance(solution, dict)
        else map(str, solution)
    )
    return "\n".join(
        [*rows, f"# objective {objective:.15g}; {result.sweeps:,} sweeps, seed {result.seed}"]
    )


def _conclude(world: World, finished: bool, words: Callable[[], str]) -> int:
    """Print on rank 0 while the others wait, and give the exit status."""
    # A launcher may kill the other ranks as soon as one exits with 75.
    try:
        if world.rank == 0:
            tell(words(), sys.stdout)
    finally:
        world.doze()
    return FINISHED if finished else STOPPED


def _report(arguments: argparse.Namespace, *_: object) -> int:
    found = load(arguments.files, arguments.run)
    if arguments.csv:
        tables.write_csv(found, arguments.csv, sys.stdout)
    else:
        print(json.dumps(found.summary(), indent=1) if arguments.json else report(found))
    sys.stdout.flush()
    return FINISHED


def _plot(arguments: argparse.Namespace, *_: object) -> int:
    from pytemper.reports import plots

    picture = arguments.output or arguments.files[0].with_suffix(".png")
    plots.save(load(arguments.files), picture)
    tell(f"Saved in {picture}.", sys.stdout)
    return FINISHED


def _is_task_farm(arguments: argparse.Namespace, world: World) -> bool:
    """Whether shells under srun gave every rank its own output or, with none, its own input.

    Where srun sets up MPI by default, only this tells a task farm from one parallel run.
    """
    source = arguments.job if "job" in arguments else (arguments.file, arguments.seed)
    own = arguments.output or source
    tasks = world.gather(own if launch.by_shell_under_srun() else None)
    return len(set(tasks)) == world.size


def _open_closed_streams() -> None:
    """After `2>&-`, the next file opened would become standard error and get its messages."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    words = words or ["run", str(jobfile.BUILT_IN), "-opytemper.h5"]
    asks_for_help = any(word == "-h" or re.fullmatch("--h(e|el|elp)?", word) for word in words)
    parallel = words[0] in ("run", "solve") and not asks_for_help
    if not parallel and launch.repeats_rank_zero():
        return FINISHED
    _open_closed_streams()
    world, alarm = World(), Alarm()
    try:
        # Signals are noted from before MPI starts, which on many nodes takes a while.
        with alarm.listening() if parallel else contextlib.nullcontext():
            world = World.of() if parallel else world
            arguments = world.together(lambda: _parser().parse_args(words))
            if world.size > 1 and _is_task_farm(arguments, world):
                world = World()
            return arguments.command(arguments, world, alarm)
    except BrokenPipeError:
        discard(sys.stdout)
        return FAILED
    except (ValueError, OSError) as error:
        if world.rank == 0:
            tell(f"pytemper: {error}", sys.stderr)
        return BAD_INPUT if isinstance(error, ValueError) else FAILED
    except Exception as error:
        world.abort_unless_shared(error)
        raise
