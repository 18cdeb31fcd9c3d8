"""Samples on the way from one sample or picture to another, along a great circle through their noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions import Request, Values
from fmrun.errors import require
from fmrun.flow.flow import Cond, Network, scaled
from fmrun.flow.guidance import Guide
from fmrun.flow.sampler import Sampler
from fmrun.model.abilities import Abilities
from fmrun.model.pipeline import Pipeline
from fmrun.model.starts import StartingPoints

USUAL_STEPS = 9
End = int | np.ndarray  # a sample's number, or an example in its own units


def interpolating(
    pipeline: Pipeline, sampler: Sampler, ends: Sequence[End], n: int | None, request: Request, abilities: Abilities
) -> Pipeline:
    """The pipeline whose n samples run between the ends. Conditions that were asked for go to the ends in turn."""
    ends = checked_ends(ends, n, request, pipeline, abilities)
    n, asked = n or USUAL_STEPS, not request.is_empty
    pipeline.modality.require_starts("interpolate=")
    first, last = (noise_of(pipeline, sampler, end, place) for place, end in enumerate(ends))
    numbers = np.array([end if isinstance(end, int) and not asked else place for place, end in enumerate(ends)])
    shares = torch.linspace(0, 1, n)
    starts = StartingPoints(lambda part: slerp(first, last, shares[part.start : part.stop]), n)
    if len(set(pipeline.conditions.keys(numbers))) == 1:
        return replace(pipeline, starts=starts, conditions=pipeline.conditions.in_order(numbers))
    guide = BetweenConditions(
        pipeline.guide, *(pipeline.conditions(number, pipeline.device) for number in numbers[:, None])
    )
    return replace(pipeline, starts=starts, conditions=Values.of(share=shares), guide=guide)


def checked_ends(
    ends: Sequence[End], n: int | None, request: Request, pipeline: Pipeline, abilities: Abilities
) -> list[End]:
    spec, condition = abilities.spec, abilities.condition
    require(len(ends) == 2 and n != 1, "interpolate= needs two ends, and n of 2 or more.")
    require(
        not (spec.source or condition.is_posterior or pipeline.conditions.starts) and request.given is None,
        "interpolate= needs a model that starts from noise, and isn't given cases.",
    )
    ends = [int(end) if isinstance(end, np.integer) else end for end in ends]
    for example in (end for end in ends if not isinstance(end, int)):
        abilities.require_flow("Interpolating between pictures")
        shape = pipeline.modality.own_shape(spec.shape, pipeline.device)
        require(np.shape(example) == shape, f"interpolate= needs numbers, or arrays of shape {list(shape)}.")
        require(
            not (condition.inputs and request.is_empty),
            "A conditional model must be told what the two pictures show, as in label=[cat,dog].",
        )
    return ends


def noise_of(pipeline: Pipeline, sampler: Sampler, end: End, place: int) -> Tensor:
    if isinstance(end, int):
        return pipeline.starts(range(end, end + 1))
    own = range(place, place + 1)
    x1 = pipeline.modality.encode(torch.tensor(end[None], device=pipeline.device))
    return replace(pipeline, starts=StartingPoints(lambda part: x1)).solve(sampler.reversed(), own).end.cpu()


def slerp(first: Tensor, last: Tensor, shares: Tensor) -> Tensor:
    """A straight line would pass through shorter noise than any that the model has seen, and give blur."""
    angle = torch.cosine_similarity(first.flatten(), last.flatten(), 0).clamp(-0.9999, 0.9999).acos()
    of_first, of_last = ((share * angle).sin() / angle.sin() for share in (1 - shares, shares))
    return scaled(of_first, first) + scaled(of_last, last)


@dataclass(frozen=True)
class BetweenConditions(Guide):
    """Goes `cond["share"]` of the way from the field under one condition to that under another."""

    inner: Guide
    first: Cond
    last: Cond

    def wrap(self, net: Network) -> Network:
        guided = self.inner.wrap(net)

        def blended(x: Tensor, t: Tensor, cond: Cond) -> Tensor:
            first, last = (
                guided(x, t, {name: value.expand(len(x), *value.shape[1:]) for name, value in end.items()})
                for end in (self.first, self.last)
            )
            return scaled(1 - cond["share"], first) + scaled(cond["share"], last)

        return blended

    def with_own_networks(self, change: Callable[[Network], Network]) -> Guide:
        return replace(self, inner=self.inner.with_own_networks(change))
