"""A command's output folder: who may write to it, and the record of what ran there."""

import platform
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from fmrun.errors import Interrupted, UserError, require
from fmrun.files import atomic, read_json, write_json
from fmrun.runs.failures import explain

FORMAT = 1
RECORD, CONFIG, LOCK = "run.json", "config.yaml", ".lock"
PACKAGES = ("fmrun", "torch", "lightning", "hydra-core", "numpy", "scipy", "pot")
# A run that is continued may change how it is carried out, but not what it computes.
OPERATIONAL = {"micro_batch", "compile", "precision", "checkpoint_every", "log_every", "eval_every"}
# `resume=` may also change its length, and where its files are. What they hold is checked by fingerprint.
RESUMABLE = {"steps", "minutes", "dataset.path", "source.path"}


def holds_results(out: Path) -> bool:
    return out.is_file() or (out.exists() and any(not item.name.startswith(".") for item in out.iterdir()))


def require_empty(out: Path) -> None:
    remedy = "Choose another, or leave it out for a new folder"
    if (out / "checkpoints").exists():
        remedy += "; to continue that run, use resume= instead"
    require(not holds_results(out), f"out={out} is not empty, and results are never overwritten. {remedy}.")


def lock(out: Path) -> FileLock:
    """Held until released, or until this process ends in any way."""
    out.mkdir(parents=True, exist_ok=True)
    held = FileLock(out / LOCK)
    try:
        held.acquire(timeout=3)
    except Timeout:
        raise UserError(f"Another process is writing to {out}. Stop it first, or choose another out=.") from None
    return held


def read_record(out: Path) -> dict[str, Any]:
    return read_json(out / RECORD) if (out / RECORD).exists() else {}


def read_config(out: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load((out / CONFIG).read_bytes())
    except (FileNotFoundError, yaml.YAMLError):
        config = None
    require(isinstance(config, dict), f"{out} has no readable {CONFIG}, so it is not a run that can continue.")
    return config


def write_config(out: Path, config: dict[str, Any], done: bool) -> None:
    record = read_record(out)
    if not done and record.get("status") == "finished":  # it must not pass for finished under a longer budget
        write_json(out / RECORD, record | {"status": "interrupted"})
    with atomic(out / CONFIG) as draft:
        draft.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def changes(out: Path, settings: dict[str, Any]) -> dict[str, str]:
    """The settings that would compute something other than what the folder holds, each described."""
    stored = dict(flatten(read_config(out)))
    return {
        key: f"{key}={value} (was {stored.get(key)})"
        for key, value in flatten(settings)
        if value != stored.get(key) and key not in OPERATIONAL
    }


@contextmanager
def recording(out: Path, command: str, argv: list[str], **known: Any) -> Iterator[dict[str, Any]]:
    """Keep run.json true while a stage runs. The block may add to the record."""
    earlier, started = read_record(out), time.monotonic()
    versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
    record: dict[str, Any] = {"format": FORMAT, "command": command, "status": "running", "error": None}
    record |= {"argv": earlier.get("argv", argv), "versions": versions, "seconds": earlier.get("seconds", 0.0)}
    record |= {"model": None, "teacher": None, **known}
    if earlier:
        record["continued_by"] = [*earlier.get("continued_by", []), argv]
    write_json(out / RECORD, record)
    try:
        yield record
    except BaseException as error:
        record |= {"status": "interrupted" if isinstance(error, Interrupted) else "failed"}
        record |= {"error": explain(error) or repr(error)}
        with suppress(OSError):  # the disk may be what failed
            write_json(out / RECORD, record | {"seconds": record["seconds"] + time.monotonic() - started})
        raise
    write_json(out / RECORD, record | {"status": "finished", "seconds": record["seconds"] + time.monotonic() - started})


def shown(path: Path) -> Path:
    with suppress(ValueError):
        return path.relative_to(Path.cwd())
    return path


def suggest(command: str, key: str, path: Path, rest: str = "") -> str:
    """A command line that can be pasted into a shell."""
    return f"fmrun {command} {key}={shlex.quote(str(shown(path)))} {rest}".strip()
