"""When a job must stop: on a signal, or at the end of its time."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
# In the order in which they are passed on: a KeyboardInterrupt must not hide a SIGTERM.
STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
# Work that cannot be checkpointed half done gets this long to end by itself.
GRACE_SECONDS = 0.3


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` is the run so far, which its output, if any, also holds."""

    def __init__(self, result: Any = None) -> None:
        super().__init__()
        self.result = result


class Alarm:
    """A job's signals and deadlines. Times are those of `time.monotonic()`."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.caught: set[int] = set()  # the numbers of the signals that came
        self.signalled = math.inf  # when the first signal came
        self.wall = math.inf  # when the process must have ended, whatever its runs' budgets
        self.deadline = math.inf  # of the present run

    @property
    def raised(self) -> bool:
        return self.signalled < math.inf

    @property
    def overdue(self) -> bool:
        return time.monotonic() > min(self.signalled, self.wall, self.deadline) + GRACE_SECONDS

    def allow(self, seconds: float) -> None:
        """Set the scheduler's limit, less a margin for the launcher to exit and to requeue."""
        self.wall = self.began + seconds - min(seconds / 10, 120)

    def ring(self) -> None:
        """Ask the run to checkpoint and stop."""
        self.signalled = min(self.signalled, time.monotonic())

    @contextlib.contextmanager
    def listening(self) -> Iterator["Alarm"]:
        """Catch the stop signals, except those that are ignored or handled outside Python."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        process, before = os.getpid(), {n: signal.getsignal(n) for n in STOP_SIGNALS}

        def catch(number: int, _: object) -> None:
            if os.getpid() != process and number == signal.SIGTERM:
                # A worker that the user's function forked must end when its pool says so.
                signal.signal(number, before[signal.SIGTERM])
                signal.raise_signal(number)
            self.caught.add(number)
            self.ring()

        with contextlib.ExitStack() as stack:
            for number, handler in before.items():
                if in_main_thread and handler not in (None, signal.SIG_IGN):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, catch)
            yield self


def interruptible(work: Callable[[Alarm], T]) -> T:
    """Do `work` with the stop signals held back, then pass them on to the program's handlers.

    A KeyboardInterrupt from a handler becomes `Interrupted`. SIGUSR1 with no handler only stops
    the work.
    """
    alarm, result = Alarm(), None
    try:
        with alarm.listening():
            result = work(alarm)
        return result
    finally:
        try:
            for number in filter(alarm.caught.__contains__, STOP_SIGNALS):
                _pass_on(number)
        except KeyboardInterrupt:
            raise Interrupted(result) from None


def _pass_on(number: int) -> None:
    if signal.getsignal(number) != signal.SIG_DFL:
        signal.raise_signal(number)
    elif number != signal.SIGUSR1:
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # the first process of a container survives the signal
