"""Progress on standard error: a bar on a terminal, and sparse plain lines in a log."""

import contextlib
import errno
import os
import sys
from typing import Any, TextIO

from pytemper.core.run import Run
from pytemper.parallel.ancestry import launcher_lost_its_reader

FIRST_LINE_SECONDS = 10.0
LONGEST_GAP_SECONDS = 1800.0


def tell(text: str, stream: TextIO | None) -> None:
    """Print a line, unless the stream is closed or its reader, such as `head`, has gone."""
    if stream is None or getattr(stream, "closed", False):
        return
    standard = stream is sys.__stdout__ or stream is sys.__stderr__
    if standard and launcher_lost_its_reader(stream.fileno()):
        return
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO, errno.EBADF, errno.ECONNRESET):
            raise
        discard(stream)


def discard(stream: TextIO) -> None:
    """Send a broken stream to the null device, or Python would fail on flushing it at exit."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as null:  # noqa: PTH123
        os.dup2(null.fileno(), stream.fileno())


class Progress:
    """Prints on the `speaking` rank alone: a note on idle ranks and, if `verbose`, progress."""

    def __init__(self, label: str, ranks: int, speaking: bool, verbose: bool) -> None:
        self.label, self.ranks, self.speaking, self.verbose = label, ranks, speaking, verbose
        self._bar: Any = None
        self._due: float | None = None
        self._gap = FIRST_LINE_SECONDS
        self._told_of_idle = False

    def show(self, run: Run, seconds: float) -> None:
        if not self.speaking or sys.stderr is None or getattr(sys.stderr, "closed", False):
            return
        if not self._told_of_idle and run.sweep >= run.layout_from:
            self._told_of_idle = True
            used = run.layout["ranks_used"]
            if used < self.ranks:
                self._say(f"has work for {used} of {self.ranks} ranks; the others stay idle")
        if self.verbose and sys.stderr.isatty():
            self._draw(run)
        elif self.verbose:
            self._log(run, seconds)

    def _say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        with contextlib.suppress(OSError):  # a full disk under the log must not end the run
            tell(f"{self.label}: {text}", sys.stderr)

    def _draw(self, run: Run) -> None:
        if self._bar is None:
            from tqdm import tqdm

            total, done = run.end, run.sweep
            self._bar = tqdm(
                desc=self.label, total=total, initial=done, unit=" sweeps", unit_scale=True
            )
        self._bar.total = run.end
        self._bar.set_postfix_str(_phase(run), refresh=False)
        self._bar.update(run.sweep - self._bar.n)

    def _log(self, run: Run, seconds: float) -> None:
        """Lines come at doubling intervals."""
        if self._due is None:
            self._say(f"resuming at sweep {run.sweep:,}" if run.sweep else "starting")
        elif seconds >= self._due:
            total = f" of {run.end:,}" if run.end else ""
            self._say(f"sweep {run.sweep:,}{total}, {_phase(run)}, {seconds:,.0f} s")
            self._gap = min(2 * self._gap, LONGEST_GAP_SECONDS)
        else:
            return
        self._due = seconds + self._gap

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _phase(run: Run) -> str:
    if run.plan.method.searches:
        return "searching"
    return "tuning" if run.tuning else "measuring"
