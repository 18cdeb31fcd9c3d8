import json
import multiprocessing

import numpy as np
import pytest
from PIL import Image, ImageOps

from fmrun.data.images import decoding, folder, pictures
from fmrun.errors import UserError

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 6, 8, 3), np.uint8)
PIXELS[:3] = PIXELS[:3, ..., :1]
PIXELS[3, 0] = 255


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)


def read(path, skip_unreadable=False, **options):
    return folder.read_folder(str(path), 0.1, skip_unreadable, **options)


def test_a_messy_folder_equals_its_clean_twin(tmp_path):
    for index, pixels in enumerate(PIXELS):
        name = "caf\N{LATIN SMALL LETTER E WITH ACUTE}" if index < 12 else "dog"
        save(pixels, tmp_path / f"clean/{name}/{index:02}.png")
    first = tmp_path / "messy/train/cafe\N{COMBINING ACUTE ACCENT}"
    save(PIXELS[0, ..., 0], first / "00.PNG")
    save(PIXELS[1, ..., 0].astype(np.uint16) * 257, first / "01.png")
    save(Image.fromarray(PIXELS[2, ..., 0]).convert("P"), first / "02.gif")
    transparent = np.dstack([PIXELS[3], np.full((6, 8), 255, np.uint8)])
    transparent[0] = 0
    save(transparent, first / "03.png")
    save(Image.fromarray(PIXELS[4]).convert("CMYK"), first / "04.TIF")
    exif = Image.Exif()
    exif[0x0112] = 6
    save(np.rot90(PIXELS[5]), first / "05.png", exif=exif)
    for index in range(6, 24):
        save(PIXELS[index], (first if index < 12 else first.parent / "dog/more") / f"{index:02}.bmp")
    for clutter in (".DS_Store", "._00.PNG", "Thumbs.db", "README.txt"):
        (first / clutter).write_bytes(b"\0\xff")
    save(PIXELS[0], tmp_path / "messy/__MACOSX/00.png")
    (first / "loop").symlink_to(first.parent)
    clean, messy = read(tmp_path / "clean"), read(tmp_path / "messy")
    assert np.array_equal(clean.x, PIXELS) and np.array_equal(messy.x, PIXELS)
    assert messy.labels.tolist() == [0] * 12 + [1] * 12 and len(messy.test) == 2
    assert messy.fingerprint == clean.fingerprint and messy.captions is None


def test_size_and_channels_follow_the_pictures(tmp_path):
    save(PIXELS[0], tmp_path / "a.png")
    assert read(tmp_path).x.shape == (1, 6, 8, 1)
    wide = np.zeros((20, 100, 3), np.uint8)
    wide[:, 30:70] = (200, 100, 0)
    save(wide, tmp_path / "b.png")
    assert read(tmp_path).x.shape == (2, 64, 64, 3) and (read(tmp_path).x[1] == (200, 100, 0)).all()
    assert read(tmp_path, size=[4, 10], channels=1).x.shape == (2, 4, 10, 1)


def test_the_cache_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    save(PIXELS[5], tmp_path / "a.bmp")
    before = read(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(folder, "decode_folder")
        assert read(tmp_path).fingerprint == before.fingerprint
    save(PIXELS[6, :5], tmp_path / "a.bmp")
    assert np.array_equal(read(tmp_path).x[0], PIXELS[6, :5]) and np.array_equal(before.x[0], PIXELS[5])


def test_unreadable_pictures_are_named_and_never_shift_the_others(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(decoding, "BYTES_PER_TASK", 1)
    monkeypatch.setattr(pictures, "MOST_PIXELS", 100)
    for index, name in enumerate(["a/cut", "b/good", "c/good"]):
        save(PIXELS[5 + index], tmp_path / f"{name}.png")
        (tmp_path / f"{name}.txt").write_text(name)
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/cut.png").read_bytes()[:90])
    save(np.zeros((20, 20), np.uint8), tmp_path / "b/huge.png")
    (tmp_path / "b/phone.HEIC").write_bytes(b"?")
    with pytest.raises(UserError, match=r"(?s)cut\.png.*huge\.png: over the limit.*phone\.HEIC"):
        read(tmp_path)
    data = read(tmp_path, skip_unreadable=True)
    assert np.array_equal(data.x, PIXELS[6:8]) and data.captions == ["b/good", "c/good"]
    assert (data.classes, data.labels.tolist()) == (("b", "c"), [0, 1])
    assert "cut.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "\ufeffred, round\r\n", "b.png.TXT": "blue"},
        {"metadata.csv": 'file_name,text\nb.png,blue\n./a.png,"red, round"\n'},
        {"metadata.csv": "Pictures\nFile_Name;Caption\r\n\r\na.PNG;red, round\r\nb.png;blue"},
        {"metadata.jsonl": json.dumps({"file_name": "b.png", "text": "blue"}), "a.txt": "red, round"},
    ],
)
def test_captions(tmp_path, files):
    for name in "ab":
        save(PIXELS[5], tmp_path / f"{name}.png")
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path).captions == ["red, round", "blue"]


def test_incomplete_conditions_are_explained(tmp_path, capsys):
    save(PIXELS[5], tmp_path / "cat/a.png")
    save(PIXELS[5], tmp_path / "loose.png")
    (tmp_path / "cat/a.txt").write_text("a cat")
    data = read(tmp_path)
    assert data.captions is None and data.labels is None
    assert "loose.png" in capsys.readouterr().err


def test_splits_are_not_taken_for_classes(tmp_path):
    for split in ("train", "test"):
        save(PIXELS[5], tmp_path / split / "cat/a.png")
    with pytest.raises(UserError, match="splits"):
        read(tmp_path)


def test_a_worker_that_may_not_have_children_can_decode(tmp_path):
    save(PIXELS[5], tmp_path / "a.png")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(folder.read_folder, (str(tmp_path), 0.1, False)).x, PIXELS[5:6])


def test_a_large_photograph_shrinks_as_if_decoded_whole(tmp_path):
    coarse = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # taken with the camera on its side
    coarse.resize((1203, 901), Image.Resampling.BICUBIC).save(tmp_path / "a.jpg", quality=95, exif=exif)
    whole = ImageOps.fit(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), (32, 32), Image.Resampling.BICUBIC)
    assert np.abs(folder.read_folder(str(tmp_path), 0, False, 32).x[0] - np.array(whole, int)).mean() < 3
