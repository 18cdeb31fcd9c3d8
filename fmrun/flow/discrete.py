"""Discrete flow matching (Gat et al., arXiv 2407.15595): at time t, a token is the data's with probability t.

Tokens are integers (n, length). Token 0 pads a sequence from its end on. All random numbers are passed in.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

MASK, END = -1, 0
IMPOSSIBLE = -1e4  # as a logit. Minus infinity would make a loss NaN where it doesn't count
MOST_USUAL_STEPS, TIMES_FOR_BOUND = 256, 64
SWEEPS = 2  # of correctors over all positions

Predictor = Callable[[Tensor, Tensor], Tensor]  # (x_t, t (n,)) -> logits (n, tokens, length)
Randomness = Callable[[int], Tensor]  # a step -> uniform numbers (n, 2, length)


class DiscretePath(Protocol):
    """`allowed`, (n or 1, tokens, length), says what may stand at each position. A token with no rival is given."""

    def usual_steps(self, length: int) -> int: ...

    def noised(self, x1: Tensor, t: Tensor, uniform: Tensor, tokens: int) -> Tensor:
        """x_t."""

    def log_posterior(self, predict: Predictor, x: Tensor, t: Tensor, allowed: Tensor) -> Tensor:
        """Of each position's x1 given x_t = x."""

    def loss(self, log_posterior: Tensor, x: Tensor, x1: Tensor) -> Tensor:
        """Each example's cross-entropy, in nats per position."""

    def states(self, predict: Predictor, grid: Tensor, allowed: Tensor, random: Randomness) -> Iterator[Tensor]:
        """A sample's, at each time of the grid."""

    def log_likelihood(self, predict: Predictor, x1: Tensor, allowed: Tensor, random: Randomness) -> Tensor:
        """In nats. Its mean over the random numbers is a lower bound."""


