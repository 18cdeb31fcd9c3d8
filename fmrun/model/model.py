"""A model that is ready to be sampled."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from fmrun.conditions import Condition, Request, Values
from fmrun.data.dataset import Dataset
from fmrun.errors import UserError, require
from fmrun.flow.choice import DEFAULT_NFE, SolverRequest
from fmrun.flow.flow import Flow
from fmrun.flow.guidance import UNGUIDED, Autoguidance, ClassifierFree, Guide
from fmrun.flow.inpainting import Inpainting
from fmrun.flow.sampler import Sampler
from fmrun.hardware import native_bfloat16, usable_device
from fmrun.limits import require_memory
from fmrun.modalities import Modality
from fmrun.modalities.modality import Drawn
from fmrun.model.abilities import Abilities
from fmrun.model.checkpoint import LAST, Checkpoint, Weights, locate
from fmrun.model.conditioning import Conditioning
from fmrun.model.cost import Cost
from fmrun.model.data import reread
from fmrun.model.ema_length import with_ema_length
from fmrun.model.fitted import SOLVERS, FittedSolvers
from fmrun.model.interpolation import USUAL_STEPS, End, interpolating
from fmrun.model.pipeline import Pipeline
from fmrun.model.spec import Spec, require_alike
from fmrun.model.starts import StartingPoints, shuffled_source
from fmrun.nets.frozen import merged_weights
from fmrun.nets.recipe import Recipe
from fmrun.objectives import Objective
from fmrun.options import build
from fmrun.vocabulary import Precision

USUAL_COUNT = 64


@dataclass(eq=False)
class Model:
    spec: Spec
    network: nn.Module
    device: torch.device
    id: str = "untrained"
    path: Path | None = None  # the file it came from
    # In place of reading the data that `spec` names.
    given_data: Dataset | None = None
    given_source: Dataset | None = None
    early: Weights | None = field(default=None, repr=False)  # its run's first snapshot
    ema_length: float | None = None  # if it was chosen after training

    @classmethod
    def load(
        cls,
        ckpt: str | os.PathLike[str],
        device: torch.device | str | None = None,
        trust: bool = False,
        ema_length: float | None = None,
    ) -> Model:
        path = locate(ckpt)
        checkpoint = Checkpoint.load(path, trust)
        if ema_length is not None:
            checkpoint = with_ema_length(checkpoint, path, ema_length)
        with torch.random.fork_rng(devices=[]):
            network = checkpoint.spec.build_network()
        try:
            network.load_state_dict(checkpoint.weights)
        except RuntimeError, TypeError:
            raise UserError(f"{path} is damaged: its weights don't fit its architecture.") from None
        target = usable_device(device)
        return cls(
            checkpoint.spec,
            network.to(target).eval(),
            target,
            checkpoint.id,
            path,
            early=checkpoint.early,
            ema_length=ema_length,
        )

    def reloaded(self, run: Path, file: Path = LAST) -> Model:
        """This model with the weights that a run stored. Only tensors are taken, so the file needs no trust."""
        checkpoint = Checkpoint.load(run / file, trust=True)
        network = copy.deepcopy(self.network).to(self.device).eval()  # Lightning leaves a trained one on the host
        network.load_state_dict(checkpoint.weights)
        return replace(self, network=network, id=checkpoint.id, path=run / file, early=checkpoint.early)

    def with_spec(self, spec: Spec) -> Model:
        network = self.network
        if self.spec.frozen and not spec.frozen:
            network = spec.build_network()
            network.load_state_dict(merged_weights(self.network), strict=False, assign=True)
            network.to(self.device).eval()
        return replace(self, spec=spec, network=network, path=None, early=None)

    @property
    def run_folder(self) -> Path:
        """The shortest `ckpt=` that means this model."""
        assert self.path
        return self.path.parent.parent if self.path.match(str(LAST)) else self.path

    # Its parts.

    @cached_property
    def objective(self) -> Objective:
        with torch.random.fork_rng(devices=[]):  # it may draw initial weights
            return self.spec.build_objective()

    @cached_property
    def condition(self) -> Condition:
        return self.spec.build_condition()

    @property
    def conditioning(self) -> Conditioning:
        return Conditioning(self.spec, self.condition, self.device, lambda: self.data, lambda: self.source)

    @property
    def abilities(self) -> Abilities:
        return Abilities(self.spec, self.objective, self.condition)

    @cached_property
    def cost(self) -> Cost:
        return Cost(self.network, self.spec.shape, self.device)

    @property
    def recipe(self) -> Recipe:
        return self.cost.recipe

    @property
    def modality(self) -> Modality:
        return self.spec.built_modality

    @cached_property
    def source_modality(self) -> Modality:
        return build("codec", self.spec.source["modality"]) if self.spec.source else self.modality.noise()

    @cached_property
    def data(self) -> Dataset:
        """The data that the first teacher was trained on, unless other data was given."""
        return self.given_data or reread("dataset", self.spec.dataset, self.spec.fingerprint)

    @cached_property
    def source(self) -> Dataset:
        assert self.spec.source
        return self.given_source or reread("source", self.spec.source["dataset"], self.spec.source["fingerprint"])

    @property
    def knows_its_data(self) -> bool:
        """An export of a model of private data doesn't, nor does an import."""
        return bool(self.spec.dataset and (not self.spec.source or self.spec.source["dataset"]))

    def why_no_data(self) -> str | None:
        """None if `data` can be read."""
        if not (self.given_data or self.spec.dataset):
            return "The model doesn't say where its data is; dataset= and dataset.path= would."
        try:
            _ = self.data
        except UserError as error:
            return f"{' '.join(str(error).rstrip('.').split())}."
        return None

    # Sampling.

    def precision(self, asked: Precision) -> Precision:
        """`auto` is never bfloat16 for a raw noise predictor, whose errors get multiplied."""
        if asked != "auto":
            return asked
        suits = self.recipe.bfloat16 and not self.spec.predicts_raw_noise
        return "bfloat16" if suits and native_bfloat16(self.device) else "float32"

    def sample(
        self,
        n: int | None = None,
        nfe: int | None = None,
        *,
        seed: int = 0,
        solver: str = "auto",
        label: int | str | Sequence[int | str] | None = None,
        prompt: str | Sequence[str] = (),
        given: Any = None,
        mask: Any = None,
        at: float | Sequence[float] | None = None,
        guidance: float = 1.0,
        autoguidance: float | Literal["auto"] = 1.0,
        guide: Model | str | os.PathLike[str] | None = None,
        interpolate: Sequence[End] = (),
    ) -> Any:
        """Samples in the data's own units, the same as `fmrun sample` gives: an array, uint8 NHWC for pictures.

        A table with categories or dates, or with `given` (a file or a DataFrame), comes as a DataFrame. `n` is 64, or
        one for each of several cases. `interpolate` is two samples' numbers, or two examples.
        """
        require((n is None or n > 0) and (nfe is None or nfe > 0), f"n={n} and nfe={nfe} must be positive.")
        labels = None if label is None else np.ravel(label).tolist()
        given, mask = (os.fspath(each) if isinstance(each, os.PathLike) else each for each in (given, mask))
        times = None if at is None else np.ravel(at).tolist()
        request = Request(labels, [prompt] if isinstance(prompt, str) else prompt or None, given, mask, times)
        conditions = self.conditioning.asked_for(request)
        indices = range(n or (USUAL_STEPS if len(interpolate) else conditions.default_count(USUAL_COUNT)))
        needed = 8 * len(indices) * math.prod(self.spec.shape)
        require_memory(needed, f"n={len(indices):,}", "`fmrun sample` streams its samples to disk.")
        require(guide is None or autoguidance != 1, 'guide= has no effect without autoguidance="auto", or a weight.')
        weak = guide if guide is None or isinstance(guide, Model) else Model.load(guide, self.device)
        guided = self.autoguided(ClassifierFree(guidance), autoguidance, weak)
        sampler = self.sampler(SolverRequest({"name": solver}, nfe), guided, not len(interpolate) and mask is None)
        pipeline = self.pipeline(seed, conditions, guided)
        if len(interpolate):
            pipeline = interpolating(pipeline, sampler, interpolate, n, request, self.abilities)
            conditions = pipeline.conditions
        x = torch.cat(list(pipeline.run(sampler, indices, lambda batch: batch.samples)))
        return self.modality.for_python(Drawn(x.numpy(), conditions.names_of(indices), conditions.cases_of(indices)))

    def autoguided(
        self,
        inner: Guide,
        weight: float | Literal["auto"],
        weak: Model | None = None,
        interval: tuple[float, float] = (0.0, 1.0),
    ) -> Guide:
        """`inner`, and then autoguidance by `weak` or by this run's first snapshot. `auto` is the best known weight."""
        if weight == 1:
            return inner
        self.abilities.require_flow("Autoguidance")
        require(not self.condition.is_posterior, "Autoguidance would spoil this model's calibration. Leave it out.")
        if weak:
            require_alike(self.spec, weak.spec)
        network = (weak.flow() if weak else self.spec.flow(self.early_network)).net
        guide = Autoguidance(network, 1.0, interval, inner, weak.id if weak else "early")
        if weight == "auto":
            tuned = self.fitted_solvers(guide).load_weight() if self.path else None
            return self.autoguided(inner, tuned or self.modality.autoguidance, weak, interval)
        require(isinstance(weight, int | float) and weight >= 0, f"autoguidance={weight!r} must be a weight, or auto.")
        return replace(guide, weight=weight)

    @cached_property
    def early_network(self) -> nn.Module:
        if self.early is None:
            raise UserError(
                "Autoguidance needs an early snapshot of the model's training, and this one has none. "
                "Name a weaker model with guide=. For a student, give autoguidance= to `fmrun reflow` or `distill`."
            )
        network = copy.deepcopy(self.network).requires_grad_(False)
        network.load_state_dict(self.early)
        return network

    def flow(self, precision: Precision = "float32") -> Flow:
        return self.spec.flow(self.network, self.precision(precision) == "bfloat16")

    def pipeline(
        self,
        seed: int = 0,
        conditions: Values | None = None,
        guide: Guide = UNGUIDED,
        precision: Precision = "auto",
        starts: StartingPoints | None = None,
        batch_size: int | None = None,
    ) -> Pipeline:
        self.abilities.require_guidable(guide)
        if batch_size:
            self.cost.require_room_for(batch_size)
        flow, conditions = self.flow(precision), conditions or self.conditioning.of_request()
        return Pipeline(
            flow=flow,
            float32_flow=self.flow() if precision == "auto" else flow,
            guide=guide,
            starts=starts or self.starting_points(seed),
            conditions=conditions,
            modality=self.modality,
            seed=seed,
            batch_size=batch_size or self.cost.batch_size,
            device=self.device,
            inpainting=Inpainting(flow, self.spec.spread, self.modality.clamp),
            tells_source=self.spec.is_told_source,
        ).under(conditions)

    def sampler(self, request: SolverRequest, guide: Guide = UNGUIDED, use_fitted: bool = True) -> Sampler:
        """A solver that was fitted to this model, if there is one and nothing else is asked for."""
        may_be_fitted = use_fitted and self.path and request.is_automatic
        fitted = self.fitted_solvers(guide).load(request.nfe or DEFAULT_NFE) if may_be_fitted else None
        return fitted or self.objective.sampler(request, self.flow(), self.spec.spread)

    def fitted_solvers(self, guide: Guide = UNGUIDED) -> FittedSolvers:
        assert self.path
        return FittedSolvers(self.path.with_name(SOLVERS), self.id, guide)

    def starting_points(self, seed: int, held_out: bool = True) -> StartingPoints:
        """Whatever is fitted to these must not see a source dataset's held-out examples."""
        if not self.spec.source:
            return StartingPoints.normal(seed, tuple(self.spec.shape))
        rows = shuffled_source(self.source, seed, held_out)
        return StartingPoints.of_rows(self.source.x, rows, self.source_modality, self.device)
