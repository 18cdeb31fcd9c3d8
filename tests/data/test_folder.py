import json
import multiprocessing
import os
import shutil
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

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


def save_deep_colour(values, path):
    """Pillow writes neither of these: a 16-bit PNG of 2 to 4 channels, or a 16-bit RGB TIFF."""
    height, width, channels = values.shape
    if path.suffix == ".tif":
        tags = {256: width, 257: height, 258: 16, 259: 1, 262: 2, 273: 122, 277: 3, 278: height, 279: 2 * values.size}
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        path.write_bytes(b"II*\0" + struct.pack("<IH", 8, 9) + entries + bytes(4) + values.astype("<u2").tobytes())
        return
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
            file.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))


LEVELS = np.stack([PIXELS[4] // 8, PIXELS[3]]).astype(np.uint16)  # a dark picture, which must stay dark, comes first
LEVELS[1, 1] = 0


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (4, 0), (16, 0), (257, 0), (2, 29_000)])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_pictures_keep_their_levels_on_one_scale(tmp_path, suffix, factor, offset):
    for index, levels in enumerate(LEVELS):
        save(levels[..., 0] * factor + offset, tmp_path / f"grey/{index}{suffix}")
        (tmp_path / "colour").mkdir(exist_ok=True)
        save_deep_colour(levels * factor + offset, tmp_path / f"colour/{index}{suffix}")
    assert np.array_equal(read(tmp_path / "grey").x, LEVELS[..., :1])
    assert np.array_equal(read(tmp_path / "colour").x, LEVELS)


@pytest.mark.parametrize("channels", [1, 3])
def test_deep_transparency_does_not_set_the_scale(tmp_path, channels):
    alpha = np.full((6, 8, 1), 65535)
    alpha[0] = 0
    save_deep_colour(np.dstack([LEVELS[1, ..., :channels] * 16, alpha]), tmp_path / "a.png")
    assert np.array_equal(read(tmp_path).x[0], LEVELS[1, ..., :channels])


@pytest.mark.parametrize("exif", [b"Exif\0\0not exif data", b"Exif\0\0II*\0", b"Exif\0\0MM\0+\0\0\0\x08"])
def test_malformed_exif_is_passed_over(tmp_path, exif):
    for name, options in (("bad", {"exif": exif}), ("good", {})):
        for suffix in ("png", "jpg", "webp"):
            save(PIXELS[5], tmp_path / name / f"{suffix}.{suffix}", dpi=(72, 72), **options)
    assert np.array_equal(read(tmp_path / "bad").x, read(tmp_path / "good").x)


@pytest.mark.parametrize("chunk", ["zTXt", "iTXt", "iCCP"])
def test_megabytes_of_text_in_a_png_are_passed_over(tmp_path, chunk):
    info, text, limit = PngImagePlugin.PngInfo(), "x" * 3_000_000, PngImagePlugin.MAX_TEXT_CHUNK
    (info.add_text if chunk == "zTXt" else info.add_itxt)("history", text, zip=True)
    save(PIXELS[5], tmp_path / "a.png", **({"icc_profile": text.encode()} if chunk == "iCCP" else {"pnginfo": info}))
    assert np.array_equal(read(tmp_path).x[0], PIXELS[5])
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def save_shards(root, labels):
    names = [f"{index // 2:05}/img{index}.png" for index in range(4)]
    for name, pixels in zip(names, PIXELS, strict=False):
        save(pixels, root / name)
    pairs = labels and list(zip(names, labels, strict=False))[::-1]
    (root / "dataset.json").write_text(json.dumps({"labels": pairs}))


@pytest.mark.parametrize(
    ("labels", "inner"), [([10, 2, 10, 2], "."), ([10.0, 2, 10, 2], "cifar"), (["b", "a"] * 2, ".")]
)
def test_shards_take_their_labels_from_dataset_json(tmp_path, labels, inner):
    save_shards(tmp_path / inner, labels)
    data = read(tmp_path)
    assert data.labels.tolist() == [1, 0, 1, 0] and data.classes == (str(labels[3]), str(labels[2]))


@pytest.mark.parametrize("labels", [None, [[0.5, 1]] * 4, [0, 1, 0]])
def test_shards_without_usable_labels_have_no_classes(tmp_path, labels):
    save_shards(tmp_path, labels)
    assert read(tmp_path).labels is None


