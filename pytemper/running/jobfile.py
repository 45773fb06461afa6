"""Job files: the arguments of `run` or `solve`, in TOML."""

import copy
import dataclasses
import re
import runpy
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pytemper import checks
from pytemper.core.method import METHODS
from pytemper.core.model import MODELS
from pytemper.core.move import MOVES
from pytemper.running.instances import read
from pytemper.running.job import Job
from pytemper.running.runner import SOLE_RUN

BUILT_IN = Path(__file__).with_name("rose1992.toml")
LARGEST_FILE = 2**28
Table = dict[str, Any]
_loaded: dict[Path, Table] = {}


def read_jobs(path: Path, settings: Iterable[Table] = ()) -> tuple[dict[str, Job], Path | None]:
    """The jobs in a file by run name, with `settings` laid over them, and any output it names."""
    table = _read(path)
    _loaded.clear()
    for setting in settings:
        # A setting for all runs beats what a run says for itself.
        common = {key: value for key, value in setting.items() if key not in ("runs", "output")}
        runs = _table("runs", table.get("runs", {}))
        for name in _table("runs", setting.get("runs", {})).keys() - runs.keys():
            raise ValueError(f"{path} has no run named {name!r}: {checks.hint(name, runs)}")
        table = _overlay(_overlay(table, {"runs": dict.fromkeys(runs, common)}), setting)
    output = table.pop("output", None)
    if not isinstance(output, str | None):
        raise ValueError(f"{path}: output must be a path in quotes, not {output!r}")
    jobs = {}
    for name, own in (_table("runs", table.pop("runs", {})) or {SOLE_RUN: {}}).items():
        try:
            if not name.isprintable() or "/" in name or not name.strip(". "):
                raise ValueError("a run's name must be printable and have no /")
            jobs[name] = _job(_overlay(table, _table(name, own)), path.parent)
        except ValueError as error:
            where = "" if name == SOLE_RUN else f", run {name!r}"
            raise ValueError(f"{path}{where}: {error}") from None
    return jobs, None if output is None else Path(output)


def parse_setting(text: str) -> Table:
    """`key.path=value` as a table. A value that is not TOML is text."""
    key, equals, value = text.partition("=")
    try:
        table = leaf = tomllib.loads(f"{key} = []" if equals else "=")
    except tomllib.TOMLDecodeError:
        raise ValueError(f"--set takes KEY=VALUE, such as model.seed=2, not {text!r}") from None
    while isinstance(inner := leaf[name := next(iter(leaf))], dict):
        leaf = inner
    try:
        leaf[name] = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        leaf[name] = value.strip()
    return _folded(table)


def _read(path: Path) -> Table:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError("it is over 256 MiB: put large arrays in .npy files")
        return _folded(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not a job file: it is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a valid job file: {error}") from None


def _folded(table: Table, keep_keys: bool = False) -> Table:
    """With keys in lower case and underscores. Names of runs and parameters stay as they are."""
    folded: Table = {}
    for key, value in table.items():
        name = key if keep_keys else key.lower().replace("-", "_")
        if name in folded:
            raise ValueError(f"{name} is given twice")
        users_names = name in ("runs", "bounds", "periods", "prior", "kwargs") and not keep_keys
        folded[name] = _folded(value, users_names) if isinstance(value, dict) else value
    return folded


def _table(name: str, value: Any) -> Table:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a table, such as [{name}], not {value!r}")
    return value


def _overlay(base: Table, top: Table) -> Table:
    """Tables merge, unless they are of different kinds."""
    merged = copy.copy(base)
    for key, value in top.items():
        old = base.get(key)
        both = isinstance(old, dict) and isinstance(value, dict)
        merges = both and len({_kind(t["kind"]) for t in (old, value) if "kind" in t}) < 2  # type: ignore[index, operator]
        merged[key] = _overlay(base[key], value) if merges else value
    return merged


def _kind(value: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_ ]", "-", str(value).strip()).lower()


def _job(table: Table, folder: Path) -> Job:
    options = dict(table)
    for name, kinds in (("model", MODELS), ("method", METHODS)):
        if name in options:
            options[name] = _choose(name, dict(_table(name, options[name])), kinds, folder)
    if "moves" in options:
        tables = (dict(_table("moves", move)) for move in checks.items("moves", options["moves"]))
        options["moves"] = [_choose("moves", _folded(move), MOVES, folder) for move in tables]
    return _build(Job, options, "", folder)


def _choose(name: str, table: Table, kinds: Mapping[str, type], folder: Path) -> Any:
    if name == "model" and "file" in table:
        return _instance(table, folder)
    if "kind" not in table:
        raise ValueError(f"[{name}] needs a kind: one of {', '.join(kinds)}")
    kind = table.pop("kind")
    chosen = _resolved(kind, folder)  # a user's own class, if it is named as file.py:Class
    if chosen is kind:
        chosen = kinds[checks.choice(f"{name}.kind", _kind(kind), kinds)]
    elif not any(chosen is known for known in kinds.values()):
        raise ValueError(f"{name}.kind is {kind}, which is not a class that [{name}] takes")
    return _build(chosen, table, f"{name}.", folder)


def _instance(table: Table, folder: Path) -> Any:
    """The model in an instance file, which tells its own kind."""
    known = ("file", "format", "maximize", "kind")
    for key in table.keys() - known:
        raise ValueError(f"unknown key model.{key}: {checks.hint(key, known)}")
    maximize = checks.flag("maximize", table.get("maximize", False))
    return read(folder / str(table["file"]), table.get("format"), maximize)


def _build(options: Any, table: Table, prefix: str, folder: Path) -> Any:
    fields = {field.name: field for field in dataclasses.fields(options)}
    for key in table:
        if key not in fields:
            on_top = prefix and key in {field.name for field in dataclasses.fields(Job)}
            hint = "it belongs above the first table" if on_top else checks.hint(key, fields)
            raise ValueError(f"unknown key {prefix}{key}: {hint}")
    for key, field in fields.items():
        if field.default is dataclasses.MISSING and key not in table:
            raise ValueError(f"{prefix}{key} is missing")
    values = {key: _resolved(value, folder) for key, value in table.items()}
    # The arguments of a user's function may each name a file.
    if isinstance(table.get("args"), list):
        values["args"] = [_resolved(value, folder) for value in table["args"]]
    if isinstance(table.get("kwargs"), dict):
        values["kwargs"] = {k: _resolved(value, folder) for k, value in table["kwargs"].items()}
    return options(**values)


def _resolved(value: Any, folder: Path) -> Any:
    """x.npy stands for its array, and x.py:f for its function, beside the job file."""
    if isinstance(value, str) and ".py:" in value:
        file, name = value.rsplit(":", 1)
        return _function(file, name, folder)
    if not (isinstance(value, str) and value.lower().endswith(".npy")):
        return value
    try:
        return np.load(folder / value, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"cannot read an array of numbers from {value}: {error}") from None


def _function(file: str, name: str, folder: Path) -> Any:
    names = _run_file((folder / file).resolve())
    if name not in names:
        functions = (key for key, value in names.items() if callable(value))
        raise ValueError(f"{file} defines no {name}: {checks.hint(name, functions)}")
    return names[name]


def _run_file(path: Path) -> dict[str, Any]:
    """Once for each job file, with its neighbours importable."""
    if path not in _loaded:
        sys.path.insert(0, str(path.parent))
        try:
            _loaded[path] = runpy.run_path(str(path), run_name=path.stem)
        except Exception as error:
            raise ValueError(f"cannot load {path.name}: {type(error).__name__}: {error}") from None
    return _loaded[path]
