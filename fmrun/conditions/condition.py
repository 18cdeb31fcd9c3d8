"""What a kind of condition owns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.flow.flow import Cond
from fmrun.hardware import moved
from fmrun.metrics.obedience import Obedience

Dropout = Annotated[float, Field(ge=0, lt=1)]  # the share of examples whose condition is dropped, for CFG


@dataclass(frozen=True)
class Request:
    """What a user asks for, by the settings `label`, `prompt` or `prompts`, `given`, `mask` and `at`."""

    label: Sequence[int | str] | None = None
    prompt: Sequence[str] | None = None
    given: Any = None  # a file's path, or from Python what it would hold
    mask: Any = None  # likewise
    at: Sequence[float] | None = None

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in vars(self).values())

    def filled(self, other: Request | None, keys: Sequence[str]) -> Request:
        """With the other's values where this one leaves these keys open."""
        return replace(self, **{key: getattr(other, key, None) for key in keys if getattr(self, key) is None})


@dataclass(frozen=True)
class Values:
    """The conditions of numbered examples.

    Each example has a whole number, its key, such as its class. Keys are small enough to store beside reflow's pairs.
    """

    keys: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    lookup: Callable[[np.ndarray], Cond] = lambda keys: {}
    names: Sequence[str] = ()  # for captions and samples.npz
    name_of_key: Callable[[np.ndarray], np.ndarray] = np.asarray  # as a place in `names`
    count: int | None = None  # of the cases that a user gave
    # For a condition that is part of the example itself, by key: its values in their own units, with NaN for those
    # to be drawn, and the cases as the user wrote them.
    given: Callable[[np.ndarray], np.ndarray] | None = None
    cases: Callable[[np.ndarray], Any] | None = None
    varies_over: int = 0  # if set, example i + this is the same example in the next epoch, under a fresh condition
    comes_with: Request | None = None  # the labels or captions of the cases that a user gave
    shown: Callable[[np.ndarray], np.ndarray] | None = None  # by key, what previews put beside a sample
    finish: Callable[[np.ndarray, Tensor], Tensor] | None = None  # makes samples agree with what their keys gave
    starts: Callable[[np.ndarray], Tensor] | None = None  # by example, in model space, in place of the source

    @classmethod
    def of(cls, **arrays: np.ndarray | Tensor) -> Values:
        """Example i gets row i of each array, starting again at the end."""
        tensors = {name: array if isinstance(array, Tensor) else torch.tensor(array) for name, array in arrays.items()}
        (count,) = {len(tensor) for tensor in tensors.values()}
        return cls(
            lambda i: i % count, lambda keys: {name: tensor[keys] for name, tensor in tensors.items()}, count=count
        )

    def __call__(self, examples: np.ndarray, device: torch.device) -> Cond:
        return {name: moved(value, device) for name, value in self.lookup(self.keys(examples)).items()}

    def in_order(self, rows: np.ndarray) -> Values:
        """Example i gets the condition of rows[i], starting again at the end."""

        def reordered(function: Any) -> Any:
            return function and (lambda i: function(rows[i % len(rows)]))

        return replace(self, keys=reordered(self.keys), starts=reordered(self.starts), count=None, varies_over=0)

    def labels_of(self, examples: range) -> np.ndarray:
        """Places in `names`."""
        return self.name_of_key(self.keys(np.asarray(examples)))

    def names_of(self, examples: range) -> list[str]:
        return [self.names[label] for label in self.labels_of(examples)] if self.names else []

    def default_count(self, usual: int) -> int:
        """One sample for each of several cases."""
        return self.count if self.count and self.count > 1 else usual

    def cases_of(self, examples: range) -> Any:
        return self.cases(self.keys(np.asarray(examples))) if self.cases else None

    def completed(self, samples: Tensor, examples: range) -> Tensor:
        """With what was given exactly as it was, which model space may have rounded."""
        if self.finish:
            samples = self.finish(self.keys(np.asarray(examples)), samples)
        if self.given is None:
            return samples
        given = torch.from_numpy(self.given(self.keys(np.asarray(examples))))
        completed = torch.where(given.isnan(), samples, given)
        return completed if samples.is_floating_point() else completed.to(samples.dtype)


class Condition(Protocol):
    """Built from its settings, and then again from those and what `fit` returned, which a checkpoint stores.

    It also gets the model's `modality`, if it takes that. A subclass needs only `inputs` and `of_examples`.
    """

    dropout: float = 0.0  # how often training withholds it, which classifier-free guidance needs
    accepts: tuple[str, ...] = ()  # the fields of a Request that it reads
    private: tuple[str, ...] = ()  # stored values that an export leaves out
    needs_request: bool = False  # whether its values are real examples' own, which `sample` must not hand out
    singles_out: bool = True  # whether it may say so much that a fair sample looks like a copy of its example
    is_posterior: bool = False  # whether `eval` checks its calibration
    has_truth: bool = False  # whether a sample is an attempt at its example, with which previews and `eval` compare it
    why_no_density: str | None = None  # if `likelihood` is to be refused
    given_columns: list[str] | None = None  # of a table, which its reader must keep; empty for any subset

    @property
    def needs(self) -> dict[str, Any]:
        """Settings of `fmrun train` that it can't do without. None keeps one at its default."""
        return {}

    @property
    def inputs(self) -> dict[str, int]:
        """What the network is built to take: any of `classes`, `text_width`, `vector_width` and `channels`."""

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        """For the dataset's rows. To match `inputs`, they hold `label`, `text` and `mask`, `vector`, or `channels`."""

    def for_scoring(self, data: Dataset, device: torch.device) -> Values:
        """Those under which the rows' density is taken, and under which `eval` draws."""
        return self.of_examples(data, device)

    def is_idle_on(self, data: Dataset) -> bool:
        """Whether this data has no use for it, so that a run that only inherits it from `init` goes without."""
        return False

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        """Plain values that the model must remember of its training data."""
        return {}

    def typical(self) -> Values | None:
        """Values distributed as in the training data, with the keys of `of_examples`. None takes the data's own."""
        return None

    def from_data(self, request: Request, data: Dataset, device: torch.device) -> Values:
        """Where neither `requested` nor `typical` has any."""
        return self.of_examples(data, device).in_order(data.shuffled())

    def requested(self, request: Request, device: torch.device) -> Values | None:
        """None takes typical values."""
        return None

    def position(self, cond: Cond) -> Tensor | None:
        """(n, d), such that OT pairs only examples that are near each other. None takes the values as they are."""
        return None

    def obedience(self) -> Obedience | None:
        """How `eval` scores whether samples are what they were asked to be."""
        return None
