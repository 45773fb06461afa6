"""A job's output as all its ranks see it. Rank 0 writes it, and every rank reads its own part."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pytemper.parallel.world import World
from pytemper.storage.contents import Copy
from pytemper.storage.file import Snapshot
from pytemper.storage.output import Output
from pytemper.storage.tree import Tree, drain, funnelled


class Store:
    """All calls are collective. `headings` are of the runs that the file held at first."""

    def __init__(self, path: Path, world: World, stack: contextlib.ExitStack) -> None:
        self.path, self._world = path, world
        self._output: Output | None = None
        self._kept: dict[str, Tree | None] = {}  # a None for each run: see `Output.write`
        self._snapshots = weakref.WeakSet[Snapshot]()
        stack.callback(self._close_snapshots)

        def take() -> dict[str, Any]:
            self._output = stack.enter_context(contextlib.closing(Output(path)))
            last = self._output.last
            return last.headings() if last else {}

        self.headings = world.on_root(take)

    def _close_snapshots(self) -> None:
        for snapshot in self._snapshots:
            snapshot.close()

    def claim(self, headings: dict[str, Tree]) -> None:
        """Record the runs that are new, which also shows that all ranks can use the file."""
        self._kept = dict.fromkeys(headings)

        def write() -> None:
            assert self._output is not None
            self._output.tidy()
            try:
                if headings.keys() != self.headings.keys():
                    new = {name: t for name, t in headings.items() if name not in self.headings}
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
        snapshot = self._world.together(lambda: last or Snapshot.awaited(self.path, header))
        self._snapshots.add(snapshot)
        return snapshot

    def read(self, run: str) -> Tree:
        """A run, whose large arrays can be read only until the next write or the store's end."""
        snapshot = self._latest()
        return self._world.together(lambda: snapshot.read(run))

    def detached(self, runs: Iterable[str]) -> dict[str, Tree]:
        """Runs that no longer depend on the file. Ranks on a node share one copy of a large one."""
        world, latest = self._world, self._latest()
        if world.anywhere(latest.large):
            snapshot = _copy_for_node(latest, world)
        else:
            snapshot = world.together(latest.detached)
        return world.together(lambda: {run: snapshot.read(run) for run in runs})

    def write(self, run: str, tree: Tree, more: Callable[[Tree], Tree], workers: World) -> None:
        """Checkpoint one run, with `more(tree)` added on rank 0. Only `workers` call this."""
        tree = funnelled(tree, workers)

        def write() -> None:
            try:
                if self._output:
                    self._output.write(self._kept | {run: tree}, more)
            finally:
                drain(tree)

        workers.together(write)


def _copy_for_node(snapshot: Snapshot, world: World) -> Snapshot:
    """The first rank on each node copies the file, and the others map its copy through /proc."""
    node = world.node()
    with contextlib.ExitStack() as stack:

        def copy() -> tuple[Snapshot, tuple[Path, os.stat_result]]:
            copied, file = stack.enter_context(snapshot.copied())
            return copied, (
                Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"),
                os.fstat(file.fileno()),
            )

        made: Any = world.together(copy if node.rank == 0 else lambda: (None, None))
        own, (link, identity) = made[0], node.share(made[1])

        def mapped() -> Snapshot:
            with contextlib.suppress(OSError):
                if os.path.samestat(link.stat(), identity):
                    with link.open("rb") as file:
                        return Snapshot(snapshot.path, Copy.mapping(file))
            return snapshot.detached()  # ranks in separate containers cannot see each other's

        return world.together(lambda: own or mapped())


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
