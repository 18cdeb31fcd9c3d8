"""From an option of a config group, such as coupling=ot, to its object.

A built-in option is declared as a user's own is, by one YAML file with its `_target_`, its defaults and their help.
Stored runs hold its name and not its `_target_`, so classes are free to move.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from fmrun.errors import UserError, require

Options = dict[str, Any]  # a name, any `_target_` of the user's own, and settings
CONF = Path(str(files("fmrun.conf")))
REQUIRED = "???"


def names(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@cache
def declaration(group: str, name: str) -> Options:
    """A built-in option's YAML file, or nothing. Those that commands choose by themselves are under internal/."""
    group = "source" if group == "dataset" else group  # conf/dataset only adds training defaults to conf/source
    for folder in (group, f"internal/{group}"):
        if name in names(folder):
            return yaml.safe_load((CONF / folder / f"{name}.yaml").read_bytes())
    return {}


def values_of(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in ("name", "_target_")}


def defaults(group: str, name: str) -> dict[str, Any]:
    return {key: value for key, value in values_of(declaration(group, name)).items() if value != REQUIRED}


def default(group: str, name: str, key: str) -> Any:
    """A setting's default, for a class that is also called from Python."""
    return defaults(group, name)[key]


def as_stored(group: str, options: Options) -> Options:
    """Without the `_target_` of a built-in option."""
    built_in = declaration(group, str(options.get("name"))) and str(options.get("_target_")).startswith("fmrun.")
    return {key: value for key, value in options.items() if not (built_in and key == "_target_")}


def resolve(group: str, options: Options) -> Any:
    """The option's class or function."""
    location = options.get("_target_") or declaration(group, options["name"]).get("_target_")
    require(location, f"There is no {group} {options['name']!r}. Choose from {', '.join(names(group))}.")
    try:
        return pkgutil.resolve_name(str(location))
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Can't import the {group} {location!r}: {error}. Run from its folder, or add that to PYTHONPATH."
        ) from None


def build(group: str, options: Options, offered: Mapping[str, Any] | None = None, **context: Any) -> Any:
    """Call an option with its checked settings, with `context`, and with as much of `offered` as it has names for."""
    factory = resolve(group, options)
    values = ({} if "_target_" in options else defaults(group, options["name"])) | values_of(options)
    signature = inspect.signature(factory)
    context |= {key: value for key, value in (offered or {}).items() if key in signature.parameters}
    try:
        signature.bind(**values, **context)
    except TypeError as error:
        raise UserError(f"{group}={options['name']} doesn't take these options: {error}.") from None
    hints = get_type_hints(factory.__init__ if inspect.isclass(factory) else factory, include_extras=True)
    typed = {key: checked(f"{group}.{key}", value, hints[key]) for key, value in values.items() if key in hints}
    return factory(**values | typed, **context)


def checked(key: str, value: object, hint: Any) -> Any:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    try:
        return TypeAdapter(hint, config=config).validate_python(value)
    except ValidationError as error:
        raise UserError(f"{key}={value!r}: {error.errors()[0]['msg']}.") from None
