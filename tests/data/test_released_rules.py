"""With rules=1, readers give the fingerprints that fmrun 0.1.0 gave, and so the data that its runs trained on."""

import json
import os

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from fmrun.errors import UserError
from fmrun.options import build

RANDOM = np.random.RandomState(0)
POINTS = RANDOM.randint(-999, 999, (40, 2)) / 8
PIXELS = RANDOM.randint(0, 256, (24, 6, 8, 3)).astype(np.uint8)


def array(folder, x, **options):
    np.savez(folder / "a.npz", x=x, y=np.arange(len(x)) % 3)
    return {"name": "array", "path": str(folder / "a.npz"), **options}


def table(folder, top, rows, **options):
    (folder / "t.csv").write_text(top + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return {"name": "table", "path": str(folder / "t.csv"), **options}


def pictures(folder, x, files=(), second="b", **first_saved_with):
    for index, pixels in enumerate(x):
        path = folder / (second if index % 2 else "a") / f"{index}.png"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(path, **({} if index else first_saved_with))
    for name, text in dict(files).items():
        (folder / name).write_text(text)
    return {"name": "folder", "path": str(folder), "skip_unreadable": True}


def long_text():
    info = PngImagePlugin.PngInfo()
    info.add_text("history", "x" * 2_000_000, zip=True)
    return info


UNCHANGED = {
    "array": (lambda at: array(at, POINTS), "1d746b9e6fcd2d54"),
    "fields": (lambda at: array(at, PIXELS.transpose(0, 3, 1, 2) / 255), "e7688113b0f647af"),
    "table": (lambda at: table(at, "# a comment\nx,y\n", POINTS), "50c676c4cad92a1b"),
    "folder": (lambda at: pictures(at, PIXELS), "c025bd437b62a1f8"),
    "16 bits": (lambda at: pictures(at, PIXELS[..., 0].astype(np.uint16) * 257), "5d7b2eb75b295cb4"),
}
CHANGED = {
    "repeated points": (lambda at: array(at, np.tile(POINTS, (3, 1))), "910b7ea4ef023eaa"),
    "float pictures": (lambda at: array(at, PIXELS / 255), "56d6f4c859635ec6"),
    "ignored layout": (lambda at: array(at, POINTS, layout="nhwc"), "1d746b9e6fcd2d54"),
    "repeated rows": (lambda at: table(at, "x,y\n", [*POINTS] * 3), "e4d21685dc4bf5da"),
    "measured label": (lambda at: table(at, "x,label\n", POINTS), "fd99dc9b4cbe90af"),
    "chosen measurement": (lambda at: table(at, "x,y\n", POINTS, label="y"), "fd99dc9b4cbe90af"),
    "escaped label": (lambda at: table(at, "x,label\n", [(1, "'-a"), (2, "1.0e+00")]), "2f5f7b9a2e4b0576"),
    "comment as data": (lambda at: table(at, "", [("# a", 1), ("b", 2)], header=0, label="x0"), "8b87d4ddc85f17f4"),
    "repeated pictures": (lambda at: pictures(at, [*PIXELS[:12]] * 3), "75ccc6dfaf1817b2"),
    "12 bits": (lambda at: pictures(at, PIXELS[..., 0].astype(np.uint16) * 16), "87293068ca4fad3c"),
    "shards": (lambda at: pictures(at, PIXELS, {"dataset.json": json.dumps({"labels": None})}), "c025bd437b62a1f8"),
    "skipped for exif": (lambda at: pictures(at, PIXELS, exif=b"Exif\0\0not exif data"), "180051d854334153"),
    "skipped for text": (lambda at: pictures(at, PIXELS, pnginfo=long_text()), "180051d854334153"),
    "empty captions": (lambda at: pictures(at, PIXELS[:1], {"a/0.txt": ""}), "76ac45779349aefe"),
    "absolute name": (
        lambda at: pictures(at, PIXELS[:1], {"metadata.csv": f"file_name,text\n{at}/a/0.png,x"}),
        "7e52b02a3df17451",
    ),
    "latin-1 class": (lambda at: pictures(at, PIXELS, second=os.fsdecode(b"caf\xe9")), "0229d7a006189890"),
}


@pytest.mark.parametrize("name", UNCHANGED | CHANGED)
def test_the_released_fingerprint_is_reproduced(tmp_path, name):
    write, released = (UNCHANGED | CHANGED)[name]
    options = write(tmp_path) | {"holdout": 0.2}
    try:
        today = build("dataset", options).fingerprint
    except UserError:
        today = None
    assert (today == released) == (name in UNCHANGED)
    assert build("dataset", options | {"rules": 1}).fingerprint == released
