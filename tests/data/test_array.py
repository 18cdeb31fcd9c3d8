import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmrun.data.array import read_array
from fmrun.data.assembly import held_out_rows
from fmrun.errors import UserError

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 8, 6, 3), np.uint8)


@pytest.fixture
def read(tmp_path):
    def read(x, layout=None):
        np.savez(tmp_path / "a.npz", x=x)
        return read_array(str(tmp_path / "a.npz"), 0.1, layout)

    return read


@given(st.lists(st.integers(0, 30), min_size=1, max_size=80), st.floats(0, 0.99))
def test_holding_out_leaves_every_class_something_to_train_on(labels, holdout):
    test = held_out_rows(len(labels), holdout, np.array(labels))
    assert set(np.delete(labels, test)) == set(labels)
    assert len(set(test)) == len(test) <= round(holdout * len(labels))


def test_the_codec_sees_only_training_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 2))
    np.savez(tmp_path / "a.npz", x=x, y=[10, 2] * 50)
    data = read_array(str(tmp_path / "a.npz"), 0.1)
    assert sorted([*data.train, *data.test]) == list(range(100)) and len(data.test) == 10
    assert data.codec.state()["mean"] == pytest.approx(x[data.train].mean(0))
    assert data.classes == ("2", "10") and data.labels[:2].tolist() == [1, 0]


def test_channels_may_come_first_or_last(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (5, 8, 6, 3), np.uint8)
    np.save(tmp_path / "last.npy", x)
    np.save(tmp_path / "first.npy", x.transpose(0, 3, 1, 2).copy())
    last, first = (read_array(str(tmp_path / name), 0.1) for name in ("last.npy", "first.npy"))
    assert np.array_equal(first.x, x) and first.fingerprint == last.fingerprint
    assert isinstance(last.x.base, np.memmap)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [[0.0], [np.nan], [1], [np.inf]]}, "row 1, 3"),
        ({"points": np.ones((3, 2))}, "points"),
        ({"x": np.ones((0, 2))}, "no examples"),
        ({"x": np.ones((3, 2)), "y": [1, 2]}, "3 examples"),
        ({"x": np.ones((2, 2)), "y": [1, 0.5]}, "0.5"),
        ({"x": np.ones((2, 3, 8, 3), np.uint8)}, "layout"),
        ({"x": np.array([{}])}, "Python objects"),
    ],
)
def test_mistakes_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=message):
        read_array(str(tmp_path / "a.npz"), 0.1)


@pytest.mark.parametrize("layout", [None, "nhwc"])
@pytest.mark.parametrize(
    "x",
    [PIXELS / 255, (PIXELS / 255).astype(np.float16), PIXELS / np.float32(127.5) - 1, PIXELS * 1.0, PIXELS.astype(int)],
)
def test_rescaled_pictures_are_read_as_their_uint8_twins(read, x, layout):
    data, twin = read(x, layout), read(PIXELS)
    assert data.x.dtype == np.uint8 and np.array_equal(data.x, PIXELS)
    assert data.fingerprint == twin.fingerprint and data.codec.state() == twin.codec.state()


@pytest.mark.parametrize(("shape", "scale"), [((5, 8, 6, 3), 1), ((5, 8, 8, 2), 1), ((5, 4, 4, 1), 1e-9)])
def test_fields_whose_channels_may_be_last_need_a_layout(read, shape, scale):
    x = np.random.default_rng(0).random(shape) * scale
    with pytest.raises(UserError, match=r"first or last.*dataset\.layout=nchw or dataset\.layout=nhwc"):
        read(x)
    assert np.array_equal(read(x, "nchw").x, x)
    assert np.array_equal(read(x, "nhwc").x, x.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(5, 3, 8, 8), (5, 16, 4, 4), (5, 2, 64, 1), (5, 8, 8)])
def test_other_floats_stay_as_they_are(read, shape):
    x = np.random.default_rng(0).integers(0, 256, shape) / 255
    assert np.array_equal(read(x).x, x)


def test_a_layout_is_never_ignored(read):
    grey = PIXELS[..., 0]
    assert np.array_equal(read(grey / 255, "nhwc").x, grey[..., None])
    assert read(grey / 255, "nchw").x.shape == (30, 1, 8, 6)
    with pytest.raises(UserError, match=r"Leave out dataset\.layout"):
        read(np.ones((5, 2)), "nhwc")


@pytest.mark.parametrize(("dtype", "message"), [(np.float32, "Unpacking"), (np.int8, "Converting")])
def test_an_array_that_cannot_fit_in_memory_is_refused(read, monkeypatch, dtype, message):
    monkeypatch.setattr("fmrun.limits.memory", lambda device: 2_000_000)
    with pytest.raises(UserError, match=rf"{message}.*but there is 2\.0 MB"):
        read(np.zeros((1000, 1000), dtype))
