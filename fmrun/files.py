"""Files that appear whole or not at all, and the cache built from them."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path` that replaces it once the block has ended and the bytes are on disk.

    One writer at a time: the draft's name is fixed, so that a killed writer's remains get reused.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".partial-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*parts: object) -> str:
    """A short, stable name for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    return Path(os.environ.get("FMRUN_CACHE", "~/.cache/fmrun")).expanduser()


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's file `name`, which `build` writes if it is missing: once, however many processes ask."""
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with atomic(path) as draft:
                    build(draft)
    return path


def as_cell(text: str) -> str:
    """Text for a CSV file that a spreadsheet won't take for a formula."""
    formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text)
    return f"'{text}" if formula else text
