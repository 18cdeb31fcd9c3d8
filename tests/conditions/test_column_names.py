"""Columns are found in any letter case, but an exact name comes first."""

import numpy as np
import pandas as pd
import pytest
import torch

from fmrun.conditions.columns import Columns
from fmrun.conditions.snapshots import Snapshots
from fmrun.data.table import read_table
from fmrun.errors import UserError
from fmrun.modalities import Table

CPU = torch.device("cpu")


@pytest.fixture
def table(tmp_path):
    def table(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        data = read_table(str(tmp_path / "t.csv"), holdout=0)
        return data, Table(**Table().fit(data, CPU))

    return table


def test_time_is_not_taken_for_temperature(table):
    data, modality = table(T=np.linspace(270.5, 300, 12), t=[0, 1] * 6, p=np.linspace(0.5, 2, 12))
    assert Snapshots(column="t", noise=0, modality=modality).fit(data, CPU) == {"times": [0, 1]}
    assert Columns(columns=["t", "P"], modality=modality).named.tolist() == [False, True, True]


def test_categories_are_matched_within_their_own_column(table):
    _, modality = table(A=["cat", "cat", "dog"] * 2, a=["red", "red", "blue"] * 2)
    other, _ = table(a=["blue", "blue", "red"] * 2, A=["cat", "cat", "dog"] * 2)
    assert modality.matching(other).x[:3].tolist() == [[0, 1], [0, 1], [1, 0]]


def test_booleans_are_matched_in_any_spelling(table):
    _, modality = table(paid=["True", "True", "False"] * 2)
    other, _ = table(paid=["FALSE", "FALSE", "TRUE"] * 2)
    assert modality.matching(other).x[:3, 0].tolist() == [1, 1, 0]


def test_numbers_in_place_of_categories_are_refused(table):
    _, modality = table(rooms=["1", "2", "many"] * 4)
    other, _ = table(rooms=[1, 2] * 4)
    with pytest.raises(UserError, match="rooms:category"):
        modality.matching(other)
