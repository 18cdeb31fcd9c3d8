"""Runs' pictures of samples, embedded in the page. One that is missing or damaged is left out."""

import base64
import io
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from fmrun.files import snapshots_in
from fmrun.report.folders import Contents
from fmrun.report.variants import Variant, columns_of

SNAPSHOT_SIDE = 420  # pixels


def sample_pictures(variants: list[Variant], found: Contents) -> list[dict[str, Any]]:
    """The first seed's picture of each variant, so that nobody has picked the best."""
    columns, samples = columns_of(variants), []
    for variant in variants:
        # An extended run's picture is of its latest weights.
        for path in (run.folder / "samples.png" for _, run in variant.runs if run.snapshot_step is None):
            with suppress(OSError), Image.open(path) as image:
                wide = image.width > 1.5 * image.height or image.width >= 1200
                uri, run = data_uri("image/png", path.read_bytes()), found.name(path.parent)
                samples.append(
                    {"variant": variant, "label": variant.label(columns), "uri": uri, "run": run, "wide": wide}
                )
                break
    return samples


def snapshot_pictures(variants: list[Variant]) -> list[dict[str, Any]]:
    """The first seed's pictures along the way."""
    columns, snapshots = columns_of(variants), []
    for variant in variants:
        _, run = variant.runs[0]
        files = snapshots_in(run.folder / "checkpoints", "png")
        pictures = {step: uri for step, path in files.items() if step <= run.steps and (uri := _thumbnail(path))}
        if len(pictures) > 1:
            snapshots.append({"variant": variant, "label": variant.label(columns), "pictures": pictures})
    return snapshots


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _thumbnail(path: Path) -> str | None:
    with suppress(OSError), Image.open(path) as image, io.BytesIO() as content:
        image.thumbnail((SNAPSHOT_SIDE, SNAPSHOT_SIDE))
        image.save(content, "png")
        return data_uri("image/png", content.getvalue())
    return None
