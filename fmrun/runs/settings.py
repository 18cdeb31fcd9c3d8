"""The types and limits of each command's settings. Defaults and meanings are in conf/.

A setting that a stored run may lack needs a default here too: the one that it ran under.
Nothing here imports torch, so that a mistake is reported at once.
"""

import os
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from fmrun.errors import UserError
from fmrun.training.settings import Group, Optimization, Seed, Settings, Share
from fmrun.vocabulary import GridName, Precision, Weighting

Kind = TypeVar("Kind", bound=Settings)


def absolute(path: object) -> str:
    """Stored settings must mean the same from any folder."""
    return os.path.abspath(os.path.expanduser(str(path)))  # noqa: PTH100, PTH111


def with_absolute_path(group: Group) -> Group:
    return {**group, "path": absolute(group["path"])} if group.get("path") else group


def ordered(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] > interval[1]:
        raise ValueError("the interval must start before it ends")
    return interval


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
File = Annotated[str, AfterValidator(absolute)]
Data = Annotated[Group, AfterValidator(with_absolute_path)]
Nfe = Annotated[int, Field(gt=0, le=100_000)]
Count = Annotated[int, Field(gt=0, le=100_000_000)]
Guidance = Annotated[float, Field(ge=0)]
Chained = Literal["sample", "eval", "tune", "reflow", "export"]


class Logger(Settings):
    name: Literal["csv", "wandb"]
    project: str | None = None
    entity: str | None = None
    mode: Literal["online", "offline"] | None = None


class JobSettings(Settings):
    """What all commands share."""

    out: File
    devices: Annotated[int, Field(gt=0, le=256)]
    nodes: PositiveInt
    accelerator: Literal["auto", "cpu", "cuda"]
    logger: Logger
    trust: bool
    then: Annotated[list[Chained], OneOrMore] = Field(default_factory=list)
    ckpt: File | None = None
    resume: File | None = None
    dataset: Data | None = None


class Condition(Settings):
    name: Literal["none", "class", "text"]
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    encoder: str | None = None
    max_tokens: PositiveInt | None = None
    truncate: bool | None = None


class Codec(Settings):
    name: Literal["dataset", "vae"]
    model: str | None = None


class Target(Settings):
    name: Literal["velocity", "data", "noise", "score"]


class TrainSettings(Optimization):
    dataset: Data
    source: Data
    interpolant: Group
    coupling: Group
    target: Target
    weighting: Weighting
    precondition: bool
    architecture: Group
    condition: Condition
    codec: Codec
    flip: bool
    eval_every: PositiveInt | None


class Guided(Settings):
    guidance_interval: Annotated[tuple[Share, Share], AfterValidator(ordered)]


class Solving(Guided):
    seed: Seed
    solver: Group
    grid: GridName | None
    shift: PositiveFloat | None
    straighten: bool | None
    batch_size: PositiveInt | None
    precision: Precision


class SampleSettings(Solving):
    n: Count | None
    nfe: Nfe | None
    label: Annotated[list[int | str], OneOrMore] | None
    prompt: str | None
    prompts: File | None
    guidance: Guidance
    start: File | None
    invert: bool
    trajectory: bool


class EvalSettings(Solving):
    n: Count | None
    nfe: Annotated[list[Nfe], OneOrMore, Field(min_length=1)] | None
    solvers: list[Group]
    guidance: Annotated[list[Guidance], OneOrMore, Field(min_length=1)]
    features: str
    weights: File | None
    resolution: PositiveInt | None
    reference_nfe: Nfe | None = None
    geometry: bool
    likelihood: bool | Literal["exact", "hutchinson"]
    samples: File | None


class TuneSettings(Guided):
    seed: Seed
    nfe: Annotated[list[Annotated[int, Field(gt=0, le=32)]], OneOrMore, Field(min_length=1)]
    guidance: Guidance
    n: PositiveInt | None
    steps: PositiveInt
    batch_size: PositiveInt | None
    precision: Precision


class ReflowSettings(Optimization, Guided):
    rounds: Annotated[int, Field(gt=0, le=100)]
    pairs: Count | None
    pair_share: Annotated[float, Field(gt=0, lt=1)]
    nfe: Nfe | None
    inverted: Share
    guidance: Guidance
    distill: Nfe | None


class ImportSettings(Settings):
    model: str


class ExportSettings(Settings):
    pass


class ReportSettings(Settings):
    runs: File


COMMANDS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "sample": SampleSettings,
    "eval": EvalSettings,
    "reflow": ReflowSettings,
    "tune": TuneSettings,
    "report": ReportSettings,
    "import": ImportSettings,
    "export": ExportSettings,
}


def parse(kind: type[Kind], values: dict[str, Any], prefix: str = "") -> Kind:
    try:
        return kind(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = prefix + str(problem["loc"][0])
        if isinstance(values.get(str(problem["loc"][0])), dict) and len(problem["loc"]) > 1:
            key += f".{problem['loc'][1]}"
        if problem["type"] == "missing":
            raise UserError(f"{key} is missing.") from None
        reason = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise UserError(f"{key}={problem['input']}: {reason[0].lower()}{reason[1:]}.") from None
