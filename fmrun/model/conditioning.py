"""From what a user asks for to the conditions of numbered samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Condition, Request, Values
from fmrun.conditions.combined import together
from fmrun.conditions.holes import Holes
from fmrun.data.dataset import Dataset
from fmrun.data.pairing import require_partners
from fmrun.errors import require
from fmrun.flow.flow import Cond, no_network
from fmrun.modalities.modality import Cases
from fmrun.model.spec import Spec
from fmrun.options import build

NO_REQUEST = Request()


@dataclass(frozen=True)
class Conditioning:
    """The data and the source are read only if they are needed."""

    spec: Spec
    condition: Condition
    device: torch.device
    data: Callable[[], Dataset]
    source: Callable[[], Dataset]

    @property
    def has_truth(self) -> bool:
        """Whether a sample is an attempt at one real example."""
        return self.spec.is_paired or self.condition.has_truth

    def asked_for(self, request: Request, has_starts: bool = False) -> Values:
        """The conditions of samples that the user will get, and may have given the starting points of."""
        require(
            request.given is not None or not self.condition.needs_request,
            "This model draws for cases that it is given. Give them with given=FILE.",
        )
        if self.spec.is_paired and request.is_empty:
            return Values() if has_starts else self.of_rows(self.held_out_first())
        values = self.of_request(request)
        require(
            not (has_starts and values.starts), "This model starts from rows that it is given with given=, not start=."
        )
        return values

    def of_request(self, request: Request = NO_REQUEST) -> Values:
        require(request.mask is None or request.given is not None, "mask= needs the cases that it hides: given=FILE.")
        if request.given is not None and "given" not in self.condition.accepts:
            return self.inpainting(request)
        for key, value in vars(request).items():
            require(
                value is None or key in self.condition.accepts,
                f"{key}= doesn't apply to this model, which was trained with condition={self.spec.condition['name']}.",
            )
        if self.spec.is_paired and request.is_empty:
            return self.typical()
        values = self.condition.requested(request, self.device) or self.typical(request)
        if request.given is not None and (width := self.condition.inputs.get("vector_width")):
            found = values(np.arange(1), self.device)["vector"].shape[1:]
            require(found == (width,), f"given= holds cases of shape {list(found)}, and the model takes [{width}].")
        return values

    def typical(self, request: Request = NO_REQUEST) -> Values:
        """Distributed as in the training data."""
        if self.spec.is_paired:
            return self.with_sources(self.condition.of_examples(self.data(), self.device), self.data().shuffled())
        return self.condition.typical() or self.condition.from_data(request, self.data(), self.device)

    def of_rows(self, rows: np.ndarray) -> Values:
        """Sample i is drawn as row rows[i] of the data would be."""
        return self.with_sources(self.condition.for_scoring(self.data(), self.device), rows)

    def with_sources(self, values: Values, rows: np.ndarray) -> Values:
        """The values of these rows of the data, with their partners to start from if the source has those."""
        if self.spec.is_paired:
            assert self.spec.source
            source, modality = self.source(), build("codec", self.spec.source["modality"])
            require_partners(self.data(), source, "The source")
            values = replace(values, starts=lambda i: modality.encode(torch.from_numpy(source.x[i]).to(self.device)))
        return values.in_order(rows)

    def held_out_first(self) -> np.ndarray:
        return np.concatenate([self.data().shuffled(held_out=True), self.data().shuffled()])

    def inpainting(self, request: Request) -> Values:
        """For a model that wasn't trained on given cases. It is told their labels or captions, if there are any."""
        cases = self.spec.built_modality.cases(request.given)
        known = self.own_cases(cases, request) if cases else self.holes(request)
        rest = replace(request, given=None, mask=None).filled(known.comes_with, self.condition.accepts)
        if not rest.is_empty:
            return together([known, self.of_request(rest)])
        require(
            self.condition.dropout or not self.condition.inputs,
            "This model was never trained without its condition, so say what the cases are, as in label=cat.",
        )
        return known

    def own_cases(self, cases: Cases, request: Request) -> Values:
        require(request.mask is None, "mask= doesn't apply to this model, whose cases mark their own gaps.")
        held = Request(label=cases.labels)
        return Values(lambda i: i % cases.size, cases.lookup, count=cases.size, comes_with=held)

    def holes(self, request: Request) -> Values:
        spec, modality = self.spec, self.spec.built_modality
        require(not spec.source, "given= doesn't apply to this model. Give the points to start from with start=FILE.")
        require(not modality.codec.columns, "given= doesn't apply to this model. Train it with condition=columns.")
        require(
            spec.gaussian and not spec.two_times and spec.flow(no_network).converts,
            "Inpainting without training needs the true score, which a model lacks after OT, reflow, distillation or "
            "MeanFlow. Use the plain flow, or train with condition=mask.",
        )
        holes = Holes.read(request, modality.own_shape(spec.shape, self.device), modality, not modality.has_images)

        def cond(known: Tensor, hidden: Tensor) -> Cond:
            return {"known": known, "is_known": (hidden == 0).to(known).expand_as(known)}

        return holes.values(modality, self.device, cond)
