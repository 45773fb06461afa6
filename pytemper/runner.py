"""A job's runs from start to result: check them all, then resume, drive and store each in turn."""

import contextlib
import json
import time
from typing import Any

from pytemper import kernels
from pytemper.alarm import Alarm
from pytemper.driver import Status, deadline, drive
from pytemper.job import Job, describe, difference
from pytemper.methods.base import Plan, Sampler
from pytemper.methods.chains import Chains, sampler_of
from pytemper.parallel.world import World
from pytemper.progress import Progress
from pytemper.results import Result, result_of
from pytemper.storage.store import Store, opened
from pytemper.storage.tree import Tree, assembled

SOLE_RUN = "run"


def execute(
    jobs: dict[str, Job], output: Any, world: World, alarm: Alarm, verbose: bool, keep: bool = True
) -> dict[str, Result]:
    """Run named jobs on all ranks of `world`. A run that never started has no result.

    Without `keep`, results tell only how far they got, which spares a copy of a large output.
    """
    with world.session() as world, opened(output, world) as store:
        results = _Runner(jobs, store, world, alarm, verbose).results()
        if store and keep:
            return {name: result_of(tree) for name, tree in store.detached(results).items()}
        return results


class _Runner:
    def __init__(
        self, jobs: dict[str, Job], store: Store | None, world: World, alarm: Alarm, verbose: bool
    ) -> None:
        self.jobs, self.store, self.world = jobs, store, world
        self.alarm, self.verbose = alarm, verbose
        self.recorded = store.jobs if store else {}
        self.plans = world.together(lambda: self._plans(self.recorded))
        # Rank 0's choice of any missing seed holds for all.
        seeds = world.share({name: plan.seed for name, plan in self.plans.items()})
        chosen = {name: self.recorded.get(name, {"seed": seed}) for name, seed in seeds.items()}
        self.plans = self._plans(chosen)
        self.described = {name: describe(self.plans[name], jobs[name].task) for name in jobs}
        world.agree([(name, job) for name, (job, _) in self.described.items()], "jobs")
        for option in ("target", "time_limit", "checkpoint_every"):
            world.agree([getattr(job, option) for job in jobs.values()], f"values of {option}")
        memory = world.memory()
        world.together(lambda: self._check(memory))
        for name, old in self.recorded.items():
            self._check_same(name, old)

    def _plans(self, recorded: dict[str, dict[str, Any]]) -> dict[str, Plan]:
        return {
            name: job.plan(recorded.get(name, {}), self.world.size)
            for name, job in self.jobs.items()
        }

    def _check(self, memory: int) -> None:
        """Find all that is wrong with any run before the first one sweeps."""
        kernels.check_choice()
        for plan in self.plans.values():
            need = sampler_of(plan, self.world, self.alarm).memory()
            if need > memory:
                raise ValueError(
                    f"the model is too large for memory: a rank needs {need / 2**30:,.1f} GiB "
                    f"and has {memory / 2**30:,.1f} GiB; use more nodes, or fewer samples"
                )

    def _check_same(self, name: str, old: dict[str, Any]) -> None:
        assert self.store is not None
        why: str | None = f"it has a run named {name!r}"
        if name in self.plans:
            plan, new = self.plans[name], self.described[name][0]
            why = difference(old, new | {key: old[key] for key in ("sweeps", "evaluations")})
            if not why and new != old and not plan.method.extendable:
                why = f"{difference(old, new)}, and {plan.method.kind} cannot be extended"
            if not why and new != old:
                stored = result_of(self.store.read(name))
                for unit in ("sweeps", "evaluations"):
                    if new[unit] not in (None, old[unit]) and getattr(stored, unit) > new[unit]:
                        why = f"it has run {getattr(stored, unit):,} {unit}, not {new[unit]:,}"
        if why:
            self.world.refuse(
                f"{self.store.path} holds a different job ({why}): choose another output"
            )

    def _heading(self, name: str) -> Tree:
        job, arrays = self.described[name]
        return {"job": json.dumps(job), "inputs": arrays}

    def results(self) -> dict[str, Result]:
        if self.store:
            self.store.claim({name: self._heading(name) for name in self.jobs})
        results = {}
        for name in self.jobs:
            with self.world.session() as world:
                results[name] = result_of(self._tree(name, world))
            if not results[name].finished:
                break
        return results

    def _tree(self, name: str, world: World) -> Tree:
        """Give a run the ranks that it can use, while the others doze."""
        plan, store = self.plans[name], self.store
        ranks = sampler_of(plan, world, self.alarm).useful_ranks()
        workers, tree = world.split(world.rank >= ranks), Tree()
        saved = [store.read(name)] if store and name in self.recorded else []

        def work() -> None:
            try:
                if world.rank < ranks:
                    tree.update(self._run(name, sampler_of(plan, workers, self.alarm), saved))
            except (ValueError, OSError) as error:
                world.abort_unless_shared(error)
                world.doze()
                raise
            world.doze()

        world.together(work)
        return store.read(name) if store else world.share(tree)

    def _run(self, name: str, sampler: Sampler | Chains, saved: list[Tree]) -> Tree:
        """Drive one run, using up what was `saved`. Without a store, return its tree on rank 0."""
        job, workers, alarm = self.jobs[name], sampler.world, self.alarm
        # The first run is charged for the planning, which on a large graph is no small part.
        began = alarm.began if name == next(iter(self.jobs)) else time.monotonic()
        past = saved.pop() if saved and "machine" in saved[0] else None
        status = Status()
        if past:
            machine = past["machine"]
            status = Status(past["finished"], machine["seconds"], machine["spent_budget"])
        alarm.deadline = deadline(job, status, alarm, began)
        sampler.start(past)
        stored = past and "sweep" in past and (past["job"], status.finished)
        del past

        def tree() -> Tree:
            machine = {
                "seconds": status.seconds,
                "spent_budget": status.spent_budget,
                "ranks": self.world.size,
                "instruction_set": kernels.instruction_set,
                "layout": json.dumps(sampler.layout),
            }
            state = sampler.save() | {"finished": status.finished, "machine": machine}
            return self._heading(name) | state

        def checkpoint() -> None:
            nonlocal stored
            stored = self._heading(name)["job"], status.finished
            if self.store:
                self.store.write(name, tree(), lambda whole: result_of(whole).table(), workers)

        label = "pytemper" if name == SOLE_RUN else name
        progress = Progress(label, self.world.size, workers.rank == 0, self.verbose)
        with contextlib.closing(progress):
            swept = drive(job, sampler, status, alarm, began, checkpoint, progress)
        if not self.store:
            return assembled(tree(), workers)
        if swept or stored != (self._heading(name)["job"], status.finished):
            checkpoint()
        return {}
