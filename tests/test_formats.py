import dataclasses
import re

import numpy as np
import pytest

from pytemper.formats import FORMATS, read_instance, text

EDGES = [(1, 2, 1.5), (2, 4, -2.0), (1, 2, 0.25), (3, 3, 7.0), (4, 1, 3.0)]
BODY = "".join(f"{i} {j} {w}\n" for i, j, w in EDGES)
COORDINATES = "TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
MATRIX = "DIMENSION: {}\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {}\nEDGE_WEIGHT_SECTION\n"
FILES = {
    "maxcut": "5 5\n" + BODY,
    "biqmac": "5 5\n" + BODY,
    "ising": BODY,
    "qubo": "c a comment\np qubo 0 6 1 4\nc another\n" + BODY,
    "coo": "# vartype=SPIN\n" + BODY,
    "tsplib": COORDINATES + "2 3.5 4\n1 0 -1e1\n3 5 6\nEOF\n",
}
TERMS = {
    "maxcut": lambda a, b, loop: a != b,
    "biqmac": lambda a, b, loop: a if loop else 2 * a * b,
    "ising": lambda a, b, loop: a if loop else a * b,
    "qubo": lambda a, b, loop: a * b,
    "coo": lambda a, b, loop: a if loop else a * b,
}


@pytest.fixture
def read(tmp_path):
    def read(content, format=None, name="instance.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_instance(path, format)

    return read


def objective(model, x):
    return model.offset + model.values @ (x[model.i] * x[model.j]) + model.linear @ x


@pytest.mark.parametrize(
    ("format", "low", "high"),
    [("maxcut", 1, 5), ("biqmac", 1, 5), ("ising", 1, 4), ("qubo", 0, 5), ("coo", 1, 4)],
)
def test_objective_is_the_files_own(read, format, low, high):
    model = read(FILES[format], format)
    assert model.labels.tolist() == list(range(low, high + 1))
    assert (model.format, model.maximize) == (format, format == "maxcut")
    assert model.binary == (format in ("qubo", "biqmac"))
    assert (model.i.dtype, model.j.dtype, model.labels.dtype) == (np.int32, np.int32, np.int64)
    assert (model.i != model.j).all()
    for x in np.random.default_rng(1).choice([model.binary - 1, 1], (40, len(model.labels))):
        direct = sum(w * TERMS[format](x[i - low], x[j - low], i == j) for i, j, w in EDGES)
        assert objective(model, x) == direct


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_reads_what_dimod_writes(read, vartype):
    dimod, coo = pytest.importorskip("dimod"), pytest.importorskip("dimod.serialization.coo")
    bqm = dimod.BQM({0: 1, 7: -2.5}, {(0, 7): 3, (7, 3): -0.125}, 0, vartype)
    model = read(coo.dumps(bqm, vartype_header=True))
    for x, energy in dimod.ExactSolver().sample(bqm).data(["sample", "energy"]):
        assert objective(model, np.array([x[label] for label in model.labels.tolist()])) == energy


@pytest.mark.parametrize(
    ("content", "labels", "i"),
    [
        ("3\n1 0 1\n", [0, 1, 2], 1),
        ("3\n3 1 1\n", [1, 2, 3], 2),
        ("3 1\n3 1 1\n", [1, 2, 3], 2),
        ("3D glass, L = 8\n3 1 1\n", [1, 3], 1),
        ("1000000000000 5 1\n", [5, 10**12], 1),
        ("2.0e+00 1.0e+00 1\n", [1, 2], 1),
    ],
)
def test_ising_labels(read, content, labels, i):
    model = read(content, "ising")
    assert (model.labels.tolist(), model.i.tolist(), model.j.tolist()) == (labels, [i], [0])


def test_header_may_have_a_stray_word_or_no_edges(read):
    assert read("2 1 J\n1 2 3\n", "maxcut").offset == 1.5
    assert read("2 0", "maxcut").linear.tolist() == [0, 0]


def test_format_is_inferred_only_beyond_doubt(read):
    assert read("# vartype: BINARY\n" + FILES["qubo"]).format == "qubo"
    assert read(FILES["coo"]).format == "coo"
    assert read("4\n" + BODY).format == "ising"
    assert read(FILES["maxcut"], name="a.MC").format == "maxcut"
    assert read(BODY, name="a.qubo").binary
    for content in (FILES["biqmac"], "2 1\n1 2 1\n"):
        with pytest.raises(ValueError, match=r"maxcut, biqmac.*--format"):
            read(content)
    with pytest.raises(ValueError, match=r"ising.*qubo.*--format"):
        read(BODY, name="a.coo")
    with pytest.raises(ValueError, match="a qubo file has no `n` line"):
        read("4\n" + BODY, name="a.qubo")


def test_cities_come_in_the_order_of_their_labels(read):
    cities = read(FILES["tsplib"])
    assert (cities.metric, cities.distances, cities.labels.tolist()) == ("euc_2d", None, [1, 2, 3])
    assert cities.coordinates.tolist() == [[0, -10], [3.5, 4], [5, 6]]
    cities = read(COORDINATES.replace("EUC_2D", "MAN_3D") + "0 1 2 3\n1 4 5 6\n2 7 8 9")
    assert (cities.labels.tolist(), cities.coordinates[2].tolist()) == ([0, 1, 2], [7, 8, 9])


@pytest.mark.parametrize(
    ("layouts", "numbers"),
    [
        ("FULL_MATRIX", "9 1 2 3 1 9\n4 5 2 4 9 6 3 5 6 9"),
        ("UPPER_ROW LOWER_COL", "1 2 3\n4 5\n6"),
        ("LOWER_ROW UPPER_COL", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
    ],
)
def test_explicit_distances(read, layouts, numbers):
    for layout in layouts.split():
        cities = read(MATRIX.format(4, layout) + numbers + "\nDISPLAY_DATA_SECTION\n1 0 0\n")
        assert (cities.metric, cities.coordinates) == ("explicit", None)
        assert cities.distances.tolist() == [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]


SAVED = {
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "bom": lambda s: "\ufeff" + s,
    "tabs": lambda s: s.replace(" ", "\t"),
    "commas": lambda s: s.replace(" ", ","),
    "spaced commas": lambda s: s.replace(" ", ", "),
    "semicolons": lambda s: s.replace(" ", ";").replace("\n", ";\n"),
    "blank lines": lambda s: s.replace("\n", " \n\n"),
    "comments": lambda s: s.replace("\n", " # 1 2,5\n% 1 2 3\nc 4 5 6\n"),
    "title": lambda s: "100 spins, run 7\n" + s,
    "headings": lambda s: re.sub(r"(?m)^(?=1 2 1.5|2 3.5)", "from to weight\n", s),
    "other case": str.swapcase,
    "no final newline": str.rstrip,
    "spaced colons": lambda s: s.replace(":", " :"),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(read, format, saved):
    clean, other = read(FILES[format], format), read(SAVED[saved](FILES[format]), format)
    np.testing.assert_equal(dataclasses.asdict(other), dataclasses.asdict(clean))


@pytest.mark.parametrize(
    ("format", "content", "line", "cause"),
    [
        ("maxcut", "", 1, "empty"),
        ("maxcut", "3 2\n1 2 1\n", 2, "1 of the 2 entries"),
        ("maxcut", "3 2\n1 2 1\n2 3", 3, "expected 3 numbers"),
        ("maxcut", "3 1\n1 2 1\n\n2 3 1\n", 4, "more than the 1"),
        ("maxcut", "3 2\n1 4 1\n0 1 1\n", 2, "node 4 .* from 1 to 3"),
        ("maxcut", "3 1\n1.5 2 1\n", 2, "node 1.5 is not a whole"),
        ("maxcut", "3 1\n1 2 NaN\n", 2, "finite"),
        ("maxcut", "3 1\n1 2 1e999\n", 2, "finite"),
        ("maxcut", "3 1\n1;2;0,5\n", 2, "comma"),
        ("maxcut", "3 1\n1 2,5\n", 2, "comma"),
        ("maxcut", "1000000000000 1\n1 2 1\n", 1, "node count"),
        ("maxcut", "3 1000000000000\n1 2 1\n", 1, "edge count"),
        ("maxcut", "2024\n3 1\n1 2 1\n", 1, "must start with"),
        ("maxcut", "3 1\n1 2 \0\n", 2, "binary"),
        ("maxcut", FILES["tsplib"], 3, "tsplib"),
        ("biqmac", "2 2\n1 2 1\n2 1 1\n", 3, "both triangles"),
        ("ising", "O 1 1\n1 2 1\n", 1, "'O' is not a number"),
        ("ising", "0 1 1\n-1 2 1\n", 2, "node -1"),
        ("ising", "0 9007199254740993 1\n", 1, "whole number"),
        ("ising", "2024\n0 1 1\n", 1, "title"),
        ("ising", "weight,from,to\n3,1,2\n", 1, "order"),
        ("ising", "a b 1\n", 1, "found no"),
        ("ising", "%%MatrixMarket\n2 2 1\n1 2 1\n", 1, "Matrix Market"),
        ("qubo", "p qubo 0 2 1\n", 1, "nCouplers"),
        ("qubo", "p qubo 0 2 0 1\n1 2 1\n", 2, "from 0 to 1"),
        ("qubo", FILES["coo"], 1, "SPIN does not fit"),
        ("coo", BODY, 1, "vartype"),
        ("coo", "# vartype=INTEGER\n" + BODY, 1, "SPIN or BINARY"),
        ("tsplib", BODY, 5, "no EDGE_WEIGHT_TYPE"),
        (None, COORDINATES + "1 0 0\n2 1 1\n", 6, "2 of the 3 cities"),
        (None, COORDINATES + "1 0 0\n2 1 1\n1 2 2\n", 7, "city 1 is listed twice"),
        (None, COORDINATES + "1 0 0\n2 1 1\n4 2 2\n", 7, "city 4"),
        (None, COORDINATES + "1 0,5 1,5\n", 5, "comma"),
        (None, COORDINATES + "1 nan 0\n", 5, "finite"),
        (None, COORDINATES + "FIXED_EDGES_SECTION\n", 5, "unsupported"),
        (None, COORDINATES.replace("TSP", "ATSP"), 1, "ATSP"),
        (None, COORDINATES.replace("EUC_2D", "XRAY1"), 3, "XRAY1"),
        (None, COORDINATES.replace("3", "1000000000000"), 2, "1,000,000,"),
        (None, MATRIX.format(20_001, "UPPER_ROW"), 1, "20,000"),
        (None, MATRIX.format(3, "UPPER_ROW") + "1 2\n", 5, "2 of the 3"),
        (None, MATRIX.format(2, "FULL_MATRIX") + "0 1\n2 0\n", 6, "asymmetric"),
        (None, MATRIX.format(2, "FULL_MATRIX") + "0 1000000\n1000001 0\n", 6, "asymmetric"),
        (None, MATRIX.format(2, "FULL_MATRIX") + "0 1\ninf 0\n", 6, "finite"),
        (None, MATRIX.format(3, "UPPER_ROW") + "1 2\n-3\n", 6, "negative"),
        ("ising", "0,1,2\n1,2,3\n2,3,-1\n", 1, "pandas"),
        ("coo", "# vartype=SPIN\n0;1;2\n1;2;0.5\n", 2, "pandas"),
        ("ising", "0\t1\t2\n1\t2\t3.0\n2\t3\t-0.5\n", 1, "pandas"),
        ("ising", "0 1 2\n" + "1 2 0.5\n" * 10, 1, "pandas"),
        ("ising", "i,value,j\n1,3,2\n", 1, "order"),
        ("ising", "0,1,1\n#N/A,1,2\n", 2, "'#N/A' is not a number"),
        ("ising", "i,j,value\nabout 0,1,2\n1,2,3\n", 2, "'about' is not a number"),
        ("ising", "1;2;3\n2;3;1.250\n", 2, "thousands: write 1250 or 1.2500"),
        ("ising", ",weight,from,to\n0,3,1,2\n", 1, "order"),
    ],
)
def test_faults_name_their_line_and_cause(read, format, content, line, cause):
    with pytest.raises(ValueError, match=rf"^.*instance.txt, line {line}: .*{cause}.*\Z"):
        read(content, format)


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("ising", "0,1,2\n1.0,2.0,3.0\n2.0,3.0,-1.0\n"),
        ("ising", "0\t1\t2\n1.0\t2.0\t3.0\n2.0\t3.0\t-1.0\n"),
        ("ising", ",0,1,2\n0,1,2,3\n1,2,3,-1\n"),
        ("ising", '"","0","1","2"\n"0",1,2,3\n"1",2,3,-1\n'),
        ("ising", ",i,j,J\n0,1,2,3.0\n# a comment\n1,2,3,-1.0\n"),
        ("ising", "0,1,2\n3,2,\n1,2,3\n2,3,-1\n"),
        ("ising", "3 2\n0,1,2\n1,2,3\n2,3,-1\n"),
    ],
)
def test_what_pandas_adds_is_not_an_edge(read, format, content):
    model = read(content, format)
    assert model.labels.tolist() == [1, 2, 3]
    assert (model.i.tolist(), model.j.tolist(), model.values.tolist()) == ([0, 1], [1, 2], [3, -1])


@pytest.mark.parametrize(
    "content",
    [
        "0 1 2\n1 2 3\n2 3 -0.5\n",
        " 0 1 2\n 1 2 3.0\n 2 3 -0.5\n",
        "0\t1\t2\n1\t2\t3\n2\t3\t-0.5\n",
        "0,1,2\n1,2,3\n2,3,-0.5\n",
        "i,j,value\n0,1,2\n1,2,3.0\n2,3,-0.5\n",
        "4 3\n0,1,2\n1,2,3.0\n2,3,-0.5\n",
        ",0,1,2\n0,0,1,2\n1,1,2,3\n2,2,3,-0.5\n",
    ],
)
def test_a_first_edge_may_be_0_1_2(read, content):
    model = read(content, "ising")
    assert (model.i.tolist(), model.values.tolist()) == ([0, 1, 2], [2, 3, -0.5])


@pytest.mark.parametrize(
    ("layout", "numbers"),
    [("FULL_MATRIX", "inf 1.414214\n1.414212 inf"), ("LOWER_DIAG_ROW", "Inf 1.414213 nan")],
)
def test_the_diagonal_and_the_last_digit_do_not_matter(read, layout, numbers):
    distances = read(MATRIX.format(2, layout) + numbers).distances
    assert distances.diagonal().tolist() == [0, 0]
    assert distances[0, 1] == distances[1, 0] == pytest.approx(1.414213, abs=1e-12)


def test_decimal_points_between_semicolons(read):
    assert read("1;2;1.250\n2;3;3.000\n", "ising").values.tolist() == [1.25, 3]
    assert read("1;2;1.125\n2;3;3\n3;4;0.5\n", "ising").values.tolist() == [1.125, 3, 0.5]


def test_files_that_cannot_be_read(read, tmp_path):
    with pytest.raises(ValueError, match=r"cannot read .*absent"):
        read_instance(tmp_path / "absent")
    with pytest.raises(ValueError, match="not UTF-8"):
        read(BODY.encode("utf-16"))
    with pytest.raises(ValueError, match="did you mean 'maxcut'"):
        read(BODY, "max-cut")


def test_values_and_line_numbers_carry_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    content = "".join(f"{k} {k + 1} {k}\n" + "\n" * (k % 50 == 0) for k in range(200))
    assert read(content, "ising").values.tolist() == list(range(200))
    for fault in ("1 2 x", "1 -2 1"):
        with pytest.raises(ValueError, match="line 205:"):
            read(content + fault, "ising")
