"""Timing, and Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

FMRUN = [sys.executable, "-m", "fmrun"]
# fmrun sets these for itself, and they speed up the peers too.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
# A child's count of its peak memory starts from its parent's, so a small process stands between them.
PEAK_MEMORY = [
    sys.executable,
    "-Sc",
    "import os, sys; _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0);"
    "print(usage.ru_maxrss, file=sys.stderr); sys.exit(bool(status))",
]


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float  # peak resident memory


def execute(command: list[str], environment: dict[str, str] | None = None) -> Finished:
    started = time.perf_counter()
    process = subprocess.run(
        [*PEAK_MEMORY, *command], capture_output=True, text=True, env=os.environ | (environment or {})
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stderr}")
    return Finished(process.stdout, time.perf_counter() - started, int(process.stderr.split()[-1]) / 1024)


def in_turns(rounds: int, *functions: Callable[[], object]) -> list[list[float]]:
    """Each function's seconds, taking turns so that a slow spell hits them alike. A first round warms up."""
    seconds = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, times in zip(functions, seconds, strict=True):
            started = time.perf_counter()
            function()
            times.append(time.perf_counter() - started)
    return [times[1:] for times in seconds]


def spread(values: list[float], scale: float = 1) -> str:
    low, middle, high = (float(f"{scale * value:.3g}") for value in (min(values), median(values), max(values)))
    return f"{middle:g} ({low:g} to {high:g})"


def header(*cells: object) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
