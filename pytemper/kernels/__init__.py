"""The compiled kernels, in the best build that this processor runs."""

import importlib
import os
from typing import Any

_usable: list[str] = importlib.import_module(f"{__name__}.baseline").instruction_sets()
_wanted = os.environ.get("PYTEMPER_ISA", "").strip().lower() or _usable[0]

instruction_set = _wanted if _wanted in _usable else _usable[0]
compiled: Any = importlib.import_module(f"{__name__}.{instruction_set}")


def check_choice() -> None:
    """Refuse a bad PYTEMPER_ISA when a run starts, where all ranks can do so together."""
    if _wanted != instruction_set:
        raise ValueError(f"PYTEMPER_ISA is {_wanted!r}, but this machine runs {', '.join(_usable)}")
