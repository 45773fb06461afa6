"""A checkpoint with a good checksum and bad contents is refused before it reaches a kernel."""

import cases
import h5py
import numpy as np
import pytest

from pytemper.storage.file import header_for

SPOILED = [
    ("3D tempering", "weights/level", lambda x: x + 10**6),
    ("3D tempering", "weights/level", lambda x: x - 10**6),
    ("3D tempering", "weights/direction", lambda x: 0 * x),
    ("3D tempering", "weights/values", lambda x: x[:-1]),
    ("replicas", "traffic/heading", lambda x: x + 9),
    ("replicas", "traffic/moves", lambda x: x[:, :1]),
    ("replicas", "records/temperatures", lambda x: x[:1]),
    ("replicas", "records/temperatures", lambda x: -x),
    ("replicas", "records/sums", lambda x: x[..., :1, :]),
    ("replicas", "records/histograms", lambda x: x[..., :1]),
    ("replicas", "records/width", lambda x: 0),
    ("replicas", "records/start", lambda x: x + 10**6),
    ("replicas", "trace/stride", lambda x: 0),
    ("replicas", "walkers/walker_at", lambda x: x + 10**6),
    ("replicas", "minima/energies", lambda x: np.zeros((9, 9))),
    ("metropolis", "sweep", lambda x: -5),
    ("metropolis", "sweep", lambda x: 0.5),
    ("cool walking", "ladder", lambda x: x[:0]),
    ("solve", "cycle/place", lambda x: 7),
    ("solve", "cycle/start", lambda x: x + 10**6),
    ("solved graph", "cycle/reheat", lambda x: 99),
    ("solved graph", "cycle/sweeps", lambda x: 0),
    ("tour", "chains/1/walkers/states", lambda x: x + 1),
    ("tour", "chains/1/records/width", lambda x: -1),
    ("density", "chains/0/space/draw_stride", lambda x: 0),
    ("problem", "chains/0/walkers/states", lambda x: x[:, :1]),
    ("annealed population", "anneal/families", lambda x: x + 21),
    ("annealed population", "anneal/walkers/states", lambda x: x[:, 1:]),
    ("annealed population", "anneal/levels/log_z", lambda x: x[1:]),
    ("annealed population", "step/beta", lambda x: -x),
    ("annealed population", "step/check", lambda x: 0),
    ("annealed density population", "anneal/walkers/points", lambda x: x * np.nan),
    ("problem", "chains/0/space/rises", lambda x: x * np.nan),
]


def spoil(output, path, change):
    with h5py.File(output, "r+") as file:
        folder, _, name = f"runs/run/{path}".rpartition("/")
        if name in file[folder].attrs:
            file[folder].attrs[name] = change(file[folder].attrs[name])
        else:
            file[folder][name] = change(file[folder].pop(name)[()])
    with output.open("r+b") as stream:
        header = header_for(stream)
        stream.seek(0)
        stream.write(header)


@pytest.mark.parametrize(
    ("case", "path", "change"), SPOILED, ids=[f"{c} {p}" for c, p, _ in SPOILED]
)
@pytest.mark.kernels
def test_it_is_refused_and_left_alone(case, path, change, tmp_path, monkeypatch):
    output, sweeps = tmp_path / "run.h5", cases.CASES[case][2]["sweeps"]
    cases.run_until(case, sweeps - 10, monkeypatch, output=output)
    spoil(output, path, change)
    before = output.read_bytes()
    with pytest.raises(ValueError, match="the output is damaged: its stored"):
        cases.run(case, output=output)
    assert output.read_bytes() == before
