"""Paths, commands and settings in messages. What is suggested must run as printed."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fmrun.errors import UserError
from fmrun.settings import COMMANDS


@contextmanager
def settings_under(name: str) -> Iterator[None]:
    """Messages name this chained command's settings as they are typed: eval.features= and not features=."""
    keys = "|".join(COMMANDS[name].model_fields) or "$^"
    other_command, setting = r"`fmrun [^`]*`", rf"(?<![\w./-])(?:{keys})(?==|\.\w)"
    try:
        yield
    except UserError as error:
        message = re.sub(f"({other_command})|{setting}", lambda found: found[1] or f"{name}.{found[0]}", str(error))
        raise UserError(f"In the chained {name}: {message}") from None


def shown(path: Path) -> Path:
    """Relative to the working folder, if it is inside."""
    with suppress(ValueError):
        return path.relative_to(Path.cwd())
    return path


def suggest(command: str, key: str, path: Path, rest: str = "") -> str:
    """A command line that can be pasted into a shell."""
    return f"fmrun {command} {key}={shlex.quote(str(shown(path)))} {rest}".strip()