@dataclass(frozen=True)
class Masked(DiscretePath):
    """The source is all masks, and a token jumps once. So the flow reveals the positions in a random order.

    Their times are spread evenly, not drawn one by one. Two then share a step only if there are too few steps.
    Steps to spare are correctors: each masks one position and draws it again, as Gibbs sampling does.
    """

    def usual_steps(self, length: int) -> int:
        return min((1 + SWEEPS) * length, MOST_USUAL_STEPS)

    def noised(self, x1: Tensor, t: Tensor, uniform: Tensor, tokens: int) -> Tensor:
        length = x1.shape[1]
        return torch.where(ranks(uniform[:, 0]) < (t[:, None] * length).floor().clamp(max=length - 1), x1, MASK)

    def log_posterior(self, predict: Predictor, x: Tensor, t: Tensor, allowed: Tensor) -> Tensor:
        """It depends on what is revealed and not on when (arXiv 2406.03736), so given tokens are as any others."""
        logits = predict(x, (x != MASK).float().mean(1))
        ended, goes_on = (x == END).cumsum(1) > 0, (x > END).flip(1).cumsum(1).flip(1) > 0
        is_end = torch.arange(logits.shape[1], device=x.device)[:, None] == END
        fits = torch.where(ended[:, None], is_end, ~(is_end & goes_on[:, None]))
        return logits.masked_fill(~(allowed & fits), IMPOSSIBLE).log_softmax(1)

    def loss(self, log_posterior: Tensor, x: Tensor, x1: Tensor) -> Tensor:
        return -(at(log_posterior, x1) * (x == MASK)).mean(1)

    def states(self, predict: Predictor, grid: Tensor, allowed: Tensor, random: Randomness) -> Iterator[Tensor]:
        order = random(0)[:, 0]
        x = given_tokens(allowed).expand_as(order)
        # A last gap that can't be an end goes first, so that the others are drawn for a sequence that reaches it.
        must_go_on = ~allowed[:, END]
        is_last = must_go_on & (must_go_on.cumsum(1) == must_go_on.sum(1, keepdim=True))
        turns, count = ranks(torch.where(x == MASK, order - is_last.float(), 2)), (x == MASK).sum(1, keepdim=True)
        yield x
        for step, (t, end) in enumerate(pairwise(grid.tolist()), 1):
            x = x.masked_fill((step > count) & (turns == (step - 1) % count.clamp(min=1)) & (count > 0), MASK)
            x1 = draw(self.log_posterior(predict, x, order.new_full((len(x),), t), allowed), random(step)[:, 0])
            x = torch.where((x == MASK) & (turns < revealed(end, count).clamp(min=step)), x1, x)
            yield x

    def log_likelihood(self, predict: Predictor, x1: Tensor, allowed: Tensor, random: Randomness) -> Tensor:
        """The chain rule along one random order. For an exact model, any order gives the truth."""
        (n, length), order = x1.shape, random(0)[:, 0]
        turns, steps, total = ranks(order), min(length, MOST_USUAL_STEPS), order.new_zeros(n, dtype=torch.float64)
        for before, after in pairwise(step * length // steps for step in range(steps + 1)):
            x, t = torch.where(turns < before, x1, MASK), order.new_full((n,), before / length)
            total += (at(self.log_posterior(predict, x, t, allowed), x1) * (x == MASK) * (turns < after)).sum(1)
        return total


@dataclass(frozen=True)
class Uniform(DiscretePath):
    """The source is random tokens. Any token may jump at any time, so the flow can mend its mistakes."""

    def usual_steps(self, length: int) -> int:
        return min(max(32, 4 * length), MOST_USUAL_STEPS)

    def noised(self, x1: Tensor, t: Tensor, uniform: Tensor, tokens: int) -> Tensor:
        return torch.where(uniform[:, 0] < t[:, None], x1, random_tokens(uniform[:, 1], tokens))

    def log_posterior(self, predict: Predictor, x: Tensor, t: Tensor, allowed: Tensor) -> Tensor:
        """What a token says of itself is known exactly, so the network need only add what the others say."""
        logits = predict(x, t)
        evidence = torch.log1p(logits.shape[1] * t / (1 - t).clamp(min=1e-7))[:, None, None]
        return (logits + evidence * one_hot(x, logits.shape[1])).masked_fill(~allowed, IMPOSSIBLE).log_softmax(1)

    def loss(self, log_posterior: Tensor, x: Tensor, x1: Tensor) -> Tensor:
        return -at(log_posterior, x1).mean(1)

    def states(self, predict: Predictor, grid: Tensor, allowed: Tensor, random: Randomness) -> Iterator[Tensor]:
        given = given_tokens(allowed)
        x = torch.where(given == MASK, random_tokens(random(0)[:, 1], allowed.shape[1]), given)
        yield x
        for step, (t, end) in enumerate(pairwise(grid.tolist()), 1):
            uniform = random(step)
            x1 = draw(self.log_posterior(predict, x, uniform.new_full((len(x),), t), allowed), uniform[:, 0])
            x = x1 if end == 1 else torch.where(uniform[:, 1] < -math.expm1((t - end) / (1 - t)), x1, x)
            yield x

    def log_likelihood(self, predict: Predictor, x1: Tensor, allowed: Tensor, random: Randomness) -> Tensor:
        """Times crowd towards 1, where a rare wrong token counts for so much that the variance would be infinite."""
        shift = random(0)[:, 0, 0]
        total = torch.zeros_like(shift, dtype=torch.float64)
        for step in range(TIMES_FOR_BOUND):
            root = ((step + shift) / TIMES_FOR_BOUND).clamp(min=1e-3)
            t = 1 - root**2
            x = self.noised(x1, t, random(1 + step), allowed.shape[1])
            total -= 2 * root * generalised_kl(self.log_posterior(predict, x, t, allowed), x, x1, t).sum(1)
        return total / TIMES_FOR_BOUND


def generalised_kl(log_posterior: Tensor, x: Tensor, x1: Tensor, t: Tensor) -> Tensor:
    """Between each position's true rates of jumping and the model's (Shaul et al., arXiv 2412.03487)."""
    stays = at(log_posterior, x)
    return torch.where(x == x1, -stays.expm1(), -stays.exp() - at(log_posterior, x1)) / (1 - t[:, None])


def one_hot(x: Tensor, tokens: int) -> Tensor:
    """(n, tokens, length), with nothing for a mask. torch's own reads values back to check them."""
    return x[:, None] == torch.arange(tokens, device=x.device)[:, None]


def at(values: Tensor, x: Tensor) -> Tensor:
    """Of values (n, tokens, length), those of the tokens x."""
    return values.gather(1, x[:, None])[:, 0]


def draw(log_probabilities: Tensor, uniform: Tensor) -> Tensor:
    """By the inverse of the cumulative distribution. In float32, its steps would be coarser than rare tokens."""
    cumulative = log_probabilities.double().exp().cumsum(1)
    return (cumulative <= uniform[:, None].double().clamp(max=1 - 1e-9) * cumulative[:, -1:]).sum(1)


def random_tokens(uniform: Tensor, tokens: int) -> Tensor:
    return (uniform * tokens).long().clamp(max=tokens - 1)


def given_tokens(allowed: Tensor) -> Tensor:
    """With masks where there is a choice."""
    return torch.where(allowed.sum(1) == 1, allowed.byte().argmax(1), MASK)


def ranks(x: Tensor) -> Tensor:
    return x.argsort(1).argsort(1)


def revealed(t: float, count: Tensor) -> Tensor:
    """How many of these positions are, at time t."""
    return (t * count.double() + 1e-9).floor()
