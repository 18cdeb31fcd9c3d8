"""Ctrl-C and a scheduler's warnings."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fmrun.errors import Interrupted


def under_submitit() -> bool:
    return "SUBMITIT_EXECUTOR" in os.environ


@contextmanager
def handling(handler: Callable[[int], object]) -> Iterator[None]:
    # submitit ignores the SIGTERM that may come before its own warning, so that the job can still be requeued.
    numbers = (signal.SIGINT, signal.SIGUSR2) + (() if under_submitit() else (signal.SIGTERM,))
    previous = {number: signal.signal(number, lambda received, _: handler(received)) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def interrupt(number: int) -> None:
    raise Interrupted(number)
