"""The `fmrun` command. Imports wait until they are needed, so that help comes at once."""

import difflib
import gc
import sys

from fmrun.cli.help import command_help, overview
from fmrun.console import outlive_readers
from fmrun.errors import Interrupted, UserError
from fmrun.runs.failures import explain
from fmrun.settings import COMMANDS


def main() -> None:
    # Importing torch makes a million objects. Searching them for garbage, then and at exit, costs a second.
    gc.set_threshold(30_000)
    outlive_readers()
    status = run(sys.argv[1:])
    if "triton" not in sys.modules:  # which would report its frozen objects as leaks
        gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command line, such as ["train", "coupling=ot"], and return its exit status."""
    try:
        return dispatch(arguments)
    except KeyboardInterrupt:
        return 130
    except (Exception, Interrupted) as error:
        if (message := explain(error)) is None:
            raise
        print("\n".join([f"fmrun: {message}", *getattr(error, "__notes__", ())]), file=sys.stderr)
        return 128 + error.signal if isinstance(error, Interrupted) else 1


def dispatch(arguments: list[str]) -> int:
    command, *rest = arguments or ["--help"]
    if command in ("-h", "--help", "help"):
        print(command_help(rest[0], rest[1:]) if rest and rest[0] in COMMANDS else overview())
    elif command == "--version":
        from importlib.metadata import version

        print(f"fmrun {version('fmrun')}")
    elif command in ("-sc", "--shell-completion"):
        from fmrun.cli.completion import complete

        complete(rest)
    elif command not in COMMANDS:
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(command, COMMANDS, 1))
        raise UserError(f"There is no command {command!r}.{close} The commands are {', '.join(COMMANDS)}.")
    elif "-h" in rest or "--help" in rest:
        print(command_help(command, rest))
    else:
        from fmrun.cli.app import run_command
        from fmrun.cli.cluster import together

        return together(lambda: run_command(command, rest))
    return 0
