"""Catches the exceptions of compiled functions, which cannot raise them to a caller in C.

Numba, ctypes, cffi and Cython pass such an exception to `sys.unraisablehook`, and return 0 or
garbage. The hook is replaced only while a function is watched, and passes on all that is not its.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from pytemper.kernels.density_targets import CompiledTarget


class _Hook:
    def __init__(self, previous: "Callable[[sys.UnraisableHookArgs], object]") -> None:
        self.previous = previous
        self.watched: list[tuple[int, CompiledTarget]] = []  # each with its thread

    def __call__(self, report: "sys.UnraisableHookArgs") -> None:
        # Numba and Cython name the source with a string. A finaliser's error is not the function's.
        message = report.err_msg or ""
        if isinstance(report.object, str) or "ctypes callback" in message or "cffi" in message:
            for thread, target in self.watched[::-1]:
                if thread == threading.get_ident() and target.running:
                    target.fail(report.exc_value or report.exc_type())
                    return
        self.previous(report)


_lock = threading.Lock()


@contextlib.contextmanager
def watching(target: CompiledTarget) -> Iterator[None]:
    """Within this, an exception in the target's function on this thread goes to `target.fail`."""
    entry, before = (threading.get_ident(), target), target.watched
    with _lock:
        hook = sys.unraisablehook
        if not isinstance(hook, _Hook):
            hook = sys.unraisablehook = _Hook(hook)
        hook.watched.append(entry)
    target.watched = True
    try:
        yield
    finally:
        target.watched = before
        with _lock:
            hook.watched.remove(entry)
            if not hook.watched and sys.unraisablehook is hook:
                sys.unraisablehook = hook.previous
