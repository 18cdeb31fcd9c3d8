"""A picture folder's captions, from metadata.csv, metadata.jsonl or a .txt file beside each picture."""

import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any

from fmrun.data.images.listing import fold, path_key, stem, walk
from fmrun.data.messages import listed, notify
from fmrun.data.tables.spreadsheet import read_lines, read_rows
from fmrun.errors import UserError, require

METADATA = ("metadata.csv", "metadata.jsonl")
LIKE_METADATA = re.compile(r"(metadata|captions)\.\w+", re.IGNORECASE)
CAPTION_KEYS = ("text", "caption", "prompt")

Record = tuple[int, dict[str, Any]]  # its line in the file, and its fields


def is_caption_file(name: str) -> bool:
    """Whether a file holds captions, or its name suggests that it was meant to."""
    return name.lower().endswith(".txt") or bool(LIKE_METADATA.fullmatch(name))


def read_captions(
    root: Path, column: str | None, skipped: set[int], rules: int, suffixes: Collection[str]
) -> list[str] | None:
    """A caption for each picture but those at the `skipped` positions, or None unless all have one."""
    described: dict[str, str] = {}
    captions, missing, unread, position = [], [], [], -1
    for directory in walk(root, suffixes):
        for name in directory.others:
            if name.lower() in METADATA:
                described |= _read_metadata(directory.path / name, column, rules)
            elif LIKE_METADATA.fullmatch(name):
                unread.append(directory.path / name)
        real = directory.path.resolve()
        sidecars = {fold(stem(name)): name for name in directory.others if name.lower().endswith(".txt")}
        for name in directory.pictures:
            position += 1
            path = f"{directory.path}{os.sep}{name}"
            caption = described.pop(path_key(path), None)
            if caption is None and described and rules > 1:
                caption = described.pop(path_key(f"{real}{os.sep}{name}"), None)
            if caption is None and (sidecar := sidecars.get(fold(name)) or sidecars.get(fold(stem(name)))):
                caption = "".join(read_lines(directory.path / sidecar))
            if position in skipped:
                continue
            if caption is None:
                missing.append(path)
            else:
                captions.append(unicodedata.normalize("NFC", " ".join(caption.split())))
    if described:
        notify(f"The metadata describes pictures that aren't there: {listed(list(described))}.")
    if captions and missing:
        notify(f"Captions are unavailable, because these pictures have none: {listed(missing)}.")
    if unread and missing:
        notify(
            f"Ignoring {listed(unread)}. Captions are read from {', '.join(METADATA)} "
            "or a .txt file beside each picture."
        )
    if missing:
        return None
    empty = captions.count("")
    if empty == len(captions) and rules > 1:
        notify(f"Captions are unavailable, because all {empty:,} are empty.")
        return None
    if empty:
        notify(f"{empty:,} of the {len(captions):,} captions are empty.")
    return captions


def _picture_key(metadata: Path, file_name: str, rules: int) -> str:
    # "/a.png" can also mean the top of the dataset, so a path is absolute only if it leads to a file.
    if rules > 1 and file_name.startswith("/") and os.path.isfile(file_name):  # noqa: PTH113 (it never raises)
        file = Path(file_name)
        return path_key(str(file.parent.resolve() / file.name))
    return path_key(f"{metadata.parent}/{file_name}")


def _read_metadata(path: Path, column: str | None, rules: int) -> dict[str, str]:
    keys = CAPTION_KEYS if column is None else (_field(str(column)),)
    captions: dict[str, str] = {}
    has_column = False
    for line, fields in _csv_records(path) if path.suffix.lower() == ".csv" else _json_records(path):
        record = {_field(key): value for key, value in fields.items()}
        require(record.get("file_name"), f"'{path}', line {line}, has no file_name. Every row needs one.")
        key = next((key for key in keys if key in record), None)
        has_column |= key is not None
        if key is None or record[key] is None:
            continue
        caption, picture = record[key], _picture_key(path, str(record["file_name"]), rules)
        require(isinstance(caption, str), f"'{path}', line {line}: {key} is {caption!r}. Make it one string.")
        require(
            captions.setdefault(picture, caption) == caption,
            f"'{path}', line {line}, gives {record['file_name']} a second caption. Keep one.",
        )
    if not has_column:
        message = f"'{path}' has no column {' or '.join(keys)}. Name the captions' with dataset.caption=NAME."
        require(column is None, message)
        notify(message)
    return captions


def _field(name: str) -> str:
    return name.strip().casefold().replace(" ", "_").replace("filename", "file_name")


def _csv_records(path: Path) -> Iterator[Record]:
    rows = dropwhile(lambda row: "file_name" not in map(_field, row[1]), read_rows(path))
    _, names = next(rows, (0, []))
    require(names, f"'{path}' has no column file_name. Start it with a row like: file_name,text")
    for line, cells in rows:
        require(
            not any(cells[len(names) :]),
            f"'{path}', line {line}, has more cells than columns. Put quotation marks around its caption.",
        )
        yield line, dict(zip_longest(names, cells[: len(names)]))


def _json_records(path: Path) -> Iterator[Record]:
    for line, text in enumerate(read_lines(path), 1):
        if text.strip():
            try:
                record = json.loads(text)
            except json.JSONDecodeError as error:
                raise UserError(f"'{path}', line {line}, isn't JSON: {error.msg}. Fix that line.") from error
            require(isinstance(record, dict), f"'{path}', line {line}, must be one JSON object.")
            yield line, record
