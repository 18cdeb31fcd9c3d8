"""One picture file, as a viewer would show it."""

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MOST_PIXELS = 120_000_000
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


def open_picture(path: str, side: int | None = None) -> Image.Image:
    """Upright, 8 bits deep and laid over white, in mode L or RGB. It may come smaller if it will be cut to `side`."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs a tenth of decoding a small picture)
            picture: Image.Image = Image.open(file, formats=FORMATS)
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG decodes several times faster at a half to an eighth of its size.
            if side and (draft := picture.draft(None, (DRAFT_MARGIN * side,) * 2)) and draft[1][2:] != picture.size:
                picture = picture.resize(picture.size, box=draft[1])  # its last row and column are only partial
            ImageOps.exif_transpose(picture, in_place=True)
            picture.load()
        return _flatten(picture)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"over the limit of {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise Unreadable("not a picture in a supported format") from error
    except Exception as error:  # decoders report damage with nearly every kind of exception
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _flatten(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(picture)
        if picture.mode == "F" or values.min() < 0 or values.max() >= 2**16:
            raise ValueError("its values are floating-point, signed or over 16 bits deep")
        return Image.fromarray((values >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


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
