"""Hydra's tab completion, which doesn't know that the first word is a command."""

import os
import re

from fmrun.cli.app import call_hydra
from fmrun.cli.configs import register
from fmrun.cli.task import register_resolvers
from fmrun.settings import COMMANDS


def complete(words: list[str]) -> None:
    command = "train"
    if any(word.startswith("query=") for word in words):
        typed = re.fullmatch(r"(\s*\S+)\s*(\S*)(.*)", os.environ.get("COMP_LINE", "fmrun"), re.DOTALL)
        assert typed
        program, command, rest = typed.groups()
        if not rest or command not in COMMANDS:
            print(" ".join(name for name in COMMANDS if name.startswith(command) and not rest))
            return
        os.environ["COMP_LINE"] = program + rest
    register(command)
    register_resolvers()
    call_hydra(command, ["--shell-completion", *words], lambda config: None)
