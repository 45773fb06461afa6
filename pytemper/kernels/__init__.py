"""The compiled modules of cython_kernels/, in the best build that this processor runs.

Each instruction set has a folder here. The chosen one joins this package's search path, so that
`pytemper.kernels.rules` is always the right build. The `.pyi` files describe the modules.
"""

import importlib
import os
from pathlib import Path

_wanted = os.environ.get("PYTEMPER_ISA", "").strip().lower()
_here = Path(__file__).parent
if _wanted == "checked" and (_here / _wanted).is_dir():  # see setup.py
    _usable = [_wanted]
else:
    _usable = importlib.import_module(f"{__name__}.processor").instruction_sets()

instruction_set = _wanted if _wanted in _usable else _usable[0]
__path__.insert(0, str(_here / instruction_set))


def check_choice() -> None:
    """Refuse a bad PYTEMPER_ISA when a run starts, where all ranks can do so together."""
    if _wanted not in ("", instruction_set):
        raise ValueError(f"PYTEMPER_ISA is {_wanted!r}, but this machine runs {', '.join(_usable)}")
