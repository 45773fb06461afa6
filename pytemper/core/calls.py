"""Calls of the user's code."""

from collections.abc import Callable
from typing import Any


def called(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The value of the user's function. Any error becomes a ValueError that names it."""
    try:
        return function(*arguments)
    except Exception as error:
        raise ValueError(f"{name} raised {type(error).__name__}: {error}") from error
