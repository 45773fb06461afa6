"""The one loop that advances, checkpoints and stops a run."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pytemper.job import Job
from pytemper.methods.base import Sampler
from pytemper.methods.chains import Chains
from pytemper.progress import Progress

# The ranks compare clocks and signals about this often. Results never depend on it.
STRETCH_SECONDS = 0.1
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Alarm:
    """When a job began, and whether it has been asked to stop."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.raised = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        def note(*_: object) -> None:
            self.raised = True

        in_main_thread = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as stack:
            for number in STOP_SIGNALS:
                if in_main_thread and signal.getsignal(number) is not None:
                    stack.callback(signal.signal, number, signal.signal(number, note))
            yield


@dataclass
class Status:
    finished: bool = False
    seconds: float = 0.0  # spent on the run, over all its starts
    spent_budget: float = -1.0  # the largest time budget that it has used up


@dataclass
class _Pace:
    """How long sweeps take, and what cannot be cut short: a write, or an event such as a merge."""

    sweep: float = 0.0
    plain_sweep: float = 0.0
    event: float = 0.0
    write: float = 0.0

    def note(self, seconds: float, sweeps: int, event: bool) -> None:
        self.sweep = seconds / sweeps
        if event:
            self.event = max(seconds - self.plain_sweep * sweeps, self.event / 2)
        else:
            self.plain_sweep = self.sweep


def _deadline(job: Job, status: Status, alarm: Alarm, began: float) -> float:
    """A time budget belongs to its run; a limit on wall time, to the whole job."""
    if job.time_limit is None:
        return math.inf
    if not job.timed:
        return alarm.began + job.time_limit
    return began + (job.time_limit - status.seconds) * (job.time_limit > status.spent_budget)


def drive(
    job: Job,
    sampler: Sampler | Chains,
    status: Status,
    alarm: Alarm,
    began: float,
    checkpoint: Callable[[], None],
    progress: Progress,
) -> None:
    """Run, from the time `began`, until finished, out of time or signalled."""
    spent, deadline = status.seconds, _deadline(job, status, alarm, began)
    saved, pace, stretch = time.monotonic(), _Pace(), 0
    event = sampler.sweep > 0 and status.finished
    while True:
        # Every decision comes from numbers that all ranks share.
        now = time.monotonic()
        late = now + pace.write + pace.event * job.timed - deadline
        shared = np.array([late, now - saved, pace.sweep, alarm.raised, not sampler.done])
        sampler.world.greatest(shared)
        overtime, unsaved, slowest, signalled, busy = shared.tolist()
        status.seconds = spent + now - began
        if job.timed and overtime >= 0:
            status.spent_budget = max(status.spent_budget, job.time_limit or 0)
        reached = event and job.target is not None and sampler.reached(job.target)
        status.finished = not busy or reached or (job.timed and overtime >= 0)
        progress.show(sampler, status.seconds)
        if status.finished or signalled or overtime >= 0:
            return
        if unsaved >= job.checkpoint_every and stretch:
            checkpoint()
            saved = time.monotonic()
            pace.write, now = saved - now, saved
        seconds = min(STRETCH_SECONDS, -overtime, max(job.checkpoint_every, 1e-3))
        stretch = max(1, min(4 * stretch, int(seconds / max(slowest, 1e-9))))
        start, cost = sampler.sweep, sampler.cost
        event = sampler.advance(start + stretch)
        pace.note(time.monotonic() - now, sampler.sweep - start, event)
        if sampler.cost != cost:
            stretch = 1
