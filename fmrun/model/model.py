"""A model that is ready to be sampled."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fmrun.data.codecs import Codec, restore_codec
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.flow.flow import Flow
from fmrun.hardware import default_device, native_bfloat16
from fmrun.model.checkpoint import LAST, Checkpoint, locate
from fmrun.model.choice import AUTO, DEFAULT_NFE, Choice, FittedStore, Method, fixed
from fmrun.model.conditions import Conditions, Label, of_rows, requested
from fmrun.model.draws import Draws, Starts, dataset_starts, normal_starts
from fmrun.model.registry import Options, build
from fmrun.model.spec import Spec
from fmrun.vocabulary import Precision
from fmrun.world import batches

# Input values per sampling batch: on a CPU, few enough that the activations stay in its cache.
VALUES_PER_BATCH = {"cpu": 2**16, "cuda": 2**20}


@dataclass(eq=False)
class Model:
    spec: Spec
    network: nn.Module
    device: torch.device
    id: str = "untrained"
    path: Path | None = None  # the file it came from
    given_data: Dataset | None = None  # in place of reading the data that `spec` names

    @classmethod
    def load(
        cls, ckpt: str | os.PathLike[str], device: torch.device | str | None = None, trust: bool = False
    ) -> "Model":
        path = locate(ckpt)
        checkpoint = Checkpoint.load(path, trust)
        with torch.random.fork_rng(devices=[]):
            network = checkpoint.spec.network()
        try:
            network.load_state_dict(checkpoint.weights)
        except (RuntimeError, TypeError):
            raise UserError(f"{path} is damaged: its weights don't fit its architecture.") from None
        target = torch.device(device or default_device())
        return cls(checkpoint.spec, network.to(target).eval().requires_grad_(False), target, checkpoint.id, path)

    @cached_property
    def codec(self) -> Codec:
        return restore_codec(self.spec.codec)

    @cached_property
    def data(self) -> Dataset:
        """The data that the first teacher was trained on, unless other data was given."""
        return self.given_data or reread(self.spec.dataset, self.spec.fingerprint, "dataset")

    @cached_property
    def source(self) -> Dataset:
        assert self.spec.source
        return reread(self.spec.source["dataset"], self.spec.source["fingerprint"], "start")

    @property
    def run_folder(self) -> Path:
        """The shortest `ckpt=` that means this model."""
        assert self.path
        return self.path.parent.parent if self.path.match(str(LAST)) else self.path

    @cached_property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    @property
    def batch_size(self) -> int:
        """For sampling. Activations grow with the input's size, and with the network's width."""
        width = max(1, math.sqrt(self.parameters / 1e6))
        return min(4096, max(1, int(VALUES_PER_BATCH[self.device.type] / math.prod(self.spec.shape) / width)))

    def uses_bfloat16(self, precision: Precision) -> bool:
        """Not for points, where it gains little, nor for raw noise predictors, whose errors get multiplied."""
        if precision != "auto":
            return precision == "bfloat16"
        return (
            native_bfloat16(self.device)
            and self.spec.architecture["name"] != "mlp"
            and not self.spec.predicts_raw_noise
        )

    def flow(self, precision: Precision = "float32") -> Flow:
        return self.spec.flow(self.network, self.uses_bfloat16(precision))

    def fitted(self, guidance: float, interval: tuple[float, float]) -> FittedStore:
        assert self.path
        return FittedStore(self.path.with_name("solvers"), self.id, guidance, interval)

    def choose(
        self,
        method: Method,
        nfe: int | None,
        guidance: float = 1.0,
        interval: tuple[float, float] = (0.0, 1.0),
        inverse: bool = False,
    ) -> Choice:
        require(not (inverse and self.spec.distilled), "A distilled model is no longer a flow, so it can't invert.")
        automatic = self.path and not inverse and method == AUTO
        tuned = self.fitted(guidance, interval).load(nfe or DEFAULT_NFE) if automatic else None
        return tuned or fixed(method, nfe, self.spec, self.flow())

    def draws(
        self,
        seed: int = 0,
        conditions: Conditions | None = None,
        guidance: float = 1.0,
        interval: tuple[float, float] = (0.0, 1.0),
        precision: Precision = "auto",
        starts: Starts | None = None,
    ) -> Draws:
        """The numbered samples of this model under one seed."""
        self.check_guidance(guidance)
        conditions = conditions or requested(self.spec.condition, self.device)
        fast = self.flow(precision)
        exact = self.flow() if precision == "auto" else fast
        return Draws(fast, exact, starts or self.starts(seed), conditions, seed, self.device, guidance, interval)

    def starts(self, seed: int, held_out: bool = True) -> Starts:
        """Whatever is fitted to these must not see a source dataset's held-out examples."""
        if self.spec.source:
            return dataset_starts(self.source, restore_codec(self.spec.source["codec"]), seed, held_out)
        return normal_starts(seed, tuple(self.spec.shape))

    def typical_conditions(self) -> Conditions:
        """Conditions distributed as in the data. Only captions need the data itself."""
        if self.spec.condition["name"] == "text":
            return of_rows(self.spec.condition, self.data, self.device).in_order(self.data.shuffled())
        return requested(self.spec.condition, self.device)

    def check_guidance(self, guidance: float) -> None:
        if guidance == 1:
            return
        condition = self.spec.condition
        require(condition["name"] != "none", f"guidance={guidance:g} needs a model trained with a condition.")
        require(
            "guidance" not in condition,
            f"guidance={guidance:g} doesn't apply to a reflowed model. Bake it in: fmrun reflow guidance=...",
        )
        require(condition["dropout"], f"guidance={guidance:g} needs a model with condition.dropout above 0.")

    def reloaded(self, run: Path) -> "Model":
        """This model with the weights that a run stored. Only tensors are taken, so the file needs no trust."""
        checkpoint = Checkpoint.load(run / LAST, trust=True)
        network = copy.deepcopy(self.network).eval().requires_grad_(False)
        network.load_state_dict(checkpoint.weights)
        return replace(self, network=network, id=checkpoint.id, path=run / LAST)

    def with_spec(self, spec: Spec) -> "Model":
        return replace(self, spec=spec, path=None)

    @torch.no_grad()
    def sample(
        self,
        n: int = 64,
        nfe: int | None = None,
        *,
        seed: int = 0,
        solver: str = "auto",
        label: Label | Sequence[Label] | None = None,
        prompt: str | Sequence[str] = (),
        guidance: float = 1.0,
    ) -> np.ndarray:
        """n samples in the data's own units, the same as `fmrun sample` gives: uint8 NHWC for pictures."""
        require(n > 0 and (nfe is None or nfe > 0), f"n={n} and nfe={nfe} must be positive.")
        sampler = self.choose(Method({"name": solver}), nfe, guidance).sampler
        prompts = [prompt] if isinstance(prompt, str) else prompt
        draws = self.draws(seed, requested(self.spec.condition, self.device, label, prompts), guidance)
        parts = [self.decode(draws.solve(sampler, part).x) for part in batches(n, self.batch_size)]
        return torch.cat(parts).numpy()

    def decode(self, x: Tensor, codec: Codec | None = None) -> Tensor:
        """Model space to the data's own units, on the CPU."""
        require(x.isfinite().all(), "Sampling gave NaN or infinity. Try more evaluations or less guidance.")
        return (codec or self.codec).decode(x).cpu()


def read_as_trained(options: Options, fingerprint: str | None) -> Dataset:
    """The data under today's rules, or under those of 0.1.0 if only they give this fingerprint."""
    data: Dataset = build("dataset", options)
    if fingerprint not in (None, data.fingerprint) and options["name"] in ("table", "array", "folder"):
        released: Dataset = build("dataset", options | {"rules": 1})
        return released if released.fingerprint == fingerprint else data
    return data


def reread(options: Options | None, fingerprint: str | None, key: str) -> Dataset:
    remedy = "dataset=... and its dataset.path" if key == "dataset" else "start=FILE"
    if options is None:
        raise UserError(f"This model doesn't say where its data is. Give {remedy}.")
    try:
        data = read_as_trained(options, fingerprint)
    except UserError as error:
        raise UserError(f"{error}\nThis model was trained on that data. If it moved, give {remedy}.") from None
    require(
        fingerprint in (None, data.fingerprint),
        f"The data at {options.get('path')} changed since training. To use it anyway, give {remedy}.",
    )
    return data
