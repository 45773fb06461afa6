"""What stands between a launcher and this process: shells, wrapper scripts or another program.

Every descendant of a launched task inherits the launcher's variables, so they alone do not show
whether a process is a rank. This reads Linux's /proc, and finds nothing on other systems.
"""

import contextlib
import ctypes
import itertools
import os
import re
import select
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

SHELL = re.compile(r"(ba|da|z|k|mk|c|tc|fi)?sh\d*")
LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun", "srun")
INHERITED = {"_", "PATH", "PWD", "SHLVL"}
AT_EXECFN = 31  # in the auxiliary vector: the path that was executed
MPI_LIBRARY = re.compile(rb"/libmpi(ch|_\w+)?[.-]")


@dataclass(frozen=True)
class Ancestor:
    program: str  # the executable's name: for a script, its interpreter's
    arguments: list[str]
    has_mpi: bool

    @property
    def interactive(self) -> bool:
        """Whether it is a shell that was given no script or command."""
        only_options = all(word.startswith("-") for word in self.arguments)
        asked = not {"-i", "--rcfile", "--init-file"}.isdisjoint(self.arguments[:2])
        return bool(SHELL.fullmatch(self.program)) and (only_options or asked)

    @property
    def takes_the_rank(self) -> bool:
        """Whether it uses MPI itself or, being Python, may yet do so."""
        # A preloaded profiler brings the MPI library into shells too.
        uses_mpi = self.has_mpi and not SHELL.fullmatch(self.program)
        return uses_mpi or self.program.startswith("python")


def _words(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split("\0")[:-1]


def _parents() -> Iterator[Path]:
    """Their folders in /proc, nearest first."""
    number = os.getppid()
    while number:
        yield (process := Path(f"/proc/{number}"))
        number = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])


def ancestors(variables: Collection[str]) -> list[Ancestor]:
    """Parents, nearest first, as long as they started with our values of these variables."""
    found = []
    with contextlib.suppress(OSError):  # the launcher's daemon may belong to another user
        for process in _parents():
            theirs = dict(word.partition("=")[::2] for word in _words(process / "environ"))
            if any(theirs.get(name) != os.getenv(name) for name in variables):
                break
            program, arguments = (process / "exe").readlink().name, _words(process / "cmdline")[1:]
            has_mpi = bool(MPI_LIBRARY.search((process / "maps").read_bytes()))
            found.append(Ancestor(program, arguments, has_mpi))
    return found


def launcher_lost_its_reader(descriptor: int) -> bool:
    """Whether an mpirun on this node would forward this stream into a pipe that nobody reads.

    The rank's own write would succeed, but MPICH's launcher would die of it, and end the job.
    """
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return False
        for process in _parents():
            if (process / "exe").readlink().name.startswith(LAUNCHERS):
                return _is_broken_pipe(process / "fd" / str(descriptor))
    return False


def _is_broken_pipe(path: Path) -> bool:
    if not path.is_fifo():
        return False
    pipe, poll = os.open(path, os.O_WRONLY | os.O_NONBLOCK), select.poll()
    try:
        poll.register(pipe, select.POLLERR)
        return bool(poll.poll(0))
    finally:
        os.close(pipe)


def replaced_a_shell(task_variables: Collection[str]) -> bool:
    """Whether this process is the last command of a `bash -c`, which runs in the shell's place.

    Bash sets `_` to the command's path, and shuffles the environment. Without a shell, a launcher's
    variables follow all those that it inherits.
    """
    try:
        names = [entry.partition("=")[0] for entry in _words(Path("/proc/self/environ"))]
        executed = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_ulong)(
            ("getauxval", ctypes.CDLL(None))
        )(AT_EXECFN)
    except (OSError, AttributeError):
        return False
    from_task = itertools.dropwhile(lambda name: name not in task_variables, names)
    return os.getenv("_") == os.fsdecode(executed) and not INHERITED.isdisjoint(from_task)
