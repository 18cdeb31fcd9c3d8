import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from fmrun.cli.arguments import Arguments
from fmrun.data.table import read_table
from fmrun.errors import UserError
from fmrun.options import build

ROWS = 300


def pick(values, seed=0):
    return np.random.default_rng(seed).choice(np.array(values, object), ROWS)


def whole(low, high):
    return np.random.default_rng(0).choice(high - low, ROWS, replace=False) + low


@pytest.fixture
def read(tmp_path):
    def read(cells, **options):
        """Beside a first column of measurements, so that no row is empty."""
        frame = pd.DataFrame(cells)
        frame.insert(0, "mass", np.arange(len(frame)) / 4)
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_table(str(tmp_path / "t.csv"), 0.1, **options)

    return read


def typed(*words):
    """The dataset's settings, as the command line hands them over."""
    overrides = OverridesParser.create().parse_overrides(Arguments.parse(list(words)).for_hydra("train"))
    return {override.key_or_group.removeprefix("dataset."): override.value() for override in overrides}


def remedies(message):
    return [typed(shlex.split("dataset.types=" + rest)[0]) for rest in str(message).split("dataset.types=")[1:]]


def mixed_table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "city": pick(["New York", "Zürich", "None", "-x", None]),
            "Unit.Price": random.lognormal(6, 1, ROWS).round(2),
            "count": pd.array(pick([-3, 0, 7, 2007, None], 1), "Int64"),
            "paid": pd.array(pick([True, False, None], 2), "boolean"),
            "day": pd.Timestamp("2023-12-20") + pd.to_timedelta(random.integers(0, 90, ROWS), "D"),
            "at": pd.Timestamp("1969-12-01") + pd.to_timedelta(random.integers(0, 10**7, ROWS), "s"),
        }
    )
    frame.loc[[3, 9], ["Unit.Price", "day"]] = None
    return frame


def dates_as(frame, day, at):
    return frame.assign(day=frame.day.dt.strftime(day), at=frame["at"].dt.strftime(at))


