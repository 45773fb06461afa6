"""When a job must stop: on a signal, or at the end of its time."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
# Work that cannot be checkpointed half done gets this long to end by itself.
GRACE_SECONDS = 0.3


class Alarm:
    """Times are those of `time.monotonic()`."""

    def __init__(self) -> None:
        self.began = time.monotonic()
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
        """The scheduler grants this long. A part is spared for the launcher and the requeue."""
        self.wall = self.began + seconds - min(seconds / 10, 120)

    def ring(self, *_: object) -> None:
        self.signalled = min(self.signalled, time.monotonic())

    @contextlib.contextmanager
    def listening(self) -> Iterator["Alarm"]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as stack:
            for number in STOP_SIGNALS:
                if in_main_thread and signal.getsignal(number) is not None:
                    stack.callback(signal.signal, number, signal.signal(number, self.ring))
            yield self
