"""Where a table's rows lie on the sphere or on a torus: which columns are angles, and in what unit."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from fmrun.data.messages import listed
from fmrun.errors import UserError, require

Name = Literal["sphere", "torus"]
Unit = Literal["degrees", "radians"]
TURN = {"degrees": 360.0, "radians": 2 * math.pi}
ROUNDING = 1.005  # a turn may be written as 6.3
CLEARLY_DEGREES = 90  # smaller angles might be radians that have wound round a few times
ENOUGH_TO_TELL = 20  # rows


@dataclass(frozen=True)
class Space:
    name: Name
    places: tuple[int, ...]  # of its angles among the table's columns; on the sphere, the latitude's is first
    unit: Unit
    lowest: tuple[float, ...]  # where each angle's turn starts, in its unit
    largest: float  # the greatest size among the training table's angles
    smoothing: float  # scales the noise that its examples are trained under

    def state(self) -> dict[str, Any]:
        return asdict(self) | {"places": list(self.places), "lowest": list(self.lowest)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), places=tuple(state["places"]), lowest=tuple(state["lowest"]))

    def describe(self, names: Sequence[str]) -> str:
        angles = [names[place] for place in self.places]
        if self.name == "sphere":
            angles = [f"{angles[0]} (latitude)", f"{angles[1]} (longitude)"]
        return f"{listed(angles)}, in {self.unit}"

    @property
    def turn(self) -> float:
        return TURN[self.unit]

    def radians(self, x: np.ndarray) -> np.ndarray:
        """The angles of a table's rows."""
        return x[..., list(self.places)] * (2 * math.pi / self.turn)

    def in_own_units(self, radians: np.ndarray) -> np.ndarray:
        return (radians * (self.turn / 2 / math.pi) - self.lowest) % self.turn + self.lowest

    def check(self, x: np.ndarray, names: Sequence[str], source: str) -> None:
        """That rows, whose cells may be empty, are in this space and in its unit."""
        sizes, names = np.nan_to_num(np.abs(x[:, list(self.places)])), [names[place] for place in self.places]
        limits = np.full(len(names), max(self.turn, self.largest))
        if self.name == "sphere":
            limits[:] = self.turn / 4, self.turn
        limits *= ROUNDING if self.unit == "radians" else 1
        for index in np.flatnonzero((sizes > limits).any(0)):
            wrong, remedy = x[sizes[:, index] > limits[index], self.places[index]], "Correct or remove those rows."
            if self.unit == "radians" and sizes.max() <= TURN["degrees"]:
                remedy = "If they are degrees, convert them."
            elif self.name == "sphere" and index == 0 and sizes[:, 1].max() <= limits[0]:
                remedy = f"Are {names[0]!r} and {names[1]!r} swapped? If so, name them lat and lon as they really are."
            kind = ("a latitude", "a longitude")[index] if self.name == "sphere" else "an angle"
            raise UserError(
                f"In {source}, {names[index]!r} is {kind} in {self.unit}, but {len(wrong):,} of its values "
                f"lie beyond ±{limits[index]:.3g}, such as {wrong[0]:g}. {remedy}"
            )
        require(
            not (self.largest > CLEARLY_DEGREES and self.unit == "degrees" and look_like_radians(sizes)),
            f"The angles in {source} look like radians, and the model takes degrees. Convert them.",
        )


def look_like_radians(sizes: np.ndarray) -> bool:
    return bool(len(np.unique(sizes, axis=0)) >= ENOUGH_TO_TELL and sizes.max() <= ROUNDING * TURN["radians"])
