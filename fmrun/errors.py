"""Failures that the command line reports in a few lines, with no traceback."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class UserError(ValueError):
    """A mistake the user can fix. The message quotes the bad value and names the remedy."""


class Diverged(UserError):
    """Training's loss or weights have left all bounds."""


class Interrupted(BaseException):
    """A signal stopped the work. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}. In fmrun's folder: pip install '.[{extra}]'") from error


@contextmanager
def adding_hint(hint: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{error} {hint}".strip()) from None
