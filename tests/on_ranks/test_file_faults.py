"""A failing disk and a spoiled file, in every layout. Run these under mpirun, with --with-mpi."""

import contextlib
import resource

import h5py
import layouts
import numpy as np
import pytest
from layouts import on_every_layout

import pytemper as pt

pytestmark = pytest.mark.mpi(min_size=2)


@pytest.fixture
def on_root(mpi):
    """Does something to the file while the other ranks wait."""

    def do(work, *arguments):
        mpi.COMM_WORLD.Barrier()
        return mpi.COMM_WORLD.bcast(work(*arguments) if mpi.COMM_WORLD.rank == 0 else None)

    return do


@contextlib.contextmanager
def room_for(size):
    """Writes past this size fail in the kernel, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@on_every_layout
def test_a_write_error_ends_all_ranks_and_the_checkpoint_stands(
    layout, shared, monkeypatch, on_root
):
    def full(*_):
        raise OSError(28, "full")

    assert layouts.run(layout, shared, sweeps=1000).machine["layout"] == layout
    good = shared.read_bytes()
    for size in (0, 600, len(good) // 3, len(good) // 2):
        with room_for(size), pytest.raises(OSError, match=r"cannot write .*: File too large"):
            layouts.run(layout, shared, sweeps=1100)
    for call in ("os.fsync", "pathlib.Path.replace"):
        with monkeypatch.context() as patch:
            patch.setattr(call, full)
            with pytest.raises(OSError, match=r"cannot write .*: No space left"):
                layouts.run(layout, shared, sweeps=1100, checkpoint_every=0)
    assert on_root(lambda: list(shared.parent.iterdir())) == [shared]
    assert shared.read_bytes() == good
    layouts.run(layout, shared, sweeps=1100)
    on_root(lambda: None)
    layouts.assert_undisturbed(layout, shared, sweeps=1100)


@on_every_layout
def test_a_damaged_file_is_neither_resumed_nor_overwritten(layout, shared, on_root):
    layouts.run(layout, shared, sweeps=1000)
    good, rng = shared.read_bytes(), np.random.default_rng(1)
    spoiled = [good[:size] for size in (1, 512, len(good) // 2, len(good) - 1)]
    for at in [3, 40, 400, 520, *rng.integers(len(good), size=40)]:
        spoiled.append(good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :])
    for content in spoiled:
        on_root(shared.write_bytes, content)
        with pytest.raises(ValueError, match="damaged"):
            layouts.run(layout, shared, sweeps=1100)
        with pytest.raises(ValueError, match="damaged"):
            pt.load(shared)
        assert shared.read_bytes() == content


@on_every_layout
def test_a_newer_file_says_so(layout, shared, on_root):
    def age():
        with h5py.File(shared, "r+") as file:
            file.attrs["format_version"] += 1
        return shared.read_bytes()

    layouts.run(layout, shared, sweeps=1000)
    content = on_root(age)
    with pytest.raises(ValueError, match="format version 3, which is newer"):
        layouts.run(layout, shared, sweeps=1100)
    assert shared.read_bytes() == content


def test_an_output_that_a_rank_cannot_see_is_refused_at_the_start(mpi, tmp_path, monkeypatch):
    """Each rank has a folder of its own, as on the disks of different nodes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pytemper.storage.file.LAG_SECONDS", 0.2)
    with pytest.raises(ValueError, match="put it on a shared file system"):
        layouts.run("torus", "run.h5")
    assert mpi.COMM_WORLD.rank > 0 or not pt.load("run.h5").started
