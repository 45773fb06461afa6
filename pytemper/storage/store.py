"""A job's output as all its ranks see it. Rank 0 writes it, and every rank reads its own part."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytemper.parallel.world import World
from pytemper.storage.file import Snapshot
from pytemper.storage.output import Output
from pytemper.storage.tree import Tree, drain, funnelled


class Store:
    """All calls are collective. `jobs` are the runs that the file held at the start, by name."""

    def __init__(self, path: Path, world: World, stack: contextlib.ExitStack) -> None:
        self.path, self._world = path, world
        self._output: Output | None = None
        self._kept: dict[str, Tree | None] = {}  # every run, as it stands

        def take() -> dict[str, Any]:
            self._output = stack.enter_context(contextlib.closing(Output(path)))
            last = self._output.last
            return {name: json.loads(job) for name, job in last.jobs().items()} if last else {}

        self.jobs = world.on_root(take)

    def claim(self, headings: dict[str, Tree]) -> None:
        """Record the runs that are new, which also shows that all ranks can use the file."""
        self._kept = dict.fromkeys(headings)

        def write() -> None:
            assert self._output is not None
            self._output.tidy()
            try:
                if headings.keys() != self.jobs.keys():
                    new = {name: t for name, t in headings.items() if name not in self.jobs}
                    self._output.write(self._kept | new)
                elif not os.access(self._output.path.parent, os.W_OK):
                    raise OSError(f"cannot write {self.path}: its folder is read-only")
            except OSError as error:
                raise ValueError(str(error)) from None

        self._world.on_root(write)
        self._latest()

    def _latest(self) -> Snapshot:
        last = self._output.last if self._output else None
        header = self._world.share(last.header if last else b"")
        return self._world.together(lambda: last or Snapshot.awaited(self.path, header))

    def read(self, run: str) -> Tree:
        snapshot = self._latest()
        return self._world.together(lambda: snapshot.read(run))

    def write(self, run: str, tree: Tree, table: Callable[[Tree], Tree], workers: World) -> None:
        """Checkpoint one run, with `table(tree)` as its results. Only `workers` call this."""
        tree = funnelled(tree, workers)

        def write() -> None:
            try:
                if self._output:
                    self._output.write(self._kept | {run: tree | {"results": table(tree)}})
            finally:
                drain(tree)

        workers.together(write)


@contextlib.contextmanager
def opened(output: Any, world: World) -> Iterator[Store | None]:
    """The store at a user's `output`, which no other run may write meanwhile."""

    def path() -> Path | None:
        if output is not None and not isinstance(output, str | os.PathLike):
            raise ValueError(f"output must be a path, not {output!r}")
        return None if output is None else Path(output).expanduser()

    chosen = world.together(path)
    world.agree(chosen, "outputs")
    with contextlib.ExitStack() as stack:
        yield Store(chosen, world, stack) if chosen else None
