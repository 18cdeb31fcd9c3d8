"""One writer to a run's folder, even where a file lock doesn't reach a cluster's other nodes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fmrun.errors import UserError
from fmrun.files import machine
from fmrun.runs.folder import LOCK

LEASE = ".lease"
RENEWAL, EXPIRY = 2, 20  # seconds


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """The lock ends with this process, however that ends. Other machines go by a lease that a thread keeps renewing."""
    out.mkdir(parents=True, exist_ok=True)
    busy = UserError(f"Another process is writing to {out}. Stop it first, or choose another out=.")
    try:
        held = FileLock(out / LOCK).acquire(timeout=3)
    except Timeout:
        raise busy from None
    with held:
        if is_renewed_elsewhere(out / LEASE):
            raise busy
        with renewing(out / LEASE):
            yield


def is_renewed_elsewhere(lease: Path) -> bool:
    """By watching it, since two machines' clocks may differ."""
    first, deadline = holder(lease), time.monotonic() + EXPIRY
    while first and not first.startswith(machine()) and time.monotonic() < deadline:
        time.sleep(RENEWAL / 4)
        if (now := holder(lease)) != first:
            return bool(now)
    return False


def holder(lease: Path) -> str:
    with suppress(FileNotFoundError):
        return lease.read_text()
    return ""


@contextmanager
def renewing(lease: Path) -> Iterator[None]:
    ended = threading.Event()

    def renew() -> None:
        with suppress(OSError), lease.open("r+") as file:  # in place, so that it is never seen empty
            file.write(f"{machine()} {time.time_ns()}")

    def keep() -> None:
        while not ended.wait(RENEWAL):
            renew()

    lease.touch()
    renew()
    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            lease.unlink()
