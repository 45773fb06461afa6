"""A job's runs from start to result: check them all, then resume, drive and store each in turn."""

import contextlib
import json
import time
from dataclasses import replace
from functools import partial
from typing import Any

from pytemper import kernels
from pytemper.core.description import BUDGET, REVISION, describe, difference
from pytemper.core.method import Plan
from pytemper.core.run import Run
from pytemper.core.walkers import Request
from pytemper.parallel.world import World
from pytemper.results import Result, result_of
from pytemper.running import rounds
from pytemper.running.chains import run_of
from pytemper.running.driver import Status, deadline, drive
from pytemper.running.job import Job, with_temperatures
from pytemper.running.progress import Progress
from pytemper.running.recorded import Recorded
from pytemper.running.stopping import Alarm
from pytemper.storage.migration import migrated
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
        self.past = {name: migrated(t) for name, t in store.headings.items()} if store else {}
        self.recorded = {name: Recorded.of(heading) for name, heading in self.past.items()}
        plans = world.together(self._plans)
        # Rank 0's choice of any missing seed holds for all.
        seeds = world.share({name: plan.seed for name, plan in plans.items()})
        for name in (name for name, job in jobs.items() if job.seed is None):
            plans[name] = replace(plans[name], seed=seeds[name])
        memory = world.memory()
        self.plans = world.together(lambda: {k: self._checked(p, memory) for k, p in plans.items()})
        self.described = {name: describe(self.plans[name], jobs[name].task) for name in jobs}
        world.agree([(name, job) for name, (job, _) in self.described.items()], "jobs")
        for option in ("target", "time_limit", "checkpoint_every"):
            world.agree([getattr(job, option) for job in jobs.values()], f"values of {option}")
        for name, old in self.recorded.items():
            self._check_same(name, old.job)
        self.headings = world.together(lambda: {name: self._heading(name) for name in jobs})

    def _plans(self) -> dict[str, Plan]:
        return {
            name: job.plan(self.recorded.get(name, Recorded()), self.world.size)
            for name, job in self.jobs.items()
        }

    def _checked(self, plan: Plan, memory: int) -> Plan:
        """Find all that is wrong with a run before any sweeps, and complete its plan."""

        def check(need: int) -> None:
            if need > memory:
                raise ValueError(
                    f"the job is too large for memory: a rank needs {need / 2**30:,.1f} GiB and "
                    f"has {memory / 2**30:,.1f} GiB; use more nodes, or fewer samples, chains or "
                    "draws"
                )

        kernels.check_choice()
        # Even finding the temperatures may take memory in proportion to the model.
        check(plan.model.memory(Request(plan.seed, 1), self.world.size))
        plan = with_temperatures(plan)
        run = run_of(plan, self.world, self.alarm)
        # Without an output, every rank ends up with the whole result.
        check(run.memory() + (0 if self.store else run.result_memory()))
        return plan

    def _check_same(self, name: str, old: dict[str, Any]) -> None:
        assert self.store is not None
        why: str | None = f"it has a run named {name!r}"
        if name in self.plans:
            plan, new = self.plans[name], self.described[name][0]
            why = difference(old, new | {key: old[key] for key in BUDGET})
            if not why and new != old and not plan.method.extendable:
                why = f"{difference(old, new)}, and {plan.method.kind} cannot be extended"
            if not why and new != old and plan.rounds == 1:
                stored = result_of(self.store.read(name))
                for unit in ("sweeps", "evaluations"):
                    if new[unit] not in (None, old[unit]) and getattr(stored, unit) > new[unit]:
                        why = f"it has run {getattr(stored, unit):,} {unit}, not {new[unit]:,}"
        if why:
            self.world.refuse(
                f"{self.store.path} holds a different job ({why}): choose another output"
            )

    def _heading(self, name: str) -> Tree:
        """All that is stored of a run besides its state."""
        (job, arrays), plan, past = self.described[name], self.plans[name], self.past.get(name, {})
        defaults = self.jobs[name].defaults
        if self.jobs[name].method is None:
            defaults |= {f"method.{option}" for option in job["method"]}
        if past:  # what was given then is no default, and nor is a budget that is given now
            defaults = set(self.recorded[name].defaults - ({"budget"} - defaults))
        about = {"result": plan.method.result_kind_for(plan.model), "method": plan.method.title}
        about |= {key: getattr(plan.method, key) for key in ("searches", "bridges", "extendable")}
        return {
            "job": json.dumps(job),
            "defaults": json.dumps(sorted(defaults)),
            "about": json.dumps(about),
            "revision": REVISION,
            "first_revision": past.get("first_revision", REVISION),
            "inputs": arrays,
        }

    def results(self) -> dict[str, Result]:
        if self.store:
            self.store.claim(self.headings)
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
        ranks = run_of(plan, world, self.alarm).useful_ranks()
        workers, tree = world.split(world.rank >= ranks), Tree()
        saved = [migrated(store.read(name))] if store and name in self.recorded else []

        def work() -> None:
            try:
                if world.rank < ranks:
                    tree.update(self._run(name, run_of(plan, workers, self.alarm), saved))
            except (ValueError, OSError) as error:
                world.abort_unless_shared(error)
                world.doze()
                raise
            world.doze()

        world.together(work)
        return store.read(name) if store else world.share(tree)

    def _run(self, name: str, run: Run, saved: list[Tree]) -> Tree:
        """Drive one run, using up what was `saved`. Without a store, return its tree on rank 0."""
        job, workers, alarm = self.jobs[name], run.world, self.alarm
        # The first run is charged for the planning, which on a large graph is no small part.
        began = alarm.began if name == next(iter(self.jobs)) else time.monotonic()
        past = saved.pop() if saved and "machine" in saved[0] else None
        status = Status()
        if past:
            machine = past["machine"]
            status = Status(past["finished"], machine["seconds"], machine["spent_budget"])
        alarm.deadline = deadline(job, status, alarm, began)
        run.start(past)
        # What the file says of `finished`, if it holds a checkpoint of this very job.
        same = past and "sweep" in past and self.recorded[name].job == self.described[name][0]
        on_file = status.finished if same else None
        extended = status.finished and not same and job.tune_sweeps is None
        if past and extended and workers.on_root(partial(rounds.tunes_again, past, run.plan)):
            run.tune_again()
        del past
        label = "pytemper" if name == SOLE_RUN else name
        progress = Progress(label, self.world.size, workers.rank == 0, self.verbose)

        def record() -> Tree:
            nonlocal on_file
            tree = self._record(name, run, status)
            on_file = status.finished if self.store else None
            return tree

        checkpoint = record if self.store else lambda: None
        with contextlib.closing(progress):
            while True:
                swept = drive(job, run, status, alarm, began, checkpoint, progress)
                if on_file == status.finished and not swept:
                    return {}
                round_ended, tree = status.finished, record()
                if status.finished or not round_ended:
                    return tree
                run.next_round()
                began = time.monotonic()

    def _record(self, name: str, run: Run, status: Status) -> Tree:
        """Checkpoint a run or, without a store, gather its tree on rank 0.

        If a round has ended and the run must go on, this clears `status.finished`.
        """
        workers, may_go_on = run.world, status.finished and not run.at_cap
        machine = {
            "seconds": status.seconds,
            "spent_budget": status.spent_budget,
            "ranks": self.world.size,
            "instruction_set": kernels.instruction_set,
            "layout": json.dumps(run.layout),
        }
        tree = self.headings[name] | run.save() | {"finished": status.finished, "machine": machine}

        def judged(whole: Tree) -> Tree:
            result = result_of(whole)
            status.finished = status.finished and not (may_go_on and rounds.goes_on(result))
            table = {"results": result._stored_table()} if self.store else {}
            return table | {"finished": status.finished}

        if self.store:
            self.store.write(name, tree, judged, workers)
            tree = {}
        elif tree := assembled(tree, workers):
            tree |= judged(tree) if may_go_on else {}
        status.finished = workers.share(status.finished)
        return tree
