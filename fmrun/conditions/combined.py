"""Several conditions at once: condition=[class,text]."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.data.dataset import Dataset
from fmrun.errors import require
from fmrun.flow.flow import Cond
from fmrun.options import Options, as_stored, build

COND_KEY_OF_INPUT = {"vector_width": "vector", "text_width": "text", "channels": "channels"}


class Combined(Condition):
    """The network is told all of them, and training withholds them together, at the highest of their rates."""

    def __init__(self, modality: Any = None, **options: Options) -> None:
        self.options = {name: as_stored("condition", part) for name, part in options.items()}
        self.parts: dict[str, Condition] = {
            name: build("condition", part, {"modality": modality}) for name, part in self.options.items()
        }
        parts = self.parts.values()
        require(len(parts) > 1, "condition=[...] combines two or more. For one, leave out the brackets.")
        alone = [name for name, part in self.parts.items() if part.needs]
        require(not alone, f"condition={', '.join(alone)} can't be combined with another.")
        self.has_truth = any(part.has_truth for part in parts)
        self.why_no_density = next((part.why_no_density for part in parts if part.why_no_density), None)
        self.given_columns = next((part.given_columns for part in parts if part.given_columns is not None), None)
        self.dropout = max(part.dropout for part in parts)
        self.accepts = tuple(field for part in parts for field in part.accepts)
        self.needs_request = any(part.needs_request for part in parts)
        self.is_posterior = any(part.is_posterior for part in parts)
        self.singles_out = any(part.singles_out or getattr(part.obedience(), "per_example", False) for part in parts)
        self.private = tuple(key for part in parts for key in part.private)

    @property
    def inputs(self) -> dict[str, int]:
        inputs = [each for part in self.parts.values() for each in part.inputs.items()]
        require(len(dict(inputs)) == len(inputs), "Conditions that are combined must fill different inputs.")
        return dict(inputs)

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        return {name: self.options[name] | part.fit(data, device) for name, part in self.parts.items()}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        return together([part.of_examples(data, device) for part in self.parts.values()])

    def for_scoring(self, data: Dataset, device: torch.device) -> Values:
        return together([part.for_scoring(data, device) for part in self.parts.values()])

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.is_empty:
            return None
        found = {name: part.requested(request, device) for name, part in self.parts.items() if "given" in part.accepts}
        for cases in filter(None, found.values()):
            request = request.filled(cases.comes_with, self.accepts)
        for name, part in self.parts.items():
            # A typical class or caption would contradict a given picture.
            is_open = self.has_truth and part.accepts and all(getattr(request, key) is None for key in part.accepts)
            require(not is_open, f"This model must also be told each case's {name}. Give {''.join(part.accepts[:1])}=.")
            found[name] = (found[name] if name in found else part.requested(request, device)) or part.typical()
        missing = [name for name, values in found.items() if values is None]
        require(not missing, f"This model is also conditioned on {', '.join(missing)}. Ask for all of them, or none.")
        return together([values for values in found.values() if values])

    def position(self, cond: Cond) -> Tensor | None:
        """Each part's own, or else its values. A label needs none, since pairs never cross it."""
        positions = []
        for part in self.parts.values():
            own = part.position(cond)
            values = [cond[COND_KEY_OF_INPUT[name]].flatten(1) for name in part.inputs if name in COND_KEY_OF_INPUT]
            positions += values if own is None else [own]
        return torch.cat(positions, 1) if positions else None


def together(parts: Sequence[Values]) -> Values:
    """An example's key is its own number."""
    period = max(part.varies_over for part in parts)

    def keys(part: Values, examples: np.ndarray) -> np.ndarray:
        return part.keys(examples % period if period and not part.varies_over else examples)

    def lookup(examples: np.ndarray) -> Cond:
        entries = [entry for part in parts for entry in part.lookup(keys(part, examples)).items()]
        require(len(dict(entries)) == len(entries), "Conditions that are combined must fill different inputs.")
        return dict(entries)

    def forwarded(field: str) -> Any:
        """This function of the first part that has it, taking examples in place of that part's keys."""
        part = next((part for part in parts if getattr(part, field)), None)
        return part and (lambda examples, *others: getattr(part, field)(keys(part, examples), *others))

    count = max(part.count or 0 for part in parts) or None
    hooks = {field: forwarded(field) for field in ("given", "cases", "shown", "finish")}
    values = Values(np.asarray, lookup, count=count, varies_over=period, **hooks)
    if named := next((part for part in parts if part.names), None):
        return replace(values, names=named.names, name_of_key=lambda i: named.name_of_key(keys(named, i)))
    return values
