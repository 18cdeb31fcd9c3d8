import csv
import json

import numpy as np
import pandas as pd
import pytest

from fmrun.data.table import read_table
from fmrun.data.tables.schema import Column, Schema
from fmrun.errors import UserError

NAN = np.nan
SCHEMA = Schema(
    (
        Column("price", "number", step=0.1, empty="NA"),
        Column("year", "whole", step=1),
        Column("pet", "category", ("cat", "=dog, big", "02134"), 1, empty="?"),
        Column("paid", "boolean", ("FALSE", "TRUE"), 1),
        Column("day", "date", step=1, date_format="%d/%m/%Y"),
    )
)


@pytest.fixture
def read(tmp_path):
    def read(text, schema=SCHEMA):
        (tmp_path / "cases.csv").write_text(text)
        return schema.read_cases(tmp_path / "cases.csv")

    return read


@pytest.fixture
def written(tmp_path):
    def written(*batches, schema=SCHEMA):
        schema.write_csv(tmp_path / "out.csv", batches)
        with (tmp_path / "out.csv").open(newline="") as file:
            return list(csv.reader(file))

    return written


def same(x, expected):
    return np.array_equal(x, expected, equal_nan=True)


def test_a_schema_survives_json():
    assert Schema.restore(json.loads(json.dumps(SCHEMA.state()))) == SCHEMA


def test_cases_are_read_by_name_and_by_the_schema(read):
    cases = read("DAY;Note;Pet;price;paid\n01/02/1970;a b;2134;1,5;yes\n\n;;;;\n  \nNA;;CAT;?;0\n")
    assert same(cases.x, [[1.5, NAN, 2, 1, 31], [NAN] * 5, [NAN, NAN, 0, 0, NAN]])
    assert cases.present.tolist() == [True, False, True, True, True]
    assert cases.take([2, 0, 0]).text("note") == ["", "a b", "a b"] and cases.text("pet") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pet\ncat\nfox\n", "(?s)row 3, column 'pet': 'fox'.*Choose from: cat"),
        ("pet,year\ncat,2OO7\n", "row 2, column 'year': '2OO7'"),
        ("day\n01/13/2024\n", "row 2, column 'day'"),
        ("price;year\n1,234;5\n", "row 2, column 'price'"),
        ("a,b\n1,2\n", "none of the model's columns"),
        ("pet,pet\ncat,cat\n", "more than one column"),
    ],
)
def test_mistakes_in_cases_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_model_of_decimal_commas_reads_its_own_decimal_points(read):
    schema = Schema(SCHEMA.columns, decimal="comma")
    assert [read(text, schema).x[0, 0] for text in ("price\n1.234\n", "price;year\n1,234;5\n")] == [1.234, 1.234]
    with pytest.raises(UserError, match="row 2, column 'price'"):
        read("price;year\n1.234;5\n", schema)


def test_values_are_written_on_their_grid_and_in_their_spelling(written):
    x = np.array([[0.1 + 0.2, 2006.7, 1, 1, 31.2], [-0.01, -0.2, 0, 0, -1], [NAN] * 5])
    assert written((x[:2], {"label": ["a", "+b"]}, None), (x[2:], {"label": ["c"]}, None)) == [
        ["price", "year", "pet", "paid", "day", "label"],
        ["0.3", "2007", "'=dog, big", "TRUE", "01/02/1970", "a"],
        ["0", "0", "cat", "FALSE", "31/12/1969", "'+b"],
        ["NA", "", "?", "", "", "c"],
    ]


def test_given_cells_and_other_columns_come_back_unchanged(read, written):
    cases = read("price,id,day,label\n1.2340,007,2024-01-02 10:30,a\n,'=x,,b\n").take([1, 0])
    assert written((np.zeros((2, 5)), {"label": ["b", "a"]}, cases))[1:] == [
        ["'=x", "0", "0", "cat", "FALSE", "01/01/1970", "b"],
        ["007", "1.2340", "0", "cat", "FALSE", "2024-01-02 10:30", "a"],
    ]


def test_a_dataframe_comes_back_with_fitting_dtypes():
    given = pd.DataFrame({"id": [7, 8], "Price": [1.25, None], "paid": [True, None], "day": [pd.Timestamp(0), None]})
    frame = SCHEMA.frame(np.array([[0, 2007, 1, 0, 5], [0.31, NAN, NAN, 0, 1]]), {}, SCHEMA.read_cases(given))
    assert list(map(str, frame.dtypes)) == ["int64", "float64", "Int64", "category", "bool", "datetime64[us]"]
    assert same(SCHEMA.read_cases(frame).x, [[1.25, 2007, 1, 1, 0], [0.3, NAN, NAN, 0, 1]])
    assert frame.id.tolist() == [7, 8]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-29T23:59:01.250Z", "1901-01-01T00:00:00.000Z"],
        ["2024-03-01 00:30+05:30", "2024-12-01 12:00+05:30"],
        ["12/31/99 12:05 AM", "1/2/03 1:00 PM"],
        ["5 September 2024", "31 May 1650"],
        ["02-Jan-24", "13-Feb-99"],
        ["07", "12"],
        ["-$3.5", "$12"],
        ["12.5 %", "-3 %"],
        ["1e-30", "0.1234567890123456"],
        ["New York", "San Jose"],
    ],
)
def test_cells_are_written_as_they_were_read(tmp_path, written, cells):
    (tmp_path / "t.csv").write_text("\n".join(["c", *cells]))
    data = read_table(str(tmp_path / "t.csv"), 0, separator=None if cells[0] == "New York" else ",")
    rows = written((data.x, {}, None), schema=data.schema)
    assert [row[0].removeprefix("'") for row in rows[1:]] == cells
    assert same(data.schema.read_cases(tmp_path / "out.csv").x, data.x)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_written_is_read(tmp_path, seed):
    random = np.random.default_rng(seed)
    words = ["a;b", "1", 'say "x"', "two\nlines", "=1", "'=1", "a\tb", "é|猫", "# x", "None", "NA", "#y", "x, y"]
    names = random.choice(words, 1 + seed % 4, replace=False).tolist()
    schema = Schema(tuple(Column(name, "category", tuple(words), 1) for name in names))
    x = np.where(random.random((40, len(names))) < 0.3, NAN, random.integers(0, len(words), (40, len(names))))
    schema.write_csv(tmp_path / "out.csv", [(x, {}, None)])
    assert same(schema.read_cases(tmp_path / "out.csv").x, x)
