"""What a kind of condition owns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.flow.flow import Cond
from fmrun.hardware import moved
from fmrun.metrics.obedience import Obedience


@dataclass(frozen=True)
class Request:
    """What a user asks for, by the settings `label`, `prompt` or `prompts`, and `given`. Samples take them in turn."""

    label: Sequence[int | str] | None = None
    prompt: Sequence[str] | None = None
    given: str | None = None  # a file's path


@dataclass(frozen=True)
class Values:
    """The conditions of numbered examples.

    Each example has a whole number, its key, such as its class. Keys are small enough to store beside reflow's pairs.
    """

    keys: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    lookup: Callable[[np.ndarray], Cond] = lambda keys: {}
    names: Sequence[str] = ()  # by key, for captions and samples.npz

    @classmethod
    def of(cls, **arrays: np.ndarray | Tensor) -> "Values":
        """Example i gets row i of each array, starting again at the end."""
        tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
        (count,) = {len(tensor) for tensor in tensors.values()}
        return cls(lambda i: i % count, lambda keys: {name: tensor[keys] for name, tensor in tensors.items()})

    def __call__(self, examples: np.ndarray, device: torch.device) -> Cond:
        return {name: moved(value, device) for name, value in self.lookup(self.keys(examples)).items()}

    def in_order(self, rows: np.ndarray) -> "Values":
        """Example i gets the condition of rows[i], starting again at the end."""
        return Values(lambda i: self.keys(rows[i % len(rows)]), self.lookup, self.names)

    def names_of(self, examples: range) -> list[str]:
        return [self.names[key] for key in self.keys(np.asarray(examples))] if self.names else []


class Condition(Protocol):
    """Built from its settings, and then again from those and what `fit` returned, which a checkpoint stores.

    A subclass needs only `inputs` and `of_examples`.
    """

    dropout: float = 0.0  # how often training withholds it, which classifier-free guidance needs
    accepts: tuple[str, ...] = ()  # the fields of a Request that it reads
    private: tuple[str, ...] = ()  # stored values that an export leaves out

    @property
    def inputs(self) -> dict[str, int]:
        """What the network is built to take: any of `classes`, `text_width`, `vector_width` and `channels`."""

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        """For the dataset's rows. To match `inputs`, they hold `label`, `text` and `mask`, `vector`, or `channels`."""

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        """Plain values that the model must remember of its training data."""
        return {}

    def typical(self) -> Values | None:
        """Values distributed as in the training data, with the keys of `of_examples`. None takes the data's own."""
        return None

    def requested(self, request: Request, device: torch.device) -> Values | None:
        """None takes typical values."""
        return None

    def position(self, cond: Cond) -> Tensor | None:
        """(n, d), such that OT pairs only examples that are near each other. None takes the values as they are."""
        return None

    def obedience(self) -> Obedience | None:
        """How `eval` scores whether samples are what they were asked to be."""
        return None
