import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from fmrun.data.tables.numerals import parse_numbers
from fmrun.data.tables.table import read_table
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
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b': empty"),
        ("a,b\n1,2\nn/a,4\n", "row 3, column 'a': 'n/a'"),
        ("a,b\n1,x\n2,y\n", "dataset.label"),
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
