"""The settings that say where and how a command runs, and on what."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmrun.settings.base import Data, File, Group, OneOrMore, Settings, setting


class Logger(Settings):
    name: Literal["csv", "wandb"]
    project: str | None = None
    entity: str | None = None
    mode: Literal["online", "offline"] | None = None


class JobSettings(Settings):
    ckpt: File | None = setting(None, "a run folder, a checkpoint file or an export")
    ema_length: Annotated[float, Field(gt=0, le=0.5)] | None = setting(
        None, "average ckpt's weights over this share of its run; null is as trained"
    )
    resume: File | None = setting(None, "a run to continue; a training can also be extended with steps= or minutes=")
    then: Annotated[list[str], OneOrMore] = setting([], "commands to run next, such as [eval,reflow]; eval.n sets one")
    # In place of the data that a model was trained on, or of its source.
    dataset: Annotated[Data | None, Group("source", None)] = None
    source: Annotated[Data | None, Group("source", None)] = None

    logger: Annotated[Logger, Group("logger", "csv")]
    out: File | None = setting(None, "where to write; null is a new folder under outputs/")
    devices: Annotated[int, Field(gt=0, le=256)] = setting(1, "processes per machine: GPUs, or CPU processes")
    nodes: PositiveInt = setting(1, "machines, under torchrun or srun")
    accelerator: Literal["auto", "cpu", "cuda"] = setting("auto", "cpu or cuda; auto takes GPUs if there are any")
    trust: bool = setting(False, "let a stored run import the classes that it names")


EVERY_COMMAND_TAKES = ("logger", "out", "devices", "nodes", "accelerator", "trust")
