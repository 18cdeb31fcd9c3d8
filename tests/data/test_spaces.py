import math

import numpy as np
import pandas as pd
import pytest

from fmrun.data.table import read_table
from fmrun.errors import UserError

RANDOM = np.random.default_rng(0)
LATITUDE, LONGITUDE, DEPTH = RANDOM.uniform(-80, 80, 40), RANDOM.uniform(-180, 180, 40), RANDOM.uniform(0, 600, 40)
NEAR = LONGITUDE / 3  # these could be latitudes


@pytest.fixture
def read(tmp_path):
    def read(rows, space="sphere", **options):
        pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
        return read_table(str(tmp_path / "rows.csv"), 0.1, space=space, **options)

    return read


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"a": LATITUDE, "b": NEAR}, {}),
        ({"LONG": NEAR, "LAT": LATITUDE}, {}),
        ({"x": NEAR, "y": LATITUDE}, {}),
        ({"east": NEAR, "Latitude (deg)": LATITUDE}, {}),
        ({"depth": DEPTH, "decimalLongitude": NEAR, "plate": DEPTH, "decimalLatitude": LATITUDE}, {}),
        ({"b": NEAR, "a": LATITUDE, "c": DEPTH}, {"columns": ["a", "b"]}),
        ({"c": DEPTH, "a": LATITUDE, "b": NEAR}, {"given": ["C"]}),
        ({"lat": np.radians(LATITUDE), "lon": np.radians(NEAR)}, {"angles": "radians"}),
    ],
)
def test_latitude_and_longitude_are_found(read, columns, options):
    data = read(columns, **options)
    assert data.schema.space.radians(data.x) == pytest.approx(np.radians(np.c_[LATITUDE, NEAR]))
    assert data.x.shape[1] == 2 + len(options.get("given", ()))


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"lat": np.r_[LATITUDE[1:], 90.2], "lon": LONGITUDE}, {}, "1 of its values lie beyond ±90, such as 90.2"),
        ({"lat": LATITUDE, "lon": np.r_[LONGITUDE[1:], -999]}, {}, "'lon' is a longitude"),
        ({"lat": LONGITUDE, "lon": LATITUDE}, {}, "swapped"),
        ({"a": LONGITUDE, "b": LATITUDE}, {}, "swapped"),
        ({"lat": np.radians(LATITUDE), "lon": np.radians(LONGITUDE)}, {}, "look like radians"),
        ({"lat": LATITUDE, "lon": LONGITUDE}, {"angles": "radians"}, "degrees"),
        ({"lat": np.r_[LATITUDE[1:], np.nan], "lon": LONGITUDE}, {}, "1 of the rows have no lat"),
        ({"a": LATITUDE, "b": NEAR, "c": DEPTH}, {}, "Choose two"),
        ({"lat": LATITUDE, "lon": NEAR, "c": DEPTH}, {"columns": ["lat", "lon", "c"]}, "and not c"),
        ({"lat": LATITUDE, "lon": NEAR}, {"given": ["lat"]}, "drawn whole"),
        ({"lat": LATITUDE, "lon": NEAR, "c": NEAR}, {"given": ["lat"]}, "drawn whole"),
        ({"a": LONGITUDE, "b": np.radians(LONGITUDE)}, {"space": "torus"}, "aren't clearly"),
        ({"a": LONGITUDE / 10}, {"space": "torus"}, "aren't clearly"),
        ({"a": LONGITUDE}, {"space": "torus", "angles": "radians"}, "look like degrees"),
        ({"a": LONGITUDE}, {"space": None, "angles": "radians"}, "need dataset.space"),
    ],
)
def test_doubtful_tables_are_refused(read, columns, options, words):
    with pytest.raises(UserError, match=words):
        read(columns, **options)


@pytest.mark.parametrize("turn", [360, 2 * math.pi])
@pytest.mark.parametrize("start", [0, -0.5])
def test_angles_come_back_in_the_files_unit_and_range(read, turn, start):
    angles = (np.c_[LONGITUDE, LATITUDE + 100] / 360 - start) % 1 + start
    data = read({"residue": np.arange(40) % 7, "phi": turn * angles[:, 0], "psi": turn * angles[:, 1]}, "torus")
    space = data.schema.space
    assert data.schema.names == ("phi", "psi") and space.radians(data.x) == pytest.approx(2 * math.pi * angles)
    assert space.in_own_units(space.radians(data.x) + 4 * math.pi) == pytest.approx(data.x)


def test_later_rows_must_be_in_the_same_unit(read):
    degrees = pd.DataFrame({"phi": LONGITUDE})
    with pytest.raises(UserError, match="If they are degrees"):
        read(np.radians(degrees), "torus").schema.read_cases(degrees)
    with pytest.raises(UserError, match="look like radians"):
        read(degrees, "torus").schema.read_cases(np.radians(degrees))
