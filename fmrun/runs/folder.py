"""A command's output folder: who may write to it, and the record of what ran there."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from fmrun.errors import Interrupted, UserError, require
from fmrun.files import atomic, read_json, write_json
from fmrun.runs.failures import explain
from fmrun.runs.migrations import current_config

FORMAT = 2
RECORD, CONFIG, LOCK = "run.json", "config.yaml", ".lock"
PACKAGES = ("fmrun", "torch", "lightning", "hydra-core", "numpy", "scipy", "pot")


def holds_results(out: Path) -> bool:
    return out.is_file() or (out.exists() and any(not item.name.startswith(".") for item in out.iterdir()))


def require_free(out: Path, command: str) -> None:
    """New work goes into an empty folder, or into one where the same command didn't finish."""
    record = read_record(out) if out.is_dir() else {}
    unfinished = record.get("command") == command and record.get("status") != "finished"
    unfinished |= [item.name for item in out.glob("[!.]*")] == [CONFIG] and (out / LOCK).exists()  # it never started
    remedy = "Choose another, or leave it out for a new folder"
    if (out / "checkpoints").exists():
        remedy += "; to continue that run, use resume= in place of out="
    require(
        unfinished or not holds_results(out), f"out={out} is not empty, and results are never overwritten. {remedy}."
    )


def read_record(out: Path) -> dict[str, Any]:
    return read_json(out / RECORD) if (out / RECORD).exists() else {}


def read_config(out: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load((out / CONFIG).read_bytes())
    except FileNotFoundError, yaml.YAMLError:
        config = None
    require(isinstance(config, dict), f"{out} has no readable {CONFIG}, so it is not a run that can continue.")
    return current_config(config)


def write_config(out: Path, config: dict[str, Any]) -> None:
    with suppress(UserError):
        if read_config(out) == config:
            return
    with atomic(out / CONFIG) as draft:
        draft.write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8")


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


@contextmanager
def recording(
    out: Path, command: str, argv: list[str] | None, resolved: dict[str, str], **known: Any
) -> Iterator[dict[str, Any]]:
    """Keep run.json true while a stage runs. The block may add to the record.

    `resolved` is what the settings left at `auto` came to. Without `argv`, nothing is recorded that could name a file.
    """
    earlier, started = read_record(out), time.monotonic()
    versions = {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}
    record: dict[str, Any] = {"format": FORMAT, "command": command, "status": "running", "error": None}
    record |= {"argv": earlier.get("argv", argv or ["fmrun", command]), "versions": versions}
    record |= {"seconds": earlier.get("seconds", 0.0), "model": None, **known}
    record["resolved"] = {key: followed_by(earlier.get("resolved", {}).get(key), now) for key, now in resolved.items()}
    if "snapshots" in earlier:
        record["snapshots"] = earlier["snapshots"]
    if earlier and argv:
        record["continued_by"] = [*earlier.get("continued_by", []), argv]

    def write(status: str) -> None:
        write_json(out / RECORD, record | {"status": status, "seconds": record["seconds"] + time.monotonic() - started})

    write("running")
    try:
        yield record
    except BaseException as error:
        record["error"] = (explain(error) or repr(error)) if argv else type(error).__name__
        with suppress(OSError):  # the disk may be what failed
            write("interrupted" if isinstance(error, Interrupted) else "failed")
        raise
    write("finished")


def followed_by(earlier: str | None, now: str) -> str:
    """A run that was continued in another way ran in both."""
    return now if earlier is None else earlier if earlier.endswith(now) else f"{earlier}, then {now}"
