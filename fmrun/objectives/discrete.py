"""Discrete flow matching, for sequences. The network sees tokens as one-hot vectors, and gives logits."""

from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import torch
from torch import Tensor

from fmrun.data.alphabet import Alphabet
from fmrun.errors import require
from fmrun.flow.choice import SolverRequest, with_shift
from fmrun.flow.discrete import DiscretePath, Masked, Predictor, Uniform
from fmrun.flow.flow import Cond, Flow
from fmrun.flow.sampler import FlowField, Sampler
from fmrun.flow.solvers import Field, States
from fmrun.objectives.flow_matching import FlowMatching
from fmrun.objectives.objective import Batch, Flows, Noise

PATHS: dict[str, DiscretePath] = {"masked": Masked(), "uniform": Uniform()}


class Discrete(FlowMatching):
    why_no_flow = "a model of sequences has no velocity to follow: it jumps between characters at random."
    density_remark = "Each is an estimate of a lower bound."
    made_for = "dataset=sequences"

    def __init__(self, source: Literal["masked", "uniform"], modality: Any) -> None:
        super().__init__()
        self.source, self.path = source, PATHS[source]
        self.alphabet: Alphabet = modality.codec

    def losses(self, batch: Batch, flows: Flows) -> dict[str, Tensor]:
        x1, t, alphabet = batch.x1.argmax(1), batch.t.float(), self.alphabet
        x_t = self.path.noised(x1, t, as_uniform(batch.x0), alphabet.tokens)
        predict = on_tokens(lambda x, t: flows.trained.predict(x, t, batch.cond), alphabet)
        log_posterior = self.path.log_posterior(predict, x_t, t, alphabet.allowed(x1.device))
        return {"cross_entropy": self.path.loss(log_posterior, x_t, x1).mean()}

    def sampler(self, request: SolverRequest, flow: Flow, spread: float) -> Sampler:
        require(
            request.solver == {"name": "auto"} and request.grid in (None, "uniform") and not request.straighten,
            "Sequences are sampled by jumps between characters, which take only nfe= and shift=. "
            "Leave out solver=, grid= and straighten=.",
        )
        nfe, shift = request.nfe or self.path.usual_steps(self.alphabet.longest), request.shift or 1.0
        sampler = Sampler.spending(nfe, flow, TokenJumps(self.path, self.alphabet), shift=shift)
        return replace(sampler, description=with_shift(f"jumps from a {self.source} source", shift))

    def log_density(self, flow: Flow, x1: Tensor, cond: Cond, noise: Noise) -> Tensor:
        def random(step: int) -> Tensor:
            return as_uniform(noise((2, x1.shape[2]), step))

        predict = on_tokens(FlowField(flow, cond), self.alphabet)
        with torch.no_grad():
            return self.path.log_likelihood(predict, x1.argmax(1), self.alphabet.allowed(x1.device), random)


@dataclass(frozen=True)
class TokenJumps:
    """The solver. It fills only the gaps that any cond["allowed"] leaves."""

    path: DiscretePath
    alphabet: Alphabet
    evaluations = 1

    def __call__(self, field: Field, x: Tensor, grid: Tensor) -> States:
        flow_field = cast(FlowField, field)

        def random(step: int) -> Tensor:
            return as_uniform(flow_field.fresh_noise(step))

        allowed = flow_field.cond.get("allowed", self.alphabet.allowed(x.device))
        states = self.path.states(on_tokens(field, self.alphabet), grid, allowed, random)
        return zip(grid, map(self.alphabet.embed, states), strict=True)


def on_tokens(field: Field, alphabet: Alphabet) -> Predictor:
    """Without preconditioning, a flow predicts just what its network gives."""
    return lambda x, t: field(alphabet.embed(x), t)


def as_uniform(normal: Tensor) -> Tensor:
    """Two numbers for each position, from standard normal ones (n, 2 or more, length)."""
    return torch.special.ndtr(normal[:, :2])
