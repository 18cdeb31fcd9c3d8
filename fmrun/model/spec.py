"""Everything about a model but its weights, as plain values."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from fmrun.flow.flow import Flow, Network
from fmrun.flow.straighten import Straightened
from fmrun.flow.targets import Target
from fmrun.model.registry import Options, build

LINEAR = {"name": "linear", "sigma_min": 0.0}
# Where a student starts to ask a raw noise predictor, whose error there is multiplied by about 1 / this.
NOISE_PREDICTOR_FLOOR = 0.1


@dataclass(frozen=True)
class Spec:
    shape: list[int]  # of one example in model space
    architecture: Options
    interpolant: Options
    target: Target
    gaussian: bool
    variances: list[float] | None
    codec: Options
    spread: float  # the data's deviation along its first principal axis, in model space
    condition: Options = field(default_factory=lambda: {"name": "none"})
    dataset: Options | None = None
    fingerprint: str | None = None
    source: Options | None = None  # dataset, fingerprint and codec; None is the standard normal
    base: Options | None = None  # a student's network speaks for a flow on its first teacher's path
    distilled: int | None = None  # the only NFE that the model supports

    @property
    def predicts_raw_noise(self) -> bool:
        path = self.base or vars(self)
        return path["variances"] is None and path["target"] in ("noise", "score")

    def network(self) -> Any:
        inner = self._flow(lambda x, t, cond: x, self.base or vars(self))
        network = build(
            "architecture",
            self.architecture,
            shape=tuple(self.shape),
            outputs=inner.heads,
            classes=len(self.condition.get("classes", ())),
            text_width=self.condition.get("width", 0),
        )
        return network.to(memory_format=torch.channels_last)

    def flow(self, network: Network, bfloat16: bool = False) -> Flow:
        if self.base is None:
            return self._flow(network, vars(self), bfloat16)
        return self._flow(Straightened(self._flow(network, self.base, bfloat16), self.base["floor"]), vars(self))

    def student(self, guidance: float = 1.0, distilled: int | None = None) -> "Spec":
        """The same weights as a velocity on the linear path, to be trained on stored pairs."""
        condition = self.condition
        if condition["name"] != "none":
            # Pairs hold no unconditional flow, so the null condition goes stale.
            condition = {**condition, "dropout": 0.0, "guidance": condition.get("guidance", 1.0) * guidance}
        student = replace(self, gaussian=False, condition=condition, distilled=distilled)
        if self.interpolant == LINEAR and self.target == "velocity":
            return student
        base = {key: getattr(self, key) for key in ("interpolant", "target", "gaussian", "variances")}
        base["floor"] = NOISE_PREDICTOR_FLOOR if self.predicts_raw_noise else 0.0
        return replace(student, interpolant=LINEAR, target="velocity", variances=None, base=base)

    @staticmethod
    def _flow(network: Network, path: Options, bfloat16: bool = False) -> Flow:
        interpolant = build("interpolant", path["interpolant"])
        variances = path["variances"] and tuple(path["variances"])
        return Flow(network, interpolant, path["target"], path["gaussian"], variances, bfloat16=bfloat16)
