"""A model's data: reread as it was in training, or given anew and matched to the model."""

from collections.abc import Collection
from contextlib import suppress

from fmrun.data.dataset import Dataset
from fmrun.data.messages import options_under
from fmrun.errors import UserError, require
from fmrun.options import Options, build, defaults

READ_DIFFERENTLY_IN_FORMAT_1 = ("table", "array", "folder")


def read(key: str, options: Options, fingerprint: str | None = None, announce: bool = False) -> Dataset:
    """`key` is dataset or source. The rules of 0.1.0 apply if only they give the data that has this fingerprint."""

    def as_released() -> Dataset | None:
        if fingerprint and options["name"] in READ_DIFFERENTLY_IN_FORMAT_1:
            with suppress(UserError):
                data: Dataset = build("dataset", options | {"rules": 1})
                return data if data.fingerprint == fingerprint else None
        return None

    with options_under(key):
        try:
            data: Dataset = build("dataset", options, offered={"announce": announce})
        except UserError:
            if released := as_released():
                return released
            raise
        return data if data.fingerprint == fingerprint else as_released() or data


def reread(key: str, options: Options | None, fingerprint: str | None) -> Dataset:
    if options is None:
        raise UserError(
            f"This model doesn't say where its {key} is. Give {key}=table, array or folder, and {key}.path."
        )
    remedy = f"give {key}={options['name']} {key}.path=PATH"
    try:
        data = read(key, options, fingerprint)
    except UserError as error:
        raise UserError(f"{error}\nThis model was trained on that data. If it moved, {remedy}") from None
    require(
        fingerprint in (None, data.fingerprint),
        f"The data at {options.get('path')} changed since training. To use it anyway, {remedy}",
    )
    return data


def inherit(given: Options, typed: Collection[str], stored: Options | None, needed: Options) -> Options:
    """Settings of data given anew. Those that the user left alone are as in training, or else as `needed`."""
    known = dict(needed)
    if stored and stored["name"] == given["name"]:
        known |= {key: value for key, value in stored.items() if value is not None and key != "path"}
    untouched = (key for key, value in defaults("dataset", given["name"]).items() if given.get(key) == value)
    return given | {key: known[key] for key in untouched if key in known and key not in typed}
