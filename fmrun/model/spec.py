"""Everything about a model but its weights, as plain values."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from fmrun.conditions import Condition
from fmrun.errors import require
from fmrun.flow import blend
from fmrun.flow.flow import Flow, Network, no_network
from fmrun.flow.straighten import Straightened
from fmrun.flow.targets import Target
from fmrun.modalities import Modality
from fmrun.model.frozen import read_frozen
from fmrun.nets.channels import WithChannels
from fmrun.nets.frozen import Frozen
from fmrun.objectives import Objective
from fmrun.options import Options, build

LINEAR = {"name": "linear", "sigma_min": 0.0}
FLOW_MATCHING = {"name": "flow_matching"}
# Where a student starts to ask a raw noise predictor, whose error there is multiplied by about 1 / this.
NOISE_PREDICTOR_FLOOR = 0.1


@dataclass(frozen=True)
class Spec:
    shape: list[int]  # of one example in model space
    modality: Options
    architecture: Options
    interpolant: Options
    target: Target
    gaussian: bool  # whether x0 is standard normal and independent of x1
    variances: list[float] | None  # of x0 and x1, for preconditioning
    spread: float  # the data's deviation along its first principal axis, in model space
    objective: Options = field(default_factory=FLOW_MATCHING.copy)
    condition: Options = field(default_factory=lambda: {"name": "none"})
    dataset: Options | None = None
    fingerprint: str | None = None
    source: Options | None = None  # its dataset, fingerprint and modality; None is the standard normal
    blend: bool = False  # whether the network also gives a gate and a picture
    augmentation_width: int = 0  # of what the network is told of an example's augmentation
    two_times: bool = False  # whether the network is a flow map's
    defaults: int = 2  # the format whose training defaults a run began under, and goes on under
    parent: str | None = None  # the id of the model that it was fine-tuned from
    frozen: Options | None = None  # where the weights are that it neither trains nor holds in its checkpoints
    lora: int | None = None  # the rank of its adapters on those
    # Only a student has these.
    generation: int = 0  # how many teachers came before it
    base: Options | None = None  # its first teacher's path, in whose terms the network still works
    baked_guidance: float | None = None

    @property
    def predicts_raw_noise(self) -> bool:
        path = self.base or vars(self)
        return path["variances"] is None and path["target"] in ("noise", "score")

    @property
    def is_paired(self) -> bool:
        """Whether row i of the source belongs to row i of the data."""
        return bool(self.source and self.source.get("paired"))

    @property
    def is_told_source(self) -> bool:
        """A noisy path would forget its pairs, unless the network knows x0 (De Bortoli et al., arXiv 2311.06978)."""
        return bool(self.source and self.source.get("told"))

    @property
    def floor(self) -> float:
        """The earliest time, on the linear path, at which a student can rely on it."""
        return NOISE_PREDICTOR_FLOOR if self.predicts_raw_noise else 0.0

    def build_network(self, empty: bool = False, frozen: Mapping[str, Tensor] | None = None) -> nn.Module:
        """An `empty` one has weights with shapes but no memory. `frozen` weights that are at hand needn't be read."""
        inputs = {"classes": 0, "text_width": 0} | self.build_condition().inputs
        inputs |= {"augmentation_width": self.augmentation_width} if self.augmentation_width else {}
        inputs |= {"two_times": True} if self.two_times else {}
        channels = inputs.pop("channels", 0)
        heads = blend.OUTPUTS if self.blend else flow_on(self.base or vars(self), no_network).heads
        source = self.shape[0] if self.is_told_source else 0
        shape = (self.shape[0] + channels + source, *self.shape[1:])
        with torch.device("meta") if empty else nullcontext():
            network = build("architecture", self.architecture, None, shape=shape, outputs=heads, **inputs)
        network = WithChannels(network, source, "source", is_withheld=False) if source else network
        network = WithChannels(network, channels) if channels else network
        return Frozen(network, frozen or read_frozen(self.frozen), self.lora) if self.frozen else network

    @property
    def unfrozen(self) -> Spec:
        """Of the plain network, all of whose weights are trained."""
        return replace(self, frozen=None, lora=None)

    @property
    def stored_dataset(self) -> Options:
        """In the form that `source` has."""
        return {"dataset": self.dataset, "fingerprint": self.fingerprint, "modality": self.modality}

    @cached_property
    def built_modality(self) -> Modality:
        return build("codec", self.modality)

    def build_condition(self) -> Condition:
        return build("condition", self.condition, offered={"modality": self.built_modality})

    def build_objective(self) -> Objective:
        return build("objective", self.objective, offered={"shape": tuple(self.shape), "modality": self.built_modality})

    def flow(self, network: Network, bfloat16: bool = False) -> Flow:
        flow = flow_on(self.base or vars(self), network, bfloat16)
        if self.blend:
            flow.require_conversions("blend=true")
            flow = replace(flow, net=blend.Blended(flow, self.built_modality.clamp))
        flow = self.built_modality.specialise(replace(flow, jumps=self.two_times or "nfe" in self.objective))
        return flow_on(vars(self), Straightened(flow, self.base["floor"])) if self.base else flow

    def student(self, guidance: float = 1.0, objective: Options = FLOW_MATCHING) -> Spec:
        """The same weights as a velocity on the linear path, to be trained on stored pairs."""
        baked = guidance if self.baked_guidance is None else self.baked_guidance * guidance
        trained = self if self.lora else self.unfrozen  # a student trains its teacher's adapters, or else all
        student = replace(
            trained, gaussian=False, objective=objective, baked_guidance=baked, generation=self.generation + 1
        )
        if self.interpolant == LINEAR and self.target == "velocity":
            return student
        base = {key: getattr(self, key) for key in ("interpolant", "target", "gaussian", "variances")}
        base["floor"] = self.floor
        return replace(student, interpolant=LINEAR, target="velocity", variances=None, base=base)


def flow_on(path: Options, network: Network, bfloat16: bool = False) -> Flow:
    interpolant = build("interpolant", path["interpolant"])
    variances = path["variances"] and tuple(path["variances"])
    return Flow(network, interpolant, path["target"], path["gaussian"], variances, bfloat16=bfloat16)


def require_alike(spec: Spec, guide: Spec) -> None:
    """Autoguidance subtracts two networks' outputs, so these must mean the same."""

    def meaning(of: Spec) -> dict[str, object]:
        ignored = ("dropout", *of.build_condition().private)
        return {
            "shape": of.shape,
            "scaling of the data": (of.modality, of.source and of.source["modality"]),
            "interpolant": (of.interpolant, of.base, flow_on(vars(of), no_network).heads),
            "target": (of.target, of.variances),
            "condition": {key: value for key, value in of.condition.items() if key not in ignored},
        }

    ours, theirs = meaning(spec), meaning(guide)
    different = [name for name in ours if ours[name] != theirs[name]]
    require(
        not different,
        f"guide= differs from the model in its {', '.join(different)}. "
        "Train it as the model was, but for fewer steps or with a smaller network.",
    )
