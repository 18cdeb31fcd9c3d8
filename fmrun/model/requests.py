"""What `fmrun sample` is asked for in files: prompts, cases, and points to start from."""

from pathlib import Path

import numpy as np

from fmrun.conditions import Request
from fmrun.conditions.examples import read_examples
from fmrun.data.chunks import checksum
from fmrun.data.images.pictures import read_picture
from fmrun.data.messages import printable
from fmrun.errors import UserError, require
from fmrun.files import digest
from fmrun.metrics.extractor import sha256
from fmrun.model.interpolation import End
from fmrun.model.model import Model
from fmrun.model.starts import StartingPoints
from fmrun.settings.sample import SampleSettings


def read_request(settings: SampleSettings, model: Model) -> tuple[Request, StartingPoints | None, list[object]]:
    """The conditions, any starting points, and checksums of the files that they came from."""
    require(settings.start or not settings.invert, "invert=true needs the data to invert: start=FILE.")
    if settings.start:
        model.modality.require_starts("invert=true" if settings.invert else "start=")
    request = Request(settings.label, read_prompts(settings), settings.given, settings.mask, settings.at)
    files: list[object] = [request.prompt] if settings.prompts else []
    files += [contents_of(key, Path(path)) for key in ("given", "mask") if (path := getattr(settings, key))]
    require(not (settings.invert and settings.mask), "invert=true needs whole examples. Leave out mask=.")
    if not settings.start:
        return request, None, files

    modality = model.modality if settings.invert else model.source_modality
    x, held = read_examples(settings.start, "start", modality.own_shape(model.spec.shape, model.device), modality)
    # A source's own labels say nothing of what to draw from it, unless it is paired or inverting made it.
    is_labelled = settings.invert or model.spec.is_paired or (Path(settings.start) / "sample.json").exists()
    if request.is_empty and is_labelled:
        request = request.filled(held, model.condition.accepts)
    require(
        not ((settings.invert or model.spec.is_paired) and model.condition.inputs and request.is_empty),
        f"This conditional model needs the data's own condition, and {settings.start} holds none. "
        f"Give {' or '.join(f'{key}=' for key in model.condition.accepts)}.",
    )
    starts = StartingPoints.of_rows(x, np.arange(len(x)), modality, model.device)
    return request, starts, [*files, checksum(x), request.label, request.prompt]


def contents_of(key: str, path: Path) -> str:
    """A checksum of a file, or of all those in a folder."""
    require(path.exists(), f"{key}={str(path)!r} is not a file or a folder.")
    if not path.is_dir():
        return sha256(path)
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return digest([(printable(str(file.relative_to(path))), sha256(file)) for file in files])


def read_ends(settings: SampleSettings, model: Model) -> list[End]:
    """Those of interpolate=, with a picture cut and scaled as a dataset's would be."""
    require(not settings.start, "interpolate= chooses its own starting points. Leave out start=.")

    def picture(path: str) -> np.ndarray:
        require(model.modality.has_images, "interpolate= takes files only for pictures. Give two samples' numbers.")
        return read_picture(path, *model.modality.own_shape(model.spec.shape, model.device))

    return [end if isinstance(end, int) else picture(end) for end in settings.interpolate or ()]


def read_prompts(settings: SampleSettings) -> list[str] | None:
    if settings.prompts is None:
        return None if settings.prompt is None else [settings.prompt]
    require(settings.prompt is None, "Give prompt= or prompts=, not both.")
    try:
        lines = Path(settings.prompts).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"prompts={settings.prompts!r} must be UTF-8 text, a prompt a line: {error}") from None
    prompts = [line.strip() for line in lines if line.strip()]
    require(prompts, f"prompts={settings.prompts!r} is empty.")
    return prompts
