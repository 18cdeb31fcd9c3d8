"""The settings of `fmrun train`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmrun.options import Options
from fmrun.settings.base import Data, File, Group, Settings, Share, setting
from fmrun.settings.shared import Optimization
from fmrun.vocabulary import Weighting


class TargetOption(Settings):
    name: Literal["velocity", "data", "noise", "score", "v"]  # only imported models bring the last


class TrainSettings(Optimization):
    """Train a flow.

    fmrun train interpolant=linear coupling=ot
    fmrun train dataset=folder dataset.path=~/photos condition=class architecture=dit devices=4
    fmrun train dataset=fashion_mnist minutes=3 then=[eval,reflow,eval]
    fmrun train -m interpolant=linear,trig,vp coupling=independent,ot seed=0,1,2 then=[eval]
    fmrun train init=RUN dataset=folder dataset.path=~/other
    fmrun train resume=RUN
    """

    takes = ("resume", "then")

    # These three come before the dataset, whose YAML file may override them.
    architecture: Annotated[Options, Group("architecture", "mlp")]
    time: Annotated[Options, Group("time", "auto")]
    objective: Annotated[Options, Group("objective", "flow_matching")]
    dataset: Annotated[Data, Group("dataset", "moons")]
    source: Annotated[Data, Group("source", "gaussian")]
    interpolant: Annotated[Options, Group("interpolant", "linear")]
    coupling: Annotated[Options, Group("coupling", "independent")]
    target: Annotated[TargetOption, Group("target", "velocity")]
    condition: Annotated[Options, Group("condition", "none")]
    codec: Annotated[Options, Group("codec", "dataset")]
    init: File | None = setting(None, "fine-tune this model, whose network, path and picture size the run takes")
    lora: Annotated[int, Field(gt=0, le=1024)] | None = setting(
        None, "with init, train only adapters (LoRA) of this rank; null trains all weights"
    )
    weighting: Weighting = setting("target", "where errors count alike: target, velocity, unit or min_snr")
    precondition: bool = setting(True, "scale the network's input and output to unit variance")
    blend: bool | None = setting(None, "let the network draw flat areas outright; null is true for the default U-Net")
    flip: bool = setting(False, "mirror half of the pictures")
    augment: Annotated[Share, Field(lt=1)] | None = setting(
        None, "the chance of each of five augmentations, which don't show in samples; null rises with the epochs"
    )
    shard: bool = setting(False, "divide the weights, their EMA and the optimiser among the devices, with FSDP")
    eval_every: PositiveInt | None = setting(None, "steps between scores in metrics.csv, under the settings eval.*")
