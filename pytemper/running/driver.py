"""The one loop that advances, checkpoints and stops a run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytemper.core.run import Run
from pytemper.running.job import Job
from pytemper.running.progress import Progress
from pytemper.running.stopping import Alarm

# The ranks compare clocks and signals about this often. Results never depend on it.
STRETCH_SECONDS = 0.1
# By default checkpoints are a minute apart, or so far apart that they take this share of the time.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 60.0, 0.01
BYTES_PER_SECOND = 1e9  # the assumed speed of a checkpoint, until one has been timed


@dataclass
class Status:
    finished: bool = False
    seconds: float = 0.0  # spent on the run, over all its starts
    spent_budget: float = -1.0  # the largest time budget that it has used up


@dataclass
class _Pace:
    """Measured times in seconds, from which the loop predicts when it must stop."""

    sweep: float = 0.0  # per sweep of the last stretch, any event included
    plain_sweep: float = 0.0  # per sweep of the last stretch without an event
    event: float = 0.0  # of a step between sweeps that cannot be cut short, such as a merge
    write: float = 0.0  # of the last checkpoint

    def note(self, seconds: float, sweeps: int, event: bool) -> None:
        self.sweep = seconds / max(sweeps, 1)
        if event:
            self.event = max(seconds - self.plain_sweep * sweeps, self.event / 2)
        else:
            self.plain_sweep = self.sweep

    @property
    def ending(self) -> float:
        """The time to reserve for the last checkpoint and for reading the result back."""
        return 2 * self.write


def deadline(job: Job, status: Status, alarm: Alarm, began: float) -> float:
    """When `time_limit` runs out.

    As the budget of a search, it counts that run's seconds over all its starts. Otherwise it counts
    from the start of this call or command, over all runs.
    """
    if job.time_limit is None:
        return math.inf
    if not job.timed:
        return alarm.began + job.time_limit
    return began + (job.time_limit - status.seconds) * (job.time_limit > status.spent_budget)


def _gap(job: Job, write: float) -> float:
    """The seconds between checkpoints that each take `write`."""
    if job.checkpoint_every is None:
        return max(CHECKPOINT_SECONDS, write / CHECKPOINT_SHARE)
    return job.checkpoint_every


def drive(
    job: Job,
    run: Run,
    status: Status,
    alarm: Alarm,
    began: float,
    checkpoint: Callable[[], object],
    progress: Progress,
) -> bool:
    """Run, from the time `began`, until finished, out of time or signalled.

    Returns whether it has swept since the last checkpoint.
    """
    spent = status.seconds
    saved, pace, stretch, swept = time.monotonic(), _Pace(), 0, False
    gap = _gap(job, run.memory() / BYTES_PER_SECOND)
    if (allowed := min(alarm.deadline, alarm.wall) - saved) > 1:
        gap = min(gap, allowed / 2)  # an early write shows how long the last will take
    event = run.sweep > 0 and status.finished
    while True:
        # Ranks must decide alike, so each decision uses the maximum over all of them.
        now = time.monotonic()
        end = now + pace.plain_sweep + pace.ending
        lateness = end + pace.event * job.timed - alarm.deadline, end + pace.event - alarm.wall
        due = now - saved >= gap
        shared = np.array([*lateness, due, pace.sweep, alarm.raised, not run.done])
        run.world.greatest(shared)
        overtime, overstay, due, slowest, signalled, busy = shared.tolist()
        status.seconds = spent + now - began
        if job.timed and overtime >= 0:
            status.spent_budget = max(status.spent_budget, job.time_limit or 0)
        reached = event and job.target is not None and run.reached(job.target)
        stopped = signalled or overstay >= 0
        status.finished = not busy or reached or (job.timed and overtime >= 0 and not stopped)
        progress.show(run, status.seconds)
        if status.finished or stopped or overtime >= 0:
            return swept
        if due and swept:
            checkpoint()
            saved, swept = time.monotonic(), False
            pace.write, gap = saved - now, _gap(job, saved - now)
            continue
        seconds = min(STRETCH_SECONDS, max(_gap(job, 0), 1e-3), -overtime, -overstay)
        stretch = max(1, min(4 * stretch, int(seconds / max(slowest, 1e-9))))
        start, cost = run.sweep, run.cost
        event, swept = run.advance(start + stretch), True
        pace.note(time.monotonic() - now, run.sweep - start, event)
        if run.cost != cost:
            stretch = 1
