"""A network's settings. Their defaults and help are in conf/architecture, and a named size fills in the nulls."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fmrun.errors import UserError, require
from fmrun.options import defaults

Sizes = dict[str, dict[str, Any]]
Width = Annotated[int, Field(gt=0, le=65_536)]
Depth = Annotated[int, Field(gt=0, le=1024)]


class NetworkConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    # These follow from the data and the condition, and so aren't stored with the others.
    outputs: int = Field(1, exclude=True)
    classes: int = Field(0, exclude=True)
    text_width: int = Field(0, exclude=True)
    vector_width: int = Field(0, exclude=True)
    augmentation_width: int = Field(0, exclude=True)
    two_times: bool = Field(False, exclude=True)

    size: str = Field(exclude=True)  # once every option is resolved, the size says nothing more
    dropout: Annotated[float, Field(ge=0, lt=1)]

    @classmethod
    def of(cls, name: str, sizes: Sizes, given: Mapping[str, Any]) -> Self:
        values = defaults("architecture", name) | dict(given)
        size = values["size"] = "tiny" if values["size"] is None else values["size"]
        check("size", size, isinstance(size, str) and size in sizes, f"one of {', '.join(sizes)}")
        try:
            return cls.model_validate(values | {key: sizes[size].get(key) for key in values if values[key] is None})
        except ValidationError as error:
            problem = error.errors()[0]
        key = str(problem["loc"][0])
        require(problem["type"] != "extra_forbidden", f"architecture={name} has no setting {key!r}.")
        raise UserError(f"architecture.{key}={values[key]!r}: {problem['msg']}.")

    @property
    def conditions(self) -> dict[str, Any]:
        names = "classes", "text_width", "vector_width", "augmentation_width", "two_times"
        return {name: getattr(self, name) for name in names}

    def fill(self, name: str, value: object) -> Any:
        """The option `name`, which becomes `value` if it is still open."""
        if getattr(self, name) is None:
            setattr(self, name, value)
        return getattr(self, name)


def check(name: str, value: object, valid: object, expected: str) -> None:
    require(valid, f"architecture.{name}={value!r} is not valid: it must be {expected}.")


def check_image(name: str, shape: Sequence[int]) -> None:
    require(
        len(shape) == 3,
        f"architecture={name} needs images of shape (channels, height, width), "
        f"but these examples have shape {tuple(shape)}. Use architecture=mlp.",
    )


def check_grid(name: str, shape: Sequence[int]) -> None:
    require(
        2 <= len(shape) <= 4,
        f"architecture={name} needs images, signals or clips: channels and then one to three axes. "
        f"These examples have shape {tuple(shape)}. Use architecture=mlp.",
    )


def round_up(value: float, multiple: int) -> int:
    return int(-(-value // multiple)) * multiple