def test_another_programs_dataset_json_is_left_alone_and_a_broken_one_is_named(tmp_path):
    save_shards(tmp_path, None)
    (tmp_path / "dataset.json").write_text('{"name": "pets", "labels": ["cat", "dog"]}')
    assert read(tmp_path).classes == ("00000", "00001")
    (tmp_path / "dataset.json").write_text('{"labels": [')
    with pytest.raises(UserError, match=r"dataset\.json', line 1"):
        read(tmp_path)


@pytest.mark.parametrize("prefix", ["{}/pics/", "{}/link/", "{}/pics/../pics/", "/"])
def test_a_file_name_may_be_absolute(tmp_path, prefix):
    save(PIXELS[5], tmp_path / "pics/a.png")
    save(PIXELS[6], tmp_path / "elsewhere/b.png")
    (tmp_path / "link").symlink_to(tmp_path / "pics")
    (tmp_path / "pics/more").symlink_to(tmp_path / "elsewhere")
    prefix = prefix.format(tmp_path)
    (tmp_path / "pics/metadata.csv").write_text(f"file_name,text\n{prefix}a.png,one\n{prefix}more/b.png,two\n")
    assert read(tmp_path / "pics").captions == ["one", "two"]


@pytest.mark.parametrize("name", ["metadata.json", "metadata.parquet", "Captions.csv"])
def test_captions_in_another_kind_of_file_are_pointed_out(tmp_path, capsys, name):
    save(PIXELS[5], tmp_path / "a.png")
    (tmp_path / name).touch()
    assert read(tmp_path).captions is None
    message = capsys.readouterr().err
    assert all(word in message for word in (name, "metadata.csv", "metadata.jsonl", ".txt"))


@pytest.mark.parametrize(
    ("files", "captions", "message"),
    [
        ({"metadata.csv": "file_name,text\na.png,\nb.png,\n"}, None, "all 2 are empty"),
        ({"a.txt": "", "b.txt": " \n"}, None, "all 2 are empty"),
        ({"a.txt": "", "b.txt": "blue"}, ["", "blue"], "1 of the 2 captions are empty"),
    ],
)
def test_empty_captions_are_counted(tmp_path, capsys, files, captions, message):
    for name in "ab":
        save(PIXELS[5], tmp_path / f"{name}.png")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path).captions == captions and message in capsys.readouterr().err


def test_names_that_are_not_utf8_train_and_sample(fmrun, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    save(PIXELS[5], tmp_path / name / name / f"{name}.png")
    save(PIXELS[6], tmp_path / name / "dog/a.png")
    (tmp_path / name / "dog" / f"{name}.png").touch()
    (tmp_path / "link").symlink_to(name)  # such a name is refused in a setting itself
    options = ["dataset.path=link", "dataset.skip_unreadable=true", "architecture=mlp", "steps=1"]
    run = fmrun("train", "dataset=folder", *options, "condition=class", "batch_size=2")
    about = json.loads((fmrun("sample", f"ckpt={run}", "n=2", "nfe=1") / "sample.json").read_text())
    assert about["label_names"] == ["caf\\xe9", "dog"]


@pytest.mark.parametrize("damage", [lambda old: old[:-1], lambda old: b"", lambda old: old[:150] + old[:149:-1]])
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path / "cache"))
    save(PIXELS[5], tmp_path / "pics/a.png")
    before = read(tmp_path / "pics").fingerprint
    for path in (tmp_path / "cache").rglob("*.npy"):
        path.write_bytes(damage(path.read_bytes()))
    data = read(tmp_path / "pics")
    assert np.array_equal(data.x, PIXELS[5:6]) and data.fingerprint == before


@pytest.mark.parametrize("options", [{"size": 1000, "channels": 3}, {"size": [4096, 300]}, {"size": 900}])
def test_pictures_that_cannot_fit_the_disk_are_refused(tmp_path, monkeypatch, options):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2_000_000))
    for index in (5, 6):
        save(PIXELS[index], tmp_path / f"{index}.png")
    with pytest.raises(UserError, match=r"2\.0 MB is free.*dataset\.size"):
        read(tmp_path, **options)


def test_many_unreadable_pictures_are_all_named_in_a_file(tmp_path):
    for index in range(12):
        (tmp_path / f"{index}.png").touch()
    with pytest.raises(UserError, match="all named in") as refusal:
        read(tmp_path)
    names = Path(str(refusal.value).split("all named in ")[1].splitlines()[0])
    assert len(names.read_text().splitlines()) == 12
