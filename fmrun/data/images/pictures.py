"""One picture file, as a viewer would show it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, UnidentifiedImageError

from fmrun.data.images.depth import COLOUR_MODES, Depth, is_deep, low_bytes
from fmrun.errors import UserError

MOST_PIXELS = 120_000_000
MOST_TEXT_BYTES = 2**28
DRAFT_MARGIN = 3  # at which Pillow finds the shortcut indistinguishable from resampling the whole
# Suffixes that Pillow can't read are listed too, so that such pictures get named instead of overlooked.
SUFFIXES = {
    "apng", "arw", "avif", "bmp", "cr2", "cr3", "dcm", "dng", "exr", "gif", "heic", "heif", "jfif", "jp2",
    "jpe", "jpeg", "jpg", "jxl", "nef", "pbm", "pgm", "png", "pnm", "ppm", "psd", "svg", "tga", "tif", "tiff",
    "webp",
}  # fmt: skip
# Pillow goes by a file's content, and would otherwise hand PostScript to an interpreter.
Image.init()
FORMATS = tuple(
    name
    for name in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "PSD", "TGA")
    if name in Image.OPEN
)


class Unreadable(Exception):
    """Why a file can't be used as a picture."""


class DepthNeeded(Exception):
    """The picture has 16 bits a channel, and its folder's scale isn't known yet."""


@contextmanager
def pillow_settings(rules: int) -> Iterator[None]:
    """These are global to the process, so they are set around all decoding threads, and then put back."""
    limits = PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY
    if rules > 1:  # editors and generators store megabytes of history in a PNG
        PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = MOST_TEXT_BYTES
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MOST_PIXELS is the limit
            warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about EXIF, without naming the file
            yield
    finally:
        PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY = limits


def open_picture(path: str, side: int | None, depth: Depth | None, rules: int) -> Image.Image:
    """Upright, 8 bits deep and laid over white, in mode L or RGB. It may come smaller if it will be cut to `side`."""
    with _opened(path) as (file, opened):
        picture: Image.Image = opened
        if is_deep(opened) and (rules > 1 or opened.mode not in COLOUR_MODES):  # 0.1.0 let Pillow reduce colour
            if depth is None:
                raise DepthNeeded
            picture = depth.reduce(_read_deep(file, opened, rules))
        else:
            # A JPEG decodes several times faster at a half to an eighth of its size.
            if side and (draft := picture.draft(None, (DRAFT_MARGIN * side,) * 2)) and draft[1][2:] != picture.size:
                picture = picture.resize(picture.size, box=draft[1])  # its last row and column are only partial
            _load_upright(picture, rules)
        return over_white(picture)


def over_white(picture: Image.Image) -> Image.Image:
    """In mode L or RGB."""
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def is_animated(path: str) -> bool:
    with suppress(Unreadable), _opened(path) as (_, picture):
        return getattr(picture, "is_animated", False)
    return False


def read_picture(path: str, height: int, width: int, channels: int) -> np.ndarray:
    """One by itself, as uint8 (height, width, channels)."""
    try:
        with pillow_settings(rules=2):
            extremes = deep_range(path, rules=2)
            picture = open_picture(path, max(height, width), Depth.fit(*extremes) if extremes else Depth(), rules=2)
    except Unreadable as reason:
        raise UserError(f"Can't read the picture {path}: {reason}.") from None
    return np.frombuffer(fit_picture(picture, height, width, channels), np.uint8).reshape(height, width, channels)


def picture_size(path: str) -> tuple[int, int]:
    """(height, width) when upright, without decoding it."""
    try:
        with pillow_settings(rules=2), _opened(path) as (_, picture):
            is_turned = False
            with suppress(Exception):  # as in _load_upright. To look for its EXIF, a PNG would be decoded
                has_exif = picture.format != "PNG" or "exif" in picture.info
                is_turned = has_exif and picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            # Pillow reports a TIFF's size as it will be once it is turned.
            return picture.size if is_turned and picture.format != "TIFF" else (picture.height, picture.width)
    except Unreadable as reason:
        raise UserError(f"Can't read the picture {path}: {reason}.") from None


def deep_range(path: str, rules: int) -> tuple[int, ...]:
    """The lowest and highest value of a 16-bit picture, and nothing for any other."""
    with suppress(Unreadable), _opened(path) as (file, picture):  # decoding reports an unreadable one
        if is_deep(picture):
            colours = np.atleast_3d(_read_deep(file, picture, rules))[..., :3]
            return int(colours.min()), int(colours.max())
    return ()


@contextmanager
def _opened(path: str) -> Iterator[tuple[IO[bytes], ImageFile.ImageFile]]:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs a tenth of decoding a small picture)
            picture = Image.open(file, formats=FORMATS)
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield file, picture
    except DepthNeeded:
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(f"over the limit of {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise Unreadable("not a picture in a supported format") from error
    except Exception as error:  # decoders report damage with nearly every kind of exception
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _load_upright(picture: Image.Image, rules: int) -> Image.Image:
    picture.load()
    try:
        ImageOps.exif_transpose(picture, in_place=True)
    except Exception:  # malformed EXIF doesn't harm the pixels, and viewers pass over it
        if rules == 1:
            raise
    return picture


def _read_deep(file: IO[bytes], picture: Image.Image, rules: int) -> np.ndarray:
    values = np.asarray(_load_upright(picture, rules))
    if picture.mode in COLOUR_MODES:
        return values.astype(np.uint16) << 8 | low_bytes(file, lambda again: _load_upright(again, rules))
    if picture.mode == "F" or values.min() < 0 or values.max() >= 2**16:
        raise ValueError("its values are floating-point, signed or over 16 bits deep")
    return values


def is_grey(picture: Image.Image) -> bool:
    if picture.mode == "L":
        return True
    red, green, blue = (band.tobytes() for band in picture.split())
    return red == green == blue


def fit_picture(picture: Image.Image, height: int, width: int, channels: int) -> bytes:
    """The largest central part with the right proportions, resized, as uint8 (height, width, channels)."""
    if picture.size != (width, height):
        picture = ImageOps.fit(picture, (width, height), Image.Resampling.BICUBIC)
    mode = "L" if channels == 1 else "RGB"
    return (picture if picture.mode == mode else picture.convert(mode)).tobytes()
