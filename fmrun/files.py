"""Files that appear whole or not at all, and the cache built from them."""

import hashlib
import json
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

DRAFT = ".partial-"
SECONDS_UNTIL_ABANDONED = 24 * 3600
MOST_BYTES_ALWAYS_CHECKED = 2**24


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path` that replaces it once the block has ended and the bytes are on disk.

    Each writer has its own draft, because a lock may not reach the other nodes of a cluster.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent.absolute())
    draft = path.with_name(f"{DRAFT}{machine()}-{os.getpid()}-{secrets.token_hex(4)}-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache  # once in a process, or filling a folder would take quadratic time
def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{DRAFT}*"):
        with suppress(OSError):  # it was finished or removed meanwhile, or is another user's
            if _writer_is_dead(draft) or time.time() - draft.stat().st_mtime > SECONDS_UNTIL_ABANDONED:
                if draft.is_dir():
                    shutil.rmtree(draft)
                else:
                    draft.unlink()


def machine() -> str:
    """Where a process id means the same process: containers on one host number theirs separately."""
    return digest(socket.gethostname(), Path("/proc/self/ns/pid").resolve().name)[:8]


def _writer_is_dead(draft: Path) -> bool:
    """Known only of a writer on this machine."""
    import psutil

    writer = re.match(rf"{DRAFT}{machine()}-(\d+)-", draft.name)
    return bool(writer and not psutil.pid_exists(int(writer[1])))


def write_json(path: Path, value: object) -> None:
    with atomic(path) as draft:
        # A path that isn't UTF-8 holds surrogates, whose escapes are JSON's own.
        draft.write_bytes(json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(*parts: object) -> str:
    """A short, stable name for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    return Path(os.environ.get("FMRUN_CACHE", "~/.cache/fmrun")).expanduser()


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's file `name`, which `build` writes if it is missing or damaged: once, however many processes ask."""
    path = cache_folder() / name
    if not is_intact(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not is_intact(path):
                with atomic(path) as draft:
                    build(draft)
                    checksum = _checksum(draft)
                write_json(_seal(path), {"checksum": checksum, "status": _status(path)})
    return path


def is_intact(path: Path) -> bool:
    """Whether the file is as it was built. A large one is read only if the file system says that it was touched."""
    try:
        status = _status(path)
        if not _seal(path).exists():
            return _is_named_by_content(path)
        seal = read_json(_seal(path))
        untouched = seal["status"] == status
        if untouched and path.stat().st_size > MOST_BYTES_ALWAYS_CHECKED:
            return True
        if seal["checksum"] != _checksum(path):
            return False
    except OSError, ValueError, LookupError, TypeError:  # the file is missing, or its seal is damaged
        return False
    if not untouched:  # it was only copied
        with suppress(OSError):  # a shared cache may be read-only
            write_json(_seal(path), seal | {"status": status})
    return True


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.seal")


def _status(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _is_named_by_content(path: Path) -> bool:
    """Published weights end their name with the start of their SHA-256, so a copy needs no seal and no download."""
    if not (named := re.search(r"-([0-9a-f]{8,})\.pth$", path.name)):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().startswith(named[1])


def as_cell(text: str) -> str:
    """Text for a CSV file that a spreadsheet won't take for a formula."""
    # Text that only looks escaped is escaped too, so that `from_cell` can tell them apart.
    formula = re.match(r"'*\s*[=+\-@]", text) and not re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text)
    return f"'{text}" if formula else text


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell[1:] if as_cell(cell[1:]) == cell else cell


def snapshots_in(folder: Path, extension: str = "ckpt") -> dict[int, Path]:
    """The files step-N, by step and in order."""
    files = {file.stem.removeprefix("step-"): file for file in folder.glob(f"step-*.{extension}")}
    return dict(sorted((int(step), file) for step, file in files.items() if step.isdecimal()))
