"""How a setting is declared and checked."""

import os
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fmrun.errors import UserError, require
from fmrun.options import Options, as_stored


def absolute(path: object) -> str:
    """Stored settings must mean the same from any folder."""
    return unicode_only(os.path.abspath(os.path.expanduser(str(path))))  # noqa: PTH100, PTH111


def unicode_only(text: str) -> str:
    """Settings are stored as UTF-8, which can't hold the stray bytes of a name in another encoding."""
    readable = os.fsencode(text).decode(errors="backslashreplace")
    require(readable == text, f"'{readable}' has bytes that aren't UTF-8. Rename it.")
    return text


def with_absolute_path(options: Options) -> Options:
    return {**options, "path": absolute(options["path"])} if options.get("path") else options


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
File = Annotated[str, AfterValidator(absolute)]
Data = Annotated[Options, AfterValidator(with_absolute_path)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Nfe = Annotated[int, Field(gt=0, le=100_000)]
Count = Annotated[int, Field(gt=0, le=100_000_000)]
BatchSize = Annotated[int, Field(gt=0, le=1_000_000)]


class Group(NamedTuple):
    """Marks a setting whose options are the YAML files of a folder in conf/."""

    folder: str
    default: str | None


def setting(default: Any, help: str) -> Any:
    return Field(default, description=help, validate_default=True)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def groups(cls) -> dict[str, Group]:
        marks = ((key, mark) for key, field in cls.model_fields.items() for mark in field.metadata)
        return {key: mark for key, mark in marks if isinstance(mark, Group)}

    @classmethod
    def files(cls) -> set[str]:
        """The settings that name a file or a folder."""
        marked = AfterValidator(absolute)
        fields = cls.model_fields.items()
        return {key for key, field in fields if marked in field.metadata or File in get_args(field.annotation)}

    @classmethod
    def parse(cls, values: dict[str, Any], prefix: str = "") -> Self:
        chosen = {key: group for key, group in cls.groups().items() if isinstance(values.get(key), dict)}
        try:
            return cls(**values | {key: as_stored(group.folder, values[key]) for key, group in chosen.items()})
        except ValidationError as error:
            problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][: 2 if problem["loc"][0] in chosen else 1]))
        require(problem["type"] != "missing", f"{prefix}{key} is missing.")
        if isinstance(cause := problem.get("ctx", {}).get("error"), UserError):
            raise UserError(f"{prefix}{key}: {cause}")
        reason = (
            "there is no such setting"
            if problem["type"] == "extra_forbidden"
            else problem["msg"].removeprefix("Value error, ")
        )
        raise UserError(f"{prefix}{key}={problem['input']}: {reason[0].lower()}{reason[1:]}.")

    def plain(self) -> dict[str, Any]:
        """As config.yaml holds them."""
        return self.model_dump(mode="json", exclude_unset=True)

    def filled(self, values: dict[str, Any]) -> Self:
        """With these values in place of nulls."""
        return self.model_copy(update={key: value for key, value in values.items() if getattr(self, key) is None})


class CommandSettings(Settings):
    """A subclass's docstring is its command's summary, followed by examples."""

    takes: ClassVar[tuple[str, ...]] = ()  # which of the optional JobSettings it has
    chainable: ClassVar[bool] = False  # whether then=[...] can name it
    makes_model: ClassVar[bool] = False
    shareable: ClassVar[bool] = False  # its folder is for other people, and so records none of the user's paths
