"""A network's options: a named size, overridden by whatever the user set, and checked."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fmrun.errors import require

Options = dict[str, Any]


def resolve(sizes: Mapping[str, Options], size: str, **given: object) -> Options:
    """The row `size` of `sizes`, overridden by the options given. None remains where neither has a value."""
    check_choice("size", size, sizes)
    return {name: sizes[size].get(name) if value is None else value for name, value in given.items()}


def fill(options: Options, name: str, value: object) -> Any:
    """The option `name`, which becomes `value` if it is still open."""
    if options[name] is None:
        options[name] = value
    return options[name]


def check(name: str, value: object, valid: object, expected: str) -> None:
    require(valid, f"architecture.{name}={value!r} is not valid: it must be {expected}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    check(name, value, isinstance(value, str) and value in choices, f"one of {', '.join(choices)}")


def check_counts(options: Options, *names: str, least: int = 1) -> None:
    """Each of these options is a whole number, or still open."""
    for name in names:
        value = options[name]
        check(name, value, value is None or is_count(value, least), f"a whole number, {least} or more")


def check_flags(options: Options, *names: str) -> None:
    for name in names:
        check(name, options[name], isinstance(options[name], bool), "true or false")


def check_dropout(value: object) -> None:
    check("dropout", value, isinstance(value, int | float) and 0 <= value < 1, "at least 0 and below 1")


def check_image(name: str, shape: Sequence[int]) -> None:
    require(
        len(shape) == 3,
        f"architecture={name} needs images of shape (channels, height, width), "
        f"but these examples have shape {tuple(shape)}. Use architecture=mlp.",
    )


def is_count(value: object, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def round_up(value: float, multiple: int) -> int:
    return int(-(-value // multiple)) * multiple
