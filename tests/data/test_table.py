import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from fmrun.data.table import read_table
from fmrun.data.tables.numerals import parse_numbers
from fmrun.errors import UserError

CLEAN = "mass,size,label\n1.5,-20,b\n0.25,3000,a\n7,4.5,b\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
X = [[1.5, -20], [0.25, 3000], [7, 4.5]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(str(tmp_path / "table.csv"), 0.1, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "# " + CLEAN,
        '#made by a, b, c, d\n\n# a 5" disk\n' + CLEAN + "# the end\n",
        "# a long preamble\n" * 300 + SEMICOLONS,
        "# run 7\n# " + CLEAN.replace(",", " ").replace("label\n", "label\n# -----\n"),
        "Weights, 2024;;\n;;\n" + SEMICOLONS + ";;\n",
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("label", "LABEL").replace("-", "\N{MINUS SIGN}"),
        ',mass,size,label\n0,"1,5",-20,b\n1,"0,25",3e3,a\n2,+7,"4,5",b',
    ],
)
def test_a_messy_table_equals_its_clean_twin(read, text):
    data = read(text)
    assert data.x.tolist() == X and data.labels.tolist() == [1, 0, 1]
    assert data.codec.columns == ("mass", "size") and data.codec.label_column.lower() == "label"
    assert data.fingerprint == read(CLEAN).fingerprint


def test_parquet_equals_csv(read, tmp_path):
    table = pa.table({"mass": [1.5, 0.25, 7], "size": [-20, 3000, 4.5], "kind": ["b", "a", "b"]})
    parquet.write_table(table, tmp_path / "t.parquet")
    assert read_table(str(tmp_path / "t.parquet"), 0.1, label="Kind").fingerprint == read(CLEAN).fingerprint


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_numbers_are_read_to_the_last_bit(values, comma):
    column = pa.chunked_array([[repr(value).replace(".", "," if comma else ".") for value in values]])
    assert np.array_equal(parse_numbers(column, comma, thousands=False), values)


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1,234;5\n", decimal="comma").x.tolist() == [[1.234, 5]]
    assert read("a;b\n1,234;5\n", decimal="point").x.tolist() == [[1234, 5]]
    assert read("a;b\n1.234,5;5\n", decimal="comma").x.tolist() == [[1234.5, 5]]
    assert read("1,2\n3,4\n", header=0).x.tolist() == [[1, 2], [3, 4]]
    assert read("id,a\nx,1\ny,2\n", columns=["a"]).x.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,inf\n", "row 4, column 'b': 'inf'"),
        ("a,b\n1,2\n2,3\nl0,4\n", "row 4, column 'a': 'l0'"),
        ("a,label\n1,x\n2,\n3,y\n", "row 3"),
        ("a;b\n1,234;5\n", "dataset.decimal"),
        ("a;b\n1.234;5,5\n", "dataset.decimal"),
        ("1.5,2\n3,4\n", "dataset.header"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "row 4"),
        ("a,a\n1,2\n", "More than one"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize("comments", ["# my points\n", "#a,b,c\n\n# 1,2\n", "## one; two; three\n" * 9])
def test_comments_above_a_table_without_a_header(read, comments):
    assert read(comments + "1.5,2\n3,4\n", header=0).x.tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(("names", "delimiter"), [("x y label", " "), ("x,y,label", ","), ("run 1\nx y label", "\t")])
def test_what_numpy_saves_is_read(tmp_path, names, delimiter):
    x = np.array([[0, 1, 2], [0.5, -3, 10], [7, 1e-9, 2]])
    path = str(tmp_path / "t.txt")
    np.savetxt(path, x, header=names, footer="the end", delimiter=delimiter)
    for header in (None, names.count("\n") + 1):
        data = read_table(path, 0.1, header=header)
        assert np.array_equal(data.x, x[:, :2]) and data.codec.columns == ("x", "y") and data.classes == ("2", "10")
    assert np.array_equal(read_table(path, 0.1, header=0).x, x)


def test_a_number_sign_may_also_be_data(read):
    assert read("#,a\n1,5\n2,6\n").codec.columns == ("#", "a")
    assert read("#id,a\n1,5\n2,6\n").codec.columns == ("#id", "a")
    assert read("#ff0000,5\nblue,6\n#00ff00,7\n", header=0, label="x0").x.tolist() == [[5], [6], [7]]
    assert read("label,a\n# 1,5\n# 2,6\n").classes == ("# 1", "# 2")


MEASURED = np.random.default_rng(0).normal(size=500)


@pytest.mark.parametrize(
    ("name", "values", "mark"),
    [("label", MEASURED, "."), ("Class", MEASURED.round(1), ","), ("label", (MEASURED * 1e4).round(), ".")],
)
def test_a_measurement_is_never_taken_for_classes(read, name, values, mark):
    text = f"a;{name}\n" + "".join(f"{row / 2};{value}\n" for row, value in enumerate(values)).replace(".", mark)
    data = read(text)
    assert data.labels is None and data.codec.columns == ("a", name)
    assert np.array_equal(data.x[:, 1], values) and len(data.test) == 50
    with pytest.raises(UserError, match=r"measurement.*leave out dataset\.label"):
        read(text, label=name)


@pytest.mark.parametrize("classes", [("0.5", "1.10", "2.25"), tuple(map(str, range(100)))])
def test_numbers_that_recur_are_classes(read, classes):
    assert read("a,label\n" + "".join(f"{2 * row},{name}\n" for row, name in enumerate(classes * 3))).classes == classes


@pytest.mark.parametrize("slip", ["BEE", "bee.", "be\N{ZERO WIDTH SPACE}e", "\N{FULLWIDTH LATIN SMALL LETTER B}ee"])
def test_labels_that_look_alike_are_pointed_out(read, capsys, slip):
    assert len(read(f"a,label\n1,bee\n2,{slip}\n3,ant\n").classes) == 3
    message = capsys.readouterr().err
    assert repr(slip) in message and "'bee'" in message and "'ant'" not in message
