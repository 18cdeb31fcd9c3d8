"""Refusing data that can't fit this machine, before time is spent on it."""

import os
import resource
import shutil
from pathlib import Path

from fmrun.errors import require


def require_memory(needed: int, what: str, remedy: str) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY:
        memory = min(memory, limit)
    require(needed <= memory, f"{what} would take {_size(needed)} of memory, but there is {_size(memory)}. {remedy}")


def require_disk(needed: int, folder: Path, what: str, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    require(needed <= free, f"{what} would take {_size(needed)} of disk, but {_size(free)} is free. {remedy}")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
