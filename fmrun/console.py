"""Output that nobody reads any more, as after `fmrun train | head`, must not end a run."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

READER_IS_GONE = (errno.EPIPE, errno.EIO)  # a closed pipe, and a closed terminal


class Outliving:
    """A stream that discards its text once its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        with self.discarding_on_failure():
            self.stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self.discarding_on_failure():
            self.stream.flush()

    @contextmanager
    def discarding_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in READER_IS_GONE:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())


def outlive_readers() -> None:
    sys.stdout, sys.stderr = Outliving(sys.stdout), Outliving(sys.stderr)
