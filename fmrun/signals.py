"""Ctrl-C, a closed terminal and a scheduler's warnings."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fmrun.errors import Interrupted

STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]


def under_submitit() -> bool:
    return "SUBMITIT_EXECUTOR" in os.environ


@contextmanager
def handling(handler: Callable[[int], object]) -> Iterator[None]:
    handlers: dict[int, Any] = dict.fromkeys(STOPPING, lambda received, _: handler(received))
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup has it
        handlers[signal.SIGHUP] = handlers[signal.SIGINT]
    if under_submitit():
        # SLURM may send this before the warning on which submitit requeues, so the job has to outlive it.
        handlers[signal.SIGTERM] = signal.SIG_IGN
    previous = {number: signal.signal(number, new) for number, new in handlers.items()}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def interrupt(number: int) -> None:
    raise Interrupted(number)
