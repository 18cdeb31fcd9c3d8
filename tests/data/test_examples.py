"""Files given as start= or samples=, and the options that messages name."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from fmrun.conditions import Request
from fmrun.conditions.examples import read_examples
from fmrun.conditions.paired_vectors import PairedVectors
from fmrun.data import messages
from fmrun.data.array import read_array, read_paired
from fmrun.data.codecs import Standardize
from fmrun.data.table import read_table
from fmrun.errors import UserError
from fmrun.modalities import Fields, Pictures
from fmrun.modalities.scaled_table import ScaledTable

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 8, 6, 3), np.uint8)


def table_of(columns):
    return ScaledTable(Standardize(0, 1, columns).state())


@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        (("-log10(p)", "b"), ("+ve", "-ve")),
        (("=a;b", "'-c", "@d, e"), ("'=x", "=x")),
        (("# of rooms", "2020", "-1"), ("#1", "-2")),
    ],
)
def test_a_table_of_samples_is_read_under_its_real_names(fmrun, tmp_path, columns, classes):
    values = np.random.default_rng(0).normal(size=(len(columns), 8))
    parquet.write_table(pa.table([*values, classes * 4], [*columns, "-kind"]), tmp_path / "t.parquet")
    options = ["dataset.path=t.parquet", "dataset.label=-kind", "condition=class", "steps=1", "architecture.width=8"]
    out = fmrun("sample", f"ckpt={fmrun('train', 'dataset=table', *options)}", "n=6", "nfe=1")
    x, _ = read_examples(str(out / "samples.csv"), "samples", (len(columns),), table_of(columns))
    np.testing.assert_allclose(x, np.load(out / "samples.npz")["arr_0"], rtol=1e-6)
    data = read_table(str(out / "samples.csv"), 0, label="-kind", header=1)
    assert data.codec.columns == columns and set(data.classes) == set(classes)


@pytest.mark.parametrize(
    ("stored", "truth"),
    [
        (PIXELS / 255, PIXELS),
        (PIXELS.transpose(0, 3, 1, 2) / 127.5 - 1, PIXELS),
        (PIXELS[..., 0], PIXELS[..., :1]),
        (PIXELS / 255, PIXELS.transpose(0, 3, 1, 2) / 255),
        (PIXELS / 255, PIXELS / 255),
    ],
)
def test_an_array_is_read_as_the_kind_that_the_model_has(tmp_path, stored, truth):
    np.save(tmp_path / "a.npy", stored)
    x, _ = read_examples(
        str(tmp_path / "a.npy"), "start", truth.shape[1:], Pictures() if truth.dtype == np.uint8 else Fields()
    )
    assert x.dtype == truth.dtype and np.array_equal(x, truth)


def test_floats_that_are_no_pictures_are_refused_as_such(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS / 100)
    with pytest.raises(UserError, match="must be uint8"):
        read_examples(str(tmp_path / "a.npy"), "start", PIXELS.shape[1:], Pictures())


def test_messages_name_only_options_that_the_user_can_set(tmp_path):
    np.save(tmp_path / "dataset.npy", np.ones((2, 3, 8, 3), np.uint8))
    with (
        pytest.raises(UserError, match=r"with source\.layout=nchw or source\.layout"),
        messages.options_under("source"),
    ):
        read_array(str(tmp_path / "dataset.npy"), 0.1)
    (tmp_path / "dataset.csv").write_text("a,b\n1,2\n1,2\n3,4,5\n")
    with pytest.raises(UserError, match=r"dataset\.csv', row 4.*Fix the row\.$"):
        read_examples(str(tmp_path / "dataset.csv"), "start", (2,), table_of(("a", "b")))


@pytest.mark.parametrize("y", [np.array(["v1.0", "v2.0"]), np.array([b"a", b"b"]), np.array([1.0, 2.0])])
def test_labels_beside_examples_are_named_as_in_training(tmp_path, y):
    np.savez(tmp_path / "x.npz", x=PIXELS[:2], y=y)
    _, held = read_examples(str(tmp_path / "x.npz"), "given", PIXELS.shape[1:], Pictures())
    assert tuple(held.label) == read_array(str(tmp_path / "x.npz"), holdout=0).classes


def test_unreadable_pairs_are_refused(tmp_path):
    np.savez(tmp_path / "ragged.npz", x=np.eye(2), c=np.array([[1], [1, 2]], object))
    with pytest.raises(UserError, match="Python objects"):
        read_array(str(tmp_path / "ragged.npz"), holdout=0)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "ragged.npz").read_bytes()[:100])
    with pytest.raises(UserError, match="damaged"):
        read_paired(tmp_path / "cut.npz")


def test_paired_matrices_are_flattened_as_in_training(tmp_path):
    c = np.arange(12.0).reshape(2, 2, 3)
    np.save(tmp_path / "c.npy", c)
    paired = PairedVectors(Standardize(np.zeros(6), np.ones(6)).state(), None, [2])
    for given in (str(tmp_path / "c.npy"), c):
        values = paired.requested(Request(given=given), "cpu")
        np.testing.assert_array_equal(values.lookup(np.arange(2))["vector"], c.reshape(2, 6))
