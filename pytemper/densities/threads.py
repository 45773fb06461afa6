"""Linear algebra on one thread."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def _threads() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread(method: Callable[P, T]) -> Callable[P, T]:
    """The last bits of BLAS results depend on its threads, and those on the launcher."""

    @functools.wraps(method)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        with _threads().limit(limits=1, user_api="blas"):
            return method(*arguments, **options)

    return wrapped
