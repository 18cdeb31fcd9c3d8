"""Refusing work that can't fit this machine, before time is spent on it."""

import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from fmrun.errors import require

CPU = torch.device("cpu")
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory(device: torch.device = CPU) -> int:
    """The bytes that this process could have at most."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    with suppress(ImportError):  # on Windows
        import resource

        asked = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [limit for limit in asked if limit != resource.RLIM_INFINITY]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def require_memory(needed: int, what: str, remedy: str, device: torch.device = CPU) -> None:
    total = memory(device)
    require(needed <= total, f"{what} would take {_size(needed)} of memory, but there is {_size(total)}. {remedy}")


def require_disk(needed: int, folder: Path, what: str, remedy: str) -> None:
    """`folder` may be yet to be made."""
    free = shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    require(needed <= free, f"{what} would take {_size(needed)} of disk, but {_size(free)} is free. {remedy}")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
