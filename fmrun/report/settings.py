"""Settings as flat text, and which of them tell runs apart."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fmrun.settings import CHAINABLE, STUDENTS

Settings = dict[str, str]

BOOKKEEPING = {
    "out",
    "resume",
    "then",
    "ckpt",
    "trust",
    "logger",
    "checkpoint_every",
    "log_every",
    "eval_every",
}
HARDWARE = {"accelerator", "devices", "nodes", "micro_batch", "compile", "shard"}


def result_settings(config: Mapping[str, Any], prefix: str = "") -> Settings:
    """What runs must share to be repeats of one experiment: all that affects the weights, but the seed."""
    stages = {name for name in CHAINABLE if isinstance(config.get(name), Mapping)}
    ignored = BOOKKEEPING | HARDWARE | stages | {"seed"}
    return flatten({key: value for key, value in config.items() if key not in ignored}, prefix)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    """{time: {name: beta, a: 1}} as {"time": "beta", "time.a": "1"}."""
    flat = {}
    for key, value in nested.items():
        path = f"{prefix}{key}"
        if isinstance(value, Mapping):
            if "name" in value:
                flat[path] = str(value["name"])
            flat |= flatten({option: item for option, item in value.items() if option != "name"}, f"{path}.")
        else:
            flat[path] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return flat


def varying(runs: Sequence[Settings]) -> list[str]:
    """The keys that differ between runs, without the options that merely come with a group's name."""
    keys = dict.fromkeys(key for run in runs for key in run)
    return sorted((key for key in keys if _varies(key, runs)), key=_teachers_first)


def shared(runs: Sequence[Settings]) -> Settings:
    first, *others = runs
    return {key: value for key, value in first.items() if all(run.get(key) == value for run in others)}


def _varies(key: str, runs: Sequence[Settings]) -> bool:
    values, presence = defaultdict(set), defaultdict(set)
    for run in runs:
        names = tuple(name for group, name in run.items() if key.startswith(f"{group}."))
        if key in run:
            values[names].add(run[key])
        # Different commands have different keys, which the stage column already says.
        presence[names, run.get("stage")].add(key in run)
    return any(len(seen) > 1 for seen in values.values()) or {True, False} in presence.values()


def _teachers_first(key: str) -> int:
    return 2 if key.startswith(STUDENTS) else 1 if key == "stage" else 0


def natural_order(value: str) -> tuple[bool, float, str]:
    """Numbers by size, then words by alphabet, except that a teacher's stage precedes its students'."""
    try:
        return False, float(value.partition(" ")[0]), value
    except ValueError:
        return True, value.startswith(STUDENTS), value
