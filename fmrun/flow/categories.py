"""A flow whose last coordinates are categories, as scaled one-hot vectors, after TabbyFlow."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from fmrun.flow.flow import Cond, Flow, scaled
from fmrun.flow.residuals import where_drawn
from fmrun.flow.targets import Point, safe_interval

ONE_HOT = 3.0  # at this scale a category shows through the noise about as early as a number's sign does
LOWEST_LOGIT = -30  # lower ones give subnormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class CategoricalFlow(Flow):
    """For those the network gives logits, trained by cross-entropy. Their softmax, the mean of x1, gives any target."""

    sizes: tuple[int, ...] = ()  # of each category

    @classmethod
    def of(cls, flow: Flow, sizes: tuple[int, ...]) -> CategoricalFlow:
        flow.require_conversions("A table with categories or empty cells")
        return flow.as_subclass(cls, sizes=sizes)

    @cached_property
    def interval(self) -> tuple[float, float]:
        own, as_data = (safe_interval(self.interpolant, target) for target in (self.target, "data"))
        return max(own[0], as_data[0]), min(own[1], as_data[1])

    def loss_per_example(self, x0: Tensor, x1: Tensor, t: Tensor, cond: Cond, z: Tensor | None = None) -> Tensor:
        """The mean over columns, of either kind."""
        point, ends, x_t = self._noised(x0, x1, t, z)
        (output,) = super().outputs(x_t, point, cond)
        numbers = x1.shape[1] - sum(self.sizes)
        probabilities = where_drawn(x1, cond)[:, numbers:].clamp(min=0) / ONE_HOT  # a teacher's may stray below 0
        total = -(probabilities * self.log_probabilities(output[:, numbers:], x_t[:, numbers:], point)).sum(1)
        if numbers:
            cond = {"scale": cond["scale"][:, :numbers]} if "scale" in cond else {}
            total = total + numbers * self._errors([output[:, :numbers]], point, [x[:, :numbers] for x in ends], cond)
        return total / (numbers + len(self.sizes))

    def outputs(self, x: Tensor, point: Point, cond: Cond) -> tuple[Tensor, ...]:
        """As a plain flow's network would give them, so that all else works unchanged."""
        (output,) = super().outputs(x, point, cond)
        numbers = x.shape[1] - sum(self.sizes)
        x = x[:, numbers:]
        x1 = ONE_HOT * self.log_probabilities(output[:, numbers:], x, point).exp()
        target = point.weights(self.target)
        (alpha, beta), (skip, out) = point.conversion(point.data, target), self.scalings(point, target)
        categories = scaled((alpha - skip) / out, x) + scaled(beta / out, x1)
        return (torch.cat([output[:, :numbers], categories], 1),)

    def network_input(self, x: Tensor, point: Point) -> Tensor:
        """A category enters as what its own coordinates say of it, which holds all that they say with less noise."""
        numbers = x.shape[1] - sum(self.sizes)
        categories = x[:, numbers:]
        # At first they say nothing of x1, but a jump must still see them, since they decide where it lands.
        at_least = (float(self.jumps) - self.evidence(point)).clamp(min=0)
        probabilities = self.log_probabilities(scaled(at_least, categories), categories, point).exp()
        return torch.cat([super().network_input(x[:, :numbers], point), ONE_HOT * probabilities], 1)

    def log_probabilities(self, logits: Tensor, x: Tensor, point: Point) -> Tensor:
        """What x_t says of a category by itself is known exactly, so the network need only add the rest."""
        logits = logits + scaled(self.evidence(point), x)
        category = self._category_of(x.device).expand_as(logits)
        per_category = logits.new_zeros(len(logits), len(self.sizes))
        largest = per_category.scatter_reduce(1, category, logits.detach(), "amax", include_self=False)
        logits = (logits - largest.gather(1, category)).clamp(min=LOWEST_LOGIT)
        return logits - per_category.scatter_add(1, category, logits.exp()).log().gather(1, category)

    def evidence(self, point: Point) -> Tensor:
        """The log-likelihood that a category gains for each unit of its own coordinate of x_t."""
        return ONE_HOT * point.b / point.s**2

    def _category_of(self, device: torch.device) -> Tensor:
        """For each coordinate. Built on the device, since a copy would make the host wait for it."""
        if device not in self._categories:
            places = torch.arange(sum(self.sizes), device=device)
            self._categories[device] = sum((places >= end for end in accumulate(self.sizes)), 0 * places)
        return self._categories[device]

    @cached_property
    def _categories(self) -> dict[torch.device, Tensor]:
        return {}
