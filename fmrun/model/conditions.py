"""The conditions of numbered examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from fmrun.data.dataset import Dataset
from fmrun.data.pretrained.hub import locate
from fmrun.data.pretrained.text import CAPTIONS_PER_PASS, TextEncoder, embed_captions
from fmrun.errors import UserError, require
from fmrun.flow.flow import Cond
from fmrun.hardware import moved
from fmrun.model.registry import Options

GOLDEN = (5**0.5 - 1) / 2
EXAMPLE_PROMPTS = 16
Label = int | str


@dataclass(frozen=True)
class Conditions:
    """Each example has a key, a class or a caption's number, that is small enough to store beside it."""

    keys: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    lookup: Callable[[np.ndarray], Cond] = lambda keys: {}
    names: Sequence[str] = ()  # by key

    def __call__(self, examples: np.ndarray, device: torch.device) -> Cond:
        return {name: moved(value, device) for name, value in self.lookup(self.keys(examples)).items()}

    def in_order(self, rows: np.ndarray) -> "Conditions":
        """Example i gets the condition of rows[i], round and round."""
        return Conditions(lambda i: self.keys(rows[i % len(rows)]), self.lookup, self.names)


def as_labels(keys: np.ndarray) -> Cond:
    return {"label": torch.tensor(keys, dtype=torch.int64)}


def of_rows(condition: Options, data: Dataset, device: torch.device) -> Conditions:
    """The conditions of a dataset's rows."""
    if condition["name"] == "class":
        require(
            data.labels is not None,
            "condition=class needs labels: subfolders for a folder, y in an .npz, or a table's dataset.label.",
        )
        return Conditions(np.asarray(data.labels).__getitem__, as_labels, data.classes)
    if condition["name"] == "text":
        if data.captions is None:
            raise UserError("condition=text needs captions: dataset=folder with .txt files or a metadata file.")
        encoder, limit, truncate = (condition[key] for key in ("encoder", "max_tokens", "truncate"))
        embeddings = embed_captions(data.captions, encoder, limit, device, truncate)
        return Conditions(np.asarray, embeddings.take, data.captions)
    return Conditions()


def describe(condition: Options, data: Dataset, rows: Conditions) -> Options:
    """What a checkpoint must know of its conditions in order to be sampled without the data."""
    if condition["name"] == "class":
        counts = np.bincount(rows.keys(data.train), minlength=len(data.classes))
        return {**condition, "classes": list(data.classes), "counts": counts.tolist()}
    if condition["name"] == "text":
        examples = data.shuffled()[: 64 * EXAMPLE_PROMPTS]
        prompts = list(dict.fromkeys(rows.names[row] for row in examples))[:EXAMPLE_PROMPTS]
        return {
            **condition,
            "encoder": locate(condition["encoder"]),
            "width": rows.lookup(data.train[:1])["text"].shape[-1],
            "prompts": prompts,
        }
    return condition


def requested(
    condition: Options, device: torch.device, label: Label | Sequence[Label] | None = None, prompts: Sequence[str] = ()
) -> Conditions:
    """The given labels or prompts in turn. By default: classes in the data's proportions, or example prompts."""
    kind = condition["name"]
    require(label is None or kind == "class", f"label={label!r} needs a model trained with condition=class.")
    require(not prompts or kind == "text", "A prompt needs a model trained with condition=text.")
    if kind == "class":
        classes = condition["classes"]
        if label is None:
            bounds = np.cumsum(condition["counts"]) / sum(condition["counts"])
            return Conditions(lambda i: bounds.searchsorted((i + 1) * GOLDEN % 1), as_labels, classes)
        given = [label] if isinstance(label, int | str) else label
        require(given, "label=[] names no class.")
        chosen = np.array([class_number(item, classes) for item in given])
        return Conditions(lambda i: chosen[i % len(chosen)], as_labels, classes)
    if kind == "text":
        texts = list(prompts or condition.get("prompts", ()))
        require(texts, "This model draws from text. Give prompt=... or prompts=FILE.")
        encoder = TextEncoder(condition["encoder"], condition["max_tokens"], device, condition["truncate"])
        encoder.tokenize(texts)

        together = cache(lambda: encoder(texts))

        def encode(keys: np.ndarray) -> Cond:
            if len(texts) <= CAPTIONS_PER_PASS:  # so few recur in every batch, and are encoded once
                return {name: value[keys] for name, value in together().items()}
            distinct, places = np.unique(keys, return_inverse=True)
            return {name: value[places] for name, value in encoder([texts[key] for key in distinct]).items()}

        return Conditions(lambda i: i % len(texts), encode, texts)
    return Conditions()


def class_number(label: Label, classes: Sequence[str]) -> int:
    """A class by name, in any letter case, or else by position."""
    text = str(label)
    if text in classes:
        return classes.index(text)
    alike = [number for number, name in enumerate(classes) if name.casefold() == text.casefold()]
    if len(alike) == 1:
        return alike[0]
    # Where classes are named by numbers, a position would be mistaken for a name.
    if text.isdecimal() and int(text) < len(classes) and not any(name.isdecimal() for name in classes):
        return int(text)
    listed = ", ".join(classes[:20]) + ", ..." * (len(classes) > 20)
    raise UserError(f"label={text!r} is not one of the model's {len(classes)} classes: {listed}.")