SAVERS = {
    "index.csv": lambda frame, path: frame.to_csv(path, na_rep="NA"),
    "german.csv": lambda frame, path: dates_as(frame, "%d.%m.%Y", "%d.%m.%Y %H:%M:%S").to_csv(
        path, sep=";", decimal=",", index=False
    ),
    "american.csv": lambda frame, path: dates_as(frame, "%b %d, %Y", "%m/%d/%y %I:%M:%S %p").to_csv(
        path, sep="\t", index=False, na_rep="null"
    ),
    "digits.csv": lambda frame, path: dates_as(frame, "%Y%m%d", "%Y/%m/%d %H:%M:%S").to_csv(path),
    "floats.csv": lambda frame, path: frame.astype({"count": float}).to_csv(path, index=False, na_rep="?"),
    "yes.csv": lambda frame, path: frame.assign(paid=frame.paid.map({True: "YES", False: "no"})).to_csv(path),
    "dollars.csv": lambda frame, path: frame.assign(
        **{"Unit.Price": frame["Unit.Price"].map("${:,.2f}".format, "ignore")}
    ).to_csv(path),
    "totals.csv": lambda frame, path: path.write_text(frame.to_csv(index=False) + "Total,9,9,,,\nSource: us\n"),
    "plain.parquet": lambda frame, path: frame.set_axis(np.arange(ROWS) ** 2).to_parquet(path),
    "compact.parquet": lambda frame, path: (
        frame.astype({"Unit.Price": "float32", "city": "category"})
        .assign(day=frame.day.dt.date, at=frame["at"].dt.tz_localize("UTC"))
        .to_parquet(path)
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_table_is_the_same_however_it_is_saved(tmp_path, name):
    frame = mixed_table()
    frame.to_csv(tmp_path / "clean.csv", index=False)
    SAVERS[name](frame, tmp_path / name)
    data, clean = (read_table(str(tmp_path / each), 0.1) for each in (name, "clean.csv"))
    columns = data.schema.columns
    assert [column.kind for column in columns] == ["category", "number", "whole", "boolean", "date", "date"]
    assert [column.step for column in columns] == [1, 0.01, 1, 1, 1, 1 / 86400]
    assert columns[0].categories == tuple(frame.city.value_counts().index)
    assert np.array_equal(data.x[:, 1], frame["Unit.Price"], equal_nan=True)
    assert np.allclose(data.x[:, 5], (frame["at"] - pd.Timestamp(0)) / pd.Timedelta(days=1), rtol=0, atol=1e-10)
    assert np.array_equal(np.isnan(data.x), frame.isna()) and data.fingerprint == clean.fingerprint

    data.schema.write_csv(tmp_path / "out.csv", [(data.x, {}, None)])
    assert np.array_equal(data.schema.read_cases(tmp_path / "out.csv").x, data.x, equal_nan=True)
    assert read_table(str(tmp_path / "out.csv"), 0.1).fingerprint == clean.fingerprint


def test_a_table_of_numbers_keeps_its_fingerprint(read):
    columns = {"count": whole(0, 10**6), "x": np.random.default_rng(0).normal(size=ROWS), "label": pick(["a", "b"])}
    data, released = read(columns), read(columns, rules=1)
    assert data.fingerprint == released.fingerprint and data.codec.state() == released.codec.state()
    assert released.schema is None and [column.step for column in data.schema.columns] == [0.01, 1, 0]


def test_renaming_a_category_changes_the_fingerprint(read):
    assert read({"pet": pick(["cat", "dog"])}).fingerprint != read({"pet": pick(["cat", "fox"])}).fingerprint


def test_empty_cells_are_passed_over_in_fitting_and_equal_in_splitting(tmp_path):
    rows = [f"{row % 40 * 2},{'' if row % 4 == 0 else row % 40 / 8}\n" for row in range(200)]
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(rows))
    data = read_table(str(tmp_path / "t.csv"), 0.3)
    assert np.isnan(data.x[data.test]).any() and not set(data.x[data.test, 0]) & set(data.x[data.train, 0])
    assert np.allclose(data.codec.mean.values, np.nanmean(data.x[data.train], 0))
    assert np.allclose(data.codec.scale.values, np.nanstd(data.x[data.train], 0))


@pytest.mark.parametrize(
    ("cells", "options", "categories"),
    [
        (["None", "Some", "NA"], {}, {"None", "Some"}),
        (["EU", "NA", "APAC", ""], {}, {"EU", "NA", "APAC"}),
        (["Gd", "NA", ""], {"types": {"c": "category"}}, {"Gd", "NA"}),
        (["1", "2", "3", "4+"], {}, {"1", "2", "3", "4+"}),
        (["02134", "90210", "NA"], {}, {"02134", "90210"}),
        ([2134.0, 90210.0, None], {"types": {"c": "category"}}, {"2134", "90210"}),
    ],
)
def test_categories_are_told_from_empty_cells_and_numbers(read, cells, options, categories):
    assert set(read({"c": pick(cells)}, **options).schema.columns[1].categories) == categories


PEOPLE = [f"{given} {family}" for given in ("Mary", "Tadeusz", "John", "Ines") for family in ("Ng", "Roe", "Silva")]
PRIVATE = {
    "token": [f"k{number:x}" for number in whole(0, 10**9)],
    "customerID": pick(range(1000, 9000, 100)),
    "patient_id": pick(["p1", "p2", "p3", "p4"]),
    "who": pick(PEOPLE),
    "surname": pick(["Ng", "Roe", "Silva"]),
    "contact": pick([f"{name}@example.org" for name in "abcde"]),
    "reach": whole(2 * 10**9, 9 * 10**9),
    "dial": pick(["(555) 010-1234", "555-010-9999"]),
    "n": np.arange(ROWS),
    "shuffled": whole(5000, 5000 + ROWS),
    "InvoiceNo": [f"{'C' * (row == 7)}{536000 + row // 3}" for row in range(ROWS)],
    "notes": [f"Rang on day {row} about the bill" if row % 30 == 0 else "" for row in range(ROWS)],
    "label": [f"item {row}" for row in range(ROWS)],
}
REAL = {
    "fnlwgt": whole(12_000, 1_500_000),
    "price": np.sort(whole(326, 18_000)),
    "built": np.arange(1700, 1700 + ROWS),
    "created": whole(1_600_000_000, 1_700_000_000),
    "budget": whole(1000, 9000) * 100_000,
    "paid": whole(0, 1000),
    "city": pick([f"San {letter}{other}" for letter in "ABCDEFG" for other in "abcdefg"]),
    "model": pick(["a4", "a4 quattro", "4runner 4wd", "c1500 suburban 2wd", "300", "new beetle"]),
    "store_id": pick(["S1", "S2", "S3"]),
    "answer": pick(["I agree with all of this", "I agree with none of this"]),
}


def test_identifiers_are_left_out_and_measurements_are_not(read, capsys):
    data = read(PRIVATE | REAL, announce=True)
    assert data.schema.names == data.codec.columns == ("mass", *REAL) and data.schema.left_out == tuple(PRIVATE)
    assert not data.classes and not any(secret in str(data.schema.state()) for secret in ("Roe", "example", "t.csv"))
    assert "left out: token (unique or nearly unique text), customerID (identifiers)" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["who", "n"])
