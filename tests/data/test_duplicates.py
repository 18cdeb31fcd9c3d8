import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fmrun.data.array import read_array
from fmrun.data.assembly import held_out_rows
from fmrun.data.images.folder import read_folder
from fmrun.data.table import read_table

RANDOM = np.random.default_rng(0)
COPIES = RANDOM.permutation(np.repeat(np.arange(40), 5))


def assert_apart(data, held_out):
    train, test = ({tuple(row.ravel().tolist()) for row in data.x[rows]} for rows in (data.train, data.test))
    assert not train & test and len(data.test) == held_out


@pytest.mark.parametrize(
    "x",
    [
        RANDOM.normal(size=(40, 3)).astype(np.float16)[COPIES],
        np.asfortranarray(RANDOM.integers(0, 256, (40, 3, 5, 7), np.uint8)[COPIES]),
        np.stack([COPIES, RANDOM.choice([0.0, -0.0], 200)], 1),
    ],
)
def test_an_arrays_duplicates_stay_on_one_side(tmp_path, x):
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(200) % 3)
    assert_apart(read_array(str(tmp_path / "a.npz"), 0.1), 20)


def test_a_tables_duplicates_stay_on_one_side(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{row},{row % 7}\n" for row in COPIES))
    assert_apart(read_table(str(tmp_path / "t.csv"), 0.1), 20)


def test_a_folders_duplicates_stay_on_one_side_whatever_their_format(tmp_path):
    for index, picture in enumerate(RANDOM.integers(0, 256, (40, 4, 4, 3), np.uint8)[COPIES]):
        Image.fromarray(picture).save(tmp_path / f"{index}.{'png' if index % 2 else 'bmp'}")
    assert_apart(read_folder(str(tmp_path), 0.1, False), 20)


def test_a_row_too_common_to_hold_out_is_trained_on(tmp_path):
    np.save(tmp_path / "a.npy", np.concatenate([np.zeros(150), np.arange(1.0, 51)]))
    assert_apart(read_array(str(tmp_path / "a.npy"), 0.1), 20)
    np.save(tmp_path / "a.npy", np.arange(100.0) % 2)
    assert_apart(read_array(str(tmp_path / "a.npy"), 0.1), 0)


def test_round_numbers_are_not_taken_for_duplicates(tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.indices((2,) * 16).reshape(16, -1).T * 2.0 - 1)
    assert np.array_equal(read_array(str(tmp_path / "a.npy"), 0.1).test, held_out_rows(2**16, 0.1))
    assert not capsys.readouterr().err


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 9)), min_size=20, max_size=80), st.floats(0, 0.99))
def test_groups_are_whole_and_every_class_is_trained_on(rows, holdout):
    values, labels = np.array(rows).T
    test = held_out_rows(len(rows), holdout, labels, np.array([list(values).index(value) for value in values]))
    assert not set(values[test]) & set(np.delete(values, test))
    assert set(np.delete(labels, test)) == set(labels) and len(test) <= round(holdout * len(rows))
