"""NumPy's scalars and masked arrays as options, and matrices of distances."""

import numpy as np
import pytest
from harness import fingerprint

import pytemper as pt
from pytemper import checks

LATTICE = pt.Lattice((4, 4))


def zero_dimensional(value):
    return np.array(value, np.float32)


@pytest.mark.parametrize(
    "kind", [np.float16, np.float32, np.longdouble, np.int16, np.uint64, np.array, zero_dimensional]
)
def test_numpy_scalars_give_the_result_of_plain_numbers(kind):
    def run(number):
        model = pt.Lattice((number(4), 4), field=number(1), seed=number(3))
        method = pt.ParallelTempering(number(1), number(2), levels=number(4))
        return pt.run(model, method, number(1000), number(5), time_limit=number(900))

    assert fingerprint(run(kind)) == fingerprint(run(int))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.float32(2.5), "a whole number"),
        (np.float32("inf"), "a whole number"),
        (np.array(True), "a whole number"),
        (np.ma.masked, "masked"),
        (np.ma.array(100, mask=True), "masked"),
    ],
)
def test_numpy_scalars_are_still_checked(value, cause):
    with pytest.raises(ValueError, match=f"sweeps .*{cause}"):
        pt.run(LATTICE, sweeps=value)


MASKED = np.ma.masked_equal([[0.0, 1.0], [9.0, 2.0]], 9)


@pytest.mark.parametrize(
    ("make", "entry"),
    [
        (lambda: pt.Lattice((2, 2), field=MASKED), r"field\[1, 0\]"),
        (lambda: pt.Lattice((2, 2), field=list(MASKED)), r"field\[1, 0\]"),
        (lambda: pt.Lattice((2, 2), field=[[0, 1], [np.ma.masked, 2]]), r"field\[1, 0\]"),
        (lambda: pt.Lattice((2, 2), field=np.ma.masked), "field"),
        (lambda: pt.Tour(MASKED), r"coordinates\[1, 0\]"),
        (lambda: pt.Graph(np.ma.masked_equal([0, 1], 1), [2, 2], [1, 1]), r"i\[1\]"),
        (lambda: pt.ParallelTempering(temperatures=MASKED[1]), r"temperatures\[0\]"),
        (lambda: pt.Density(np.sum, bounds=MASKED), r"bounds\[1, 0\]"),
        (lambda: pt.Metropolis(np.ma.array(1.0, mask=True)), "temperature"),
    ],
)
def test_masked_entries_are_refused(make, entry):
    with pytest.raises(ValueError, match=f"{entry} is masked"):
        make()


def test_a_mask_that_hides_nothing_is_accepted():
    field = pt.Lattice((2, 2), field=np.ma.array(MASKED.data, mask=False)).field
    assert type(field) is np.ndarray
    assert field.tolist() == [[0, 1], [9, 2]]
    assert checks.real("x", np.ma.array(1.5, mask=False)) == 1.5


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("distance", [0.1, 3.0, 1e20])
def test_distances_may_differ_by_rounding(kind, distance):
    there, back = kind(distance), np.nextafter(kind(distance), kind("inf"))
    matrix = checks.distances("d", np.array([[np.inf, there], [back, np.nan]], kind))
    mean = (float(there) + float(back)) / 2
    assert matrix.tolist() == [[0, mean], [mean, 0]]


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[0, 1.5], [1.501, 0]], r"symmetric, but \[0, 1\] is 1.5 and \[1, 0\] is 1.501"),
        ([[0, 10**7], [10**7 + 1, 0]], "symmetric"),
        ([[0, -1], [-1, 0]], "at least 0"),
        ([[0, np.inf], [np.inf, 0]], "finite"),
        ([[0, 1]], "square"),
    ],
)
def test_bad_distances(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        checks.distances("d", matrix)