def test_only_types_bring_an_identifier_in(read, name):
    with pytest.raises(UserError, match="isn't modelled") as error:
        read(PRIVATE, columns=[name])
    assert read(PRIVATE, columns=[name], **remedies(error.value)[0]).schema.names == (name,)


def test_too_many_categories_are_refused(read):
    with pytest.raises(UserError, match="1,001 categories, and the limit is 1,000"):
        read({"c": range(1001)}, types={"c": "category"})


@pytest.mark.parametrize(
    ("cells", "stray"), [(whole(0, 999), "1O"), (pick([1, 2]), "two"), (pick(["2024-01-02"]), "2024-02-30")]
)
def test_a_stray_cell_is_refused_by_row_and_column(read, cells, stray):
    with pytest.raises(UserError, match=f"row 12, column 'c': '{stray}'"):
        read({"c": [*cells[:10], stray, *cells[10:]]})


def test_ambiguous_dates_are_refused_with_remedies_that_work(read):
    columns = {"sold, on": ["01/02/1970", "01/01/1970"], "x": [5, 9]}
    with pytest.raises(UserError, match="row 2, column 'sold, on': '01/02/1970'") as error:
        read(columns, types={"X": "ignore"})
    assert [read(columns, **remedy).x[:, 1:].tolist() for remedy in remedies(error.value)] == [[[31], [0]], [[1], [0]]]


def test_the_notice_is_short_and_only_given_on_request(read, capsys):
    columns = {f"{kind}{index}": cells for index in range(30) for kind, cells in [("w", [1, 1]), ("c", ["a", ""])]}
    read(columns)
    assert not capsys.readouterr().err
    read(columns, announce=True)
    notice = capsys.readouterr().err
    assert len(notice.splitlines()) == 6 and len(notice) < 600 and "w9, and 20 more" in notice
    assert read(columns, **remedies(notice)[0]).schema.left_out == ("c29",)


def test_types_and_label_are_taken_as_typed(read, tmp_path):
    read({"a: b": [1, 2], "null": [3, 4], "x,y": [5, 6], "class": ["u", "v"]})
    options = {"name": "table", "path": str(tmp_path / "t.csv")}
    for words in (
        ['dataset.types={a: b:category, null:ignore,"x,y":number}'],
        ["dataset.types=a: b:category", "dataset.types=null:ignore", "dataset.types=x,y:number"],  # after a shell
    ):
        data = build("dataset", options | typed(*words, "dataset.label=false"))
        assert [column.kind for column in data.schema.columns] == ["number", "category", "number", "category"]
    with pytest.raises(UserError, match="no type 'text'"):
        build("dataset", options | typed("dataset.types={null:text}"))
    with pytest.raises(UserError, match="no column 'zip'"):
        build("dataset", options | typed("dataset.types={zip:category}"))


def test_the_schema_imports_neither_pandas_nor_pyarrow():
    code = "import sys, fmrun.data.tables.schema; assert not {'pandas', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
