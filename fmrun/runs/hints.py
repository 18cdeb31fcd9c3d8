"""A remedy in an error message must run as printed, also when its stage is part of a chain."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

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
