"""A job's runs from start to result: check them all, then resume, drive and store each in turn."""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

from pytemper import kernels
from pytemper.driver import Alarm, Status, drive
from pytemper.job import Job, describe, difference
from pytemper.methods.base import Plan, Sampler
from pytemper.methods.chains import Chains, sampler_of
from pytemper.parallel.world import World
from pytemper.progress import Progress
from pytemper.results import Result, result_of
from pytemper.storage.file import Output, Snapshot
from pytemper.storage.tree import Tree, assembled, drain, funnelled

SOLE_RUN = "run"


def execute(jobs: dict[str, Job], output: Any, world: World, verbose: bool) -> dict[str, Result]:
    """Run named jobs on all ranks of `world`. A run that never started has no result."""
    alarm = Alarm()
    with alarm.listening(), world.session() as world:
        return _Runner(jobs, output, world, alarm, verbose).results()


class _Runner:
    def __init__(
        self, jobs: dict[str, Job], output: Any, world: World, alarm: Alarm, verbose: bool
    ) -> None:
        self.jobs, self.world, self.alarm, self.verbose = jobs, world, alarm, verbose
        self.path = world.together(lambda: _check_path(output))
        self.output: Output | None = None
        self.recorded = world.on_root(self._open_output)
        self.plans = world.together(lambda: self._plans(self.recorded))
        # Rank 0's choice of any missing seed holds for all.
        seeds = world.share({name: plan.seed for name, plan in self.plans.items()})
        chosen = {name: self.recorded.get(name, {"seed": seed}) for name, seed in seeds.items()}
        self.plans = self._plans(chosen)
        self.described = {name: describe(self.plans[name], jobs[name].task) for name in jobs}
        everyone = world.gather([self.path, *(job for job, _ in self.described.values())])
        memory = world.memory()
        world.together(lambda: self._check(everyone, memory))

    def _open_output(self) -> dict[str, dict[str, Any]]:
        if self.path is None:
            return {}
        self.output = Output(self.path)
        last = self.output.last
        return {name: json.loads(job) for name, job in last.jobs().items()} if last else {}

    def _plans(self, recorded: dict[str, dict[str, Any]]) -> dict[str, Plan]:
        return {
            name: job.plan(recorded.get(name, {}), self.world.size)
            for name, job in self.jobs.items()
        }

    def _check(self, everyone: list[list[Any]], memory: int) -> None:
        """Find all that is wrong with any run before the first one sweeps."""
        kernels.check_choice()
        if any(theirs != everyone[0] for theirs in everyone):
            raise ValueError(
                "the ranks were given different jobs or outputs: for a run of its own on each "
                "rank, pass comm=MPI.COMM_SELF"
            )
        for name, old in self.recorded.items():
            self._check_same(name, old)
        for plan in self.plans.values():
            need = sampler_of(plan, self.world).memory()
            if need > memory:
                raise ValueError(
                    f"the model is too large for memory: a rank needs {need / 2**30:,.1f} GiB "
                    f"and has {memory / 2**30:,.1f} GiB; use more nodes"
                )

    def _check_same(self, name: str, old: dict[str, Any]) -> None:
        why: str | None = f"it has a run named {name!r}"
        if name in self.plans:
            plan, new = self.plans[name], self.described[name][0]
            why = difference(old, new | {key: old[key] for key in ("sweeps", "evaluations")})
            if not why and new != old and not plan.method.extendable:
                why = f"{difference(old, new)}, and {plan.method.kind} cannot be extended"
            if not why and self.output and self.output.last:
                stored = result_of(self.output.last.read(name))
                for unit in ("sweeps", "evaluations"):
                    if new[unit] not in (None, old[unit]) and getattr(stored, unit) > new[unit]:
                        why = f"it has run {getattr(stored, unit):,} {unit}, not {new[unit]:,}"
        if why:
            raise ValueError(f"{self.path} holds a different job ({why}): choose another output")

    def _heading(self, name: str) -> Tree:
        job, arrays = self.described[name]
        return {"job": json.dumps(job), "inputs": arrays}

    def _claim_output(self) -> None:
        """Record the runs that are new, which also shows that the file can be written."""
        assert self.output is not None
        self.output.tidy()
        try:
            if self.jobs.keys() != self.recorded.keys():
                new = {n: None if n in self.recorded else self._heading(n) for n in self.jobs}
                self.output.write(new)
            elif not os.access(self.output.path.parent, os.W_OK):
                raise OSError(f"cannot write {self.path}: its folder is read-only")
        except OSError as error:
            raise ValueError(str(error)) from None

    def results(self) -> dict[str, Result]:
        if self.path is not None:
            self.world.on_root(self._claim_output)
        results = {}
        for name in self.jobs:
            results[name] = self._result(name)
            if not results[name].finished:
                break
        return results

    def _result(self, name: str) -> Result:
        plan, world = self.plans[name], self.world
        ranks = sampler_of(plan, world).useful_ranks()
        workers, tree = world.split(world.rank >= ranks), Tree()

        def work() -> None:
            try:
                if world.rank < ranks:
                    tree.update(self._run(name, sampler_of(plan, workers)))
            except (ValueError, OSError) as error:
                world.abort_unless_shared(error)
                world.doze()
                raise
            world.doze()

        world.together(work)
        if self.path is None:
            return result_of(world.share(tree))
        return result_of(world.together(lambda: Snapshot(self.path).read(name)))  # type: ignore[arg-type]

    def _run(self, name: str, sampler: Sampler | Chains) -> Tree:
        """Drive one run. Without an output, return its tree on rank 0."""
        job, workers = self.jobs[name], sampler.world
        # The first run is charged for the planning, which on a large graph is no small part.
        began = self.alarm.began if name == next(iter(self.jobs)) else time.monotonic()
        saved = self._saved(name, workers)
        status = Status()
        if saved:
            status = Status(
                saved["finished"], saved["machine"]["seconds"], saved["machine"]["spent_budget"]
            )
        sampler.start(saved)
        before = saved and (saved["job"], sampler.sweep, status.finished)
        del saved

        def tree() -> Tree:
            machine = {
                "seconds": status.seconds,
                "spent_budget": status.spent_budget,
                "ranks": self.world.size,
                "instruction_set": kernels.instruction_set,
                "layout": json.dumps(sampler.layout),
            }
            return (
                self._heading(name)
                | sampler.save()
                | {"finished": status.finished, "machine": machine}
            )

        def checkpoint() -> None:
            if self.path is not None:
                self._write(name, tree(), workers)

        label = "pytemper" if name == SOLE_RUN else name
        progress = Progress(label, self.world.size, workers.rank == 0, self.verbose)
        with contextlib.closing(progress):
            drive(job, sampler, status, self.alarm, began, checkpoint, progress)
        if self.path is None:
            return assembled(tree(), workers)
        if before != (self._heading(name)["job"], sampler.sweep, status.finished):
            checkpoint()
        return {}

    def _saved(self, name: str, workers: World) -> Tree | None:
        path = self.path
        if path is None or name not in self.recorded:
            return None
        tree = workers.together(lambda: Snapshot(path).read(name))
        return tree if "sweep" in tree else None

    def _write(self, name: str, tree: Tree, workers: World) -> None:
        tree = funnelled(tree, workers)

        def write() -> None:
            try:
                if self.output is not None:
                    tree["results"] = result_of(tree).table()
                    self.output.write({run: tree if run == name else None for run in self.jobs})
            finally:
                drain(tree)

        workers.together(write)


def _check_path(output: Any) -> Path | None:
    if output is not None and not isinstance(output, str | os.PathLike):
        raise ValueError(f"output must be a path, not {output!r}")
    return None if output is None else Path(output).expanduser()
