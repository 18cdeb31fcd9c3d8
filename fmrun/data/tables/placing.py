"""Finding a table's angles and their unit, for `dataset.space`. What is in doubt is refused."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fmrun.data.messages import listed
from fmrun.data.tables.schema import Column, Schema
from fmrun.data.tables.spaces import CLEARLY_DEGREES, ROUNDING, TURN, Name, Space, Unit
from fmrun.errors import require

LATITUDE, LONGITUDE = r"(?<![a-z])(lat|latitude)s?(?![a-z])|^y$", r"(?<![a-z])(lon|long|lng|longitude)s?(?![a-z])|^x$"


def in_space(
    x: np.ndarray,
    schema: Schema,
    name: Name,
    unit: Unit | None,
    smoothing: float | None,
    given: Sequence[str],
    listed_by_user: bool,
    source: str,
) -> tuple[np.ndarray, Schema, list[str]]:
    """The table with just its angles and the columns that are given, and the names of the others."""
    angles = choose_angles(name, schema.columns, given, listed_by_user)
    is_kept = np.isin(schema.names, [*angles, *given])
    names, unused = (np.array(schema.names)[which].tolist() for which in (is_kept, ~is_kept))
    x, places = x[:, is_kept], tuple(map(names.index, angles))
    values = x[:, list(places)]
    empty = np.isnan(values)
    require(
        not empty.any(),
        f"In {source}, {empty.any(1).sum():,} of the rows have no {listed(np.array(angles)[empty.any(0)], ' or ')}, "
        f"and so no place on the {name}. Remove them.",
    )
    sizes = np.abs(values).max(0)
    require(
        not (unit == "radians" and CLEARLY_DEGREES < sizes.max() <= TURN["degrees"]),
        f"The angles in {source} reach {sizes.max():.3g}, so they look like degrees. Leave out dataset.angles=radians. "
        "If they really are radians, take them modulo 2 pi first.",
    )
    unit = unit or usual_unit(name, sizes, angles, source)
    half = TURN[unit] / 2
    lowest = np.where((values.min(0) >= 0) & (sizes > ROUNDING * half), 0, -half)  # from 0 only if the file shows that
    space = Space(name, places, unit, tuple(lowest.tolist()), float(sizes.max()), 1 if smoothing is None else smoothing)
    space.check(x, names, source)
    columns = tuple(column for column in schema.columns if column.name in names)
    return x, replace(schema, columns=columns, left_out=(*schema.left_out, *unused), space=space), unused


def choose_angles(name: Name, columns: Sequence[Column], given: Sequence[str], listed_by_user: bool) -> list[str]:
    """The names of the columns that hold the point."""
    others = [column for column in columns if column.name not in given]
    numbers = [column for column in others if column.kind in ("number", "whole")]
    if not listed_by_user:
        numbers = [column for column in numbers if column.name.casefold() not in ("label", "class")]
    if name == "sphere":
        angles = latitude_and_longitude([column.name for column in numbers], given)
    else:  # among measured angles, a column of whole numbers counts or names something
        measured = [column for column in numbers if column.kind == "number"]
        angles = [column.name for column in (numbers if listed_by_user else measured or numbers)]
        require(angles, "dataset.space=torus needs a column of angles that isn't given, and there is none.")
    extra = [column.name for column in others if column.name not in angles]
    require(
        not (listed_by_user and extra),
        f"dataset.space={name} draws only {listed(angles)}, and not {listed(extra)}. Leave those out of "
        "dataset.columns, or give them with condition=columns condition.columns=[A,B].",
    )
    return angles


def latitude_and_longitude(names: list[str], given: Sequence[str]) -> list[str]:
    """By their names, or else in that order."""

    def called(pattern: str, among: Sequence[str]) -> list[str]:
        return [name for name in among if re.search(pattern, re.sub("(?<=[a-z])(?=[A-Z])", "_", name).casefold())]

    spelled_out = [name for name in names if len(name) > 1]  # x and y count only where they are all there is
    latitudes, longitudes = (called(each, names if len(names) == 2 else spelled_out) for each in (LATITUDE, LONGITUDE))
    if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes:
        return [*latitudes, *longitudes]
    own = ([] if latitudes else called(LATITUDE, given)) + ([] if longitudes else called(LONGITUDE, given))
    require(not own, f"A point on the sphere is drawn whole, so {listed(own)} can't be in condition.columns.")
    require(
        len(names) == 2,
        f"dataset.space=sphere needs one latitude and one longitude, and the columns of numbers are: "
        f"{listed(names) or 'none'}. Choose two, as in dataset.columns=[LATITUDE,LONGITUDE].",
    )
    require(len(latitudes) < 2 and len(longitudes) < 2, f"{listed(names)} aren't a latitude and a longitude.")
    return names[::-1] if latitudes == names[1:] or longitudes == names[:1] else names


def usual_unit(name: Name, sizes: np.ndarray, angles: list[str], source: str) -> Unit:
    """From each angle's greatest size, where that leaves no doubt."""
    small, remedy = sizes <= ROUNDING * TURN["radians"], "Set dataset.angles=radians or dataset.angles=degrees."
    ranges = listed([f"{angle} up to {size:.3g}" for angle, size in zip(angles, sizes, strict=True)])
    if name == "sphere":
        in_doubt = small.all() and sizes[0] <= ROUNDING * math.pi / 2
        require(not in_doubt, f"The angles in {source} look like radians and not degrees: {ranges}. {remedy}")
        return "degrees"
    require(
        small.all() or (not small.any() and CLEARLY_DEGREES < sizes.max() <= TURN["degrees"]),
        f"The angles in {source} aren't clearly radians or degrees: {ranges}. {remedy} "
        "If some aren't angles, choose with dataset.columns=[A,B].",
    )
    return "radians" if small.all() else "degrees"
