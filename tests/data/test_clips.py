"""Signals and clips, from arrays and from folders."""

import sys

import numpy as np
import pytest

from fmrun.data.array import read_array
from fmrun.data.images.folder import read_folder
from fmrun.errors import UserError
from fmrun.modalities import modality_of
from fmrun.model.data import read
from tests.clips import sliding, write_gif, write_video

CLIPS = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 7, 3), np.uint8)
SIGNALS = np.random.default_rng(0).normal(size=(5, 2, 16))
VOLUMES = np.random.default_rng(0).normal(size=(5, 2, 6, 8, 7))


def folder(path, **options):
    return read_folder(str(path), **{"holdout": 0.1, "skip_unreadable": False} | options)


@pytest.mark.parametrize(
    ("stored", "layout", "kind", "expected"),
    [
        (SIGNALS, None, "signals", SIGNALS),
        (SIGNALS.swapaxes(1, 2), "nlc", "signals", SIGNALS),
        (SIGNALS[:, 0], "ncl", "signals", SIGNALS[:, :1]),
        (CLIPS[:, 0, 0], "ncl", "signals", CLIPS[:, 0, 0]),
        (SIGNALS.swapaxes(1, 2), None, "points", SIGNALS.swapaxes(1, 2)),
        (SIGNALS, "points", "points", SIGNALS),
        (CLIPS, None, "clips", CLIPS),
        (np.moveaxis(CLIPS, -1, 1), None, "clips", CLIPS),
        (np.moveaxis(CLIPS, -1, 2), None, "clips", CLIPS),
        (CLIPS[..., 0], "nthwc", "clips", CLIPS[..., :1]),
        (CLIPS / 255, "nthwc", "clips", CLIPS),
        (VOLUMES, None, "volumes", VOLUMES),
        (np.moveaxis(VOLUMES, 1, -1), "nthwc", "volumes", VOLUMES),
    ],
)
def test_arrays_are_read_by_shape_or_layout(tmp_path, stored, layout, kind, expected):
    np.save(tmp_path / "x.npy", stored)
    data = read_array(str(tmp_path / "x.npy"), 0, layout)
    assert modality_of(data) == {"name": kind} and np.array_equal(data.x, expected)
    assert (data.x.dtype == np.uint8) == (kind == "clips")


@pytest.mark.parametrize(
    ("stored", "layout", "message"),
    [
        (np.zeros((2, 3, 3, 8, 8), np.uint8), None, "ncthw or ntchw"),
        (CLIPS[..., 0], None, "grey clips"),
        (VOLUMES, "ncl", "3 axes"),
        (SIGNALS, "nthwc", "5 axes"),
        (VOLUMES[0], "points", "Leave out"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(tmp_path, stored, layout, message):
    np.save(tmp_path / "x.npy", stored)
    with pytest.raises(UserError, match=message):
        read_array(str(tmp_path / "x.npy"), 0, layout)


def test_a_released_run_still_reads_five_axes_as_points(tmp_path):
    np.save(tmp_path / "x.npy", CLIPS)
    options = {"name": "array", "path": str(tmp_path / "x.npy"), "holdout": 0.1}
    data = read("dataset", options, read_array(options["path"], 0.1, rules=1).fingerprint)
    assert data.x.dtype == np.float64 and modality_of(data) == {"name": "points"}


def test_gifs_are_exact_and_keep_their_pauses(tmp_path, capsys):
    clip = sliding(6, colour=(200, 0, 50))[[0, 1, 2, 2, 2, 3, 4, 5]]
    write_gif(tmp_path / "a.gif", clip)
    assert np.array_equal(folder(tmp_path, frames=8).x, clip[None])
    assert np.array_equal(folder(tmp_path, frames=2, stride=2).x, clip[::2].reshape(2, 2, 16, 32, 3))
    assert np.array_equal(folder(tmp_path).x, clip[:1]) and "first frame" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx"), ("a: b.AVI", "mpeg4")])
def test_a_video_is_cut_into_clips_in_order(tmp_path, name, codec):
    write_video(tmp_path / name, sliding(35), codec)
    x = folder(tmp_path, channels=1).x
    assert x.shape == (2, 16, 16, 32, 1)
    assert x.sum((2, 4)).argmax(2).ravel().tolist() == list(range(32))


def test_a_video_that_was_shot_on_its_side_is_turned(tmp_path):
    write_video(tmp_path / "a.mp4", sliding(4), rotation=90)
    (clip,) = folder(tmp_path, channels=3).x
    assert np.abs(clip - np.rot90(sliding(4), axes=(1, 2)).astype(int)).mean() < 3


def test_a_files_clips_share_its_class_caption_and_side_of_the_split(tmp_path):
    for number in range(24):
        path = tmp_path / ("even", "odd")[number % 2] / f"{number:02}.gif"
        path.parent.mkdir(exist_ok=True)
        write_gif(path, sliding(4 + 2 * (number % 3), colour=(100 + number,) * 3))
        path.with_suffix(".txt").write_text(str(number))
    data = folder(tmp_path, frames=2, holdout=0.25)
    numbers = data.x.max((1, 2, 3, 4)) - 100
    assert data.x.shape == (72, 2, 16, 32, 1) and list(data.captions) == list(map(str, numbers))
    assert np.array_equal(data.labels, numbers % 2)
    assert len(set(numbers[data.test])) == 6 and set(numbers[data.test]).isdisjoint(numbers[data.train])


def test_files_that_give_no_clip_are_named(tmp_path):
    write_video(tmp_path / "good.avi", sliding(8))
    write_video(tmp_path / "short.mp4", sliding(3))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile good.avi\n")
    with pytest.raises(UserError, match=r"(?s)empty.mp4.*playlist.mp4.*short.mp4: too short.*lower dataset.frames"):
        folder(tmp_path, frames=4)
    assert len(folder(tmp_path, frames=4, skip_unreadable=True).x) == 2


def test_the_extra_is_named(tmp_path, monkeypatch):
    write_gif(tmp_path / "a.gif", sliding(4))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(UserError, match=r"\[video\]"):
        folder(tmp_path, frames=4)
