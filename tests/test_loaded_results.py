"""A result outlives its file, and a checkpoint keeps the file's permissions."""

import errno
import gc
import multiprocessing
import os
import pickle
import shutil
import tempfile
from pathlib import Path

import cases
import numpy as np
import psutil
import pytest
from harness import fingerprint, launch, on_both_libraries

import pytemper as pt
from pytemper.storage import file

MODEL = pt.Lattice((4, 4), samples=64)


@pytest.fixture(params=["in memory", "on disk"])
def _lazy(request, monkeypatch):
    """Small files behave as large ones do: every array is read only when it is used."""
    monkeypatch.setattr("pytemper.storage.lazy.EAGER_BYTES", 0)
    if request.param == "on disk":
        monkeypatch.setattr(file, "IN_MEMORY_BYTES", 0, raising=False)


lazily = pytest.mark.usefixtures("_lazy")


def run(seed, output=None, sweeps=300):
    return pt.run(MODEL, sweeps=sweeps, seed=seed, output=output)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.h5"


@pytest.fixture
def other(tmp_path):
    run(2, tmp_path / "other.h5")
    return tmp_path / "other.h5"


@lazily
@pytest.mark.parametrize("case", ["small ladder", "graph", "cool density", "cool tour", "problem"])
def test_a_result_outlives_its_file_and_pickles(case, output, other):
    expected = fingerprint(cases.run(case))
    results = [cases.run(case, output=output), pt.load(output), pt.load(output)]
    shutil.copyfile(other, output)
    assert fingerprint(results[0]) == expected
    output.write_bytes(b"")
    assert fingerprint(results[1]) == expected
    output.unlink()
    for result in results:
        assert fingerprint(pickle.loads(pickle.dumps(result))) == expected


@lazily
def test_results_hold_no_descriptor(output):
    gc.collect()
    before = psutil.Process().num_fds()
    kept = [run(1, output), run(1, output, 400), *(pt.load(output) for _ in range(20))]
    assert psutil.Process().num_fds() == before
    assert [result.sweeps for result in kept] == [300] + [400] * 21


def test_report_reads_more_files_than_may_be_open(tmp_path):
    for seed in range(40):
        pt.solve(cases.TOUR, 20, seed=seed, chains=1, output=tmp_path / f"{seed}.h5")
    script = (
        "import glob, resource; from pytemper.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))\n"
        "exit(main(['report', '--json', *glob.glob('*.h5')]))"
    )
    done = launch("-c", script, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count('.h5"') == 40


@lazily
def test_forked_readers_do_not_disturb_each_other(output):
    expected, result = run(1, output).trace["energy"], pt.load(output)

    def read():
        os._exit(not all(np.array_equal(result.trace["energy"], expected) for _ in range(150)))

    readers = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
    for step in ("start", "join"):
        for reader in readers:
            getattr(reader, step)()
    assert [reader.exitcode for reader in readers] == [0, 0, 0]


@lazily
def test_a_file_overwritten_after_its_checksum_is_not_read(output, other, monkeypatch):
    expected, checksum = fingerprint(run(1, output)), file.header_for

    def then_overwrite(stream):
        header = checksum(stream)
        shutil.copyfile(other, output)
        return header

    with monkeypatch.context() as patch:
        patch.setattr(file, "header_for", then_overwrite)
        result = pt.load(output)
    assert fingerprint(result) == expected


def test_a_job_refuses_an_output_overwritten_after_its_checksum(output, other, monkeypatch):
    run(1, output)
    checksum = file.header_for
    monkeypatch.setattr(
        file, "header_for", lambda stream: (checksum(stream), shutil.copyfile(other, output))[0]
    )
    with pytest.raises(ValueError, match="overwritten while it was being read"):
        run(None, output, 400)


@lazily
def test_a_file_that_goes_stale_while_it_loads_is_opened_again(output, other, monkeypatch):
    """As on NFS, where a job on another node renames a checkpoint over it."""
    run(1, output)
    read, opened = os.preadv, output.stat()

    def stale_after_the_header(descriptor, buffers, offset):
        if os.path.samestat(os.fstat(descriptor), opened) and len(buffers[0]) > file.HEADER_BYTES:
            if other.exists():
                other.replace(output)
            raise OSError(errno.ESTALE, "stale")
        return read(descriptor, buffers, offset)

    monkeypatch.setattr(os, "preadv", stale_after_the_header)
    assert fingerprint(pt.load(output)) == fingerprint(run(2))


@lazily
def test_loading_needs_no_temporary_folder(output, monkeypatch):
    expected = fingerprint(run(1, output))
    monkeypatch.setattr(tempfile, "tempdir", str(output.with_name("absent")))
    assert fingerprint(pt.load(output)) == expected
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
@on_both_libraries
def test_the_ranks_of_a_node_share_one_copy(library, tmp_path):
    script = """
import os, pytemper as pt
from mpi4py.MPI import COMM_WORLD as comm
pt.storage.lazy.EAGER_BYTES = pt.storage.file.IN_MEMORY_BYTES = 0
def mapped():
    return {line.split()[4] for line in open("/proc/self/maps") if "/scratch/" in line}
job = {"model": pt.Lattice((4, 4), samples=64), "sweeps": 300, "seed": 1}
pt.storage.contents.tempfile.tempdir = "scratch"
result = pt.run(**job, output="run.h5")
open("run.h5", "w").close()
inodes = comm.allgather(mapped())
assert len(inodes[0]) == 1 and inodes[0] == inodes[1], inodes
assert (result.mean("energy") == pt.run(**job).mean("energy")).all()
del result
assert not mapped() and not os.listdir("scratch")
"""
    (tmp_path / "scratch").mkdir()
    done = launch("-c", script, ranks=2, library=library, cwd=tmp_path, timeout=60)
    assert done.returncode == 0, done.stderr


def test_a_checkpoint_keeps_the_owner_group_mode_and_attributes(output):
    run(1, output)
    root = os.geteuid() == 0
    owner, groups = (1234, {4321}) if root else (os.geteuid(), {*os.getgroups()} - {os.getegid()})
    if not groups:
        pytest.skip("needs root, or a second group")
    os.chown(output, owner, min(groups))
    output.chmod(0o640)
    try:
        os.setxattr(output, "user.project", b"glass")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    assert run(1, output, 400).sweeps == 400
    found = output.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (owner, min(groups), 0o640)
    assert os.getxattr(output, "user.project") == b"glass"
