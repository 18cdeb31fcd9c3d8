"""A class label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fmrun.conditions.condition import Condition, Dropout, Request, Values
from fmrun.data.dataset import Dataset
from fmrun.data.images.listing import fold
from fmrun.data.messages import listed
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.metrics.obedience import ClassAccuracy

GOLDEN = (5**0.5 - 1) / 2  # its multiples fill [0, 1) evenly, so any number of samples has the right proportions


@dataclass(kw_only=True)
class Classes(Condition):
    dropout: Dropout
    classes: Sequence[str] = ()
    counts: Sequence[int] = ()  # of training examples

    accepts = ("label",)
    singles_out = False

    @property
    def inputs(self) -> dict[str, int]:
        return {"classes": len(self.classes)}

    def is_idle_on(self, data: Dataset) -> bool:
        return data.labels is None

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        counts = np.bincount(labels_of(data)[data.train], minlength=len(data.classes))
        return {"classes": list(data.classes), "counts": counts.tolist()}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        """By name, since other data may number its classes differently."""
        labels, numbers = labels_of(data), {name: number for number, name in enumerate(self.classes)}
        unknown = [name for name in data.classes if name not in numbers]
        require(not unknown, f"The data has classes that the model doesn't know: {listed(unknown)}. Leave them out.")
        renumbered = np.array([numbers[name] for name in data.classes])
        return Values(lambda rows: renumbered[labels[rows]], as_labels, self.classes)

    def typical(self) -> Values:
        bounds = np.cumsum(self.counts) / sum(self.counts)
        return Values(lambda i: bounds.searchsorted((i + 1) * GOLDEN % 1), as_labels, self.classes)

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.label is None:
            return None
        require(len(request.label), "label=[] names no class.")
        numbers = {label: self.number(str(label)) for label in dict.fromkeys(request.label)}
        chosen = np.array([numbers[label] for label in request.label])
        return Values(lambda i: chosen[i % len(chosen)], as_labels, self.classes)

    def obedience(self) -> ClassAccuracy:
        return ClassAccuracy()

    def number(self, label: str) -> int:
        """A class by name, in any letter case, or else by position."""
        if label in self.classes:
            return self.classes.index(label)
        alike = [number for number, name in enumerate(self.classes) if fold(name) == fold(label)]
        if len(alike) == 1:
            return alike[0]
        # Where classes are named by numbers, a position would be mistaken for a name.
        if label.isdecimal() and int(label) < len(self.classes) and not any(map(str.isdecimal, self.classes)):
            return int(label)
        raise UserError(f"label={label!r} is not one of the model's classes: {listed(self.classes)}.")


def labels_of(data: Dataset) -> np.ndarray:
    if data.labels is None:
        raise UserError(
            "condition=class needs labels: subfolders for a folder, y in an .npz, or a table's dataset.label."
        )
    return np.asarray(data.labels)


def as_labels(keys: np.ndarray) -> Cond:
    return {"label": torch.tensor(keys, dtype=torch.int64)}
