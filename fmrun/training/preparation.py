"""The data at either end of a flow: read, and taken to model space by a modality that is fitted to it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed
from fmrun.data.pairing import require_partners
from fmrun.errors import UserError, require
from fmrun.modalities import Modality, modality_of
from fmrun.modalities.pictures import Pictures
from fmrun.model.data import read
from fmrun.model.spec import Spec
from fmrun.options import Options, build
from fmrun.settings.train import TrainSettings
from fmrun.training.stream import Examples
from fmrun.world import World

VALUES_FOR_STATISTICS = 2**21


@dataclass(frozen=True)
class Prepared:
    stored: Options  # what a spec holds of it: its dataset, fingerprint and modality
    data: Dataset
    modality: Modality
    examples: Examples
    sample: Tensor  # enough of them for statistics, in model space


def prepare_ends(
    settings: TrainSettings, world: World, earlier: Spec | None, parent: Spec | None, paired: bool = False
) -> tuple[Prepared, Prepared | None]:
    """The data, and any source but noise. `earlier` is the spec of a run that is continued, and `parent` init='s."""
    stored, inherited = (spec.stored_dataset if spec else None for spec in (earlier, parent))
    target = prepare("dataset", settings, world, stored, inherited)
    if settings.source["name"] == "gaussian":
        return target, None
    stored, inherited = (spec.source if spec else None for spec in (earlier, parent))
    return target, prepare("source", settings, world, stored, inherited, target, paired)


def prepare(
    key: str,
    settings: TrainSettings,
    world: World,
    earlier: Options | None,
    parent: Options | None,
    other_end: Prepared | None = None,
    paired: bool = False,
) -> Prepared:
    """`key` is dataset or source, and `earlier` and `parent` are what their specs stored of it."""
    options = reader_options(getattr(settings, key), settings, earlier)
    data = read(key, options, earlier["fingerprint"] if earlier else None, announce=world.main and not earlier)
    theirs = other_end.data.codec.columns if other_end and not earlier else ()
    in_another_order = theirs != data.codec.columns and sorted(theirs) == sorted(data.codec.columns)
    if in_another_order and "columns" in options and not options["columns"]:
        data = read(key, options | {"columns": list(theirs)})
    if other_end and paired:
        require_partners(other_end.data, data, "The source")
    if "columns" in options and data.codec.columns:
        options = options | {"columns": list(data.codec.columns)}  # by which data that is given later is matched

    remembered = earlier["modality"] if earlier and earlier["fingerprint"] == data.fingerprint else None
    kind = settings.codec if settings.codec["name"] != "dataset" else remembered or modality_of(data)
    if parent and not remembered:
        kind, remembered = parent["modality"], parent["modality"] if keeps_scaling(parent, data) else None
    build("codec", kind).augmentation(settings.flip)  # refused before fitting, which may take hours
    stored = fitted("codec", kind, data, world, remembered)
    modality: Modality = build("codec", stored)

    x, encode = modality.training_examples(data, world.device)
    examples = Examples(x, data.train, encode)
    count = min(len(data.train), 1 + VALUES_FOR_STATISTICS // examples.take(data.train[:1]).numel())
    sample = examples.take(data.train[np.arange(count) * len(data.train) // count])
    if other_end:
        require(
            sample.shape[1:] == other_end.sample.shape[1:],
            f"source={options['name']} has examples of shape {list(sample.shape[1:])}, and the dataset's are "
            f"{list(other_end.sample.shape[1:])}. A flow needs the same shape at both ends.",
        )
    about = {"dataset": options, "fingerprint": data.fingerprint, "modality": stored}
    return Prepared(about, data, modality, examples, sample)


def keeps_scaling(parent: Options, data: Dataset) -> bool:
    """Whether a fine-tuned model's data is scaled as its parent's was. It must be of the same kind in any case."""
    theirs: Modality = build("codec", parent["modality"])
    require(theirs.has_images == Pictures.suits(data), "init= was trained on another kind of data.")
    columns = theirs.codec.columns
    require(columns == data.codec.columns, f"init= was trained on other columns: {listed(columns) or 'unnamed ones'}.")
    return theirs.keeps_its_scaling or parent["fingerprint"] == data.fingerprint


def reader_options(options: Options, settings: TrainSettings, earlier: Options | None) -> Options:
    """A table's `label` and `columns`, where they are null, are as they were when the run began."""
    still_open = [key for key in ("label", "columns") if options.get(key, "") is None]
    condition = build("condition", settings.condition)
    if options.get("space"):  # only columns that are given may stand beside the angles
        options = options | {"given": condition.given_columns}
    if earlier:
        return options | {key: earlier["dataset"].get(key) for key in still_open}
    # A column called `label` is modelled as any other, unless a source or another codec may have no place for it.
    usual = settings.source["name"] == "gaussian" and settings.codec["name"] == "dataset"
    has_classes = "label" in condition.accepts
    return options | {"label": False} if "label" in still_open and usual and not has_classes else options


def fitted(
    group: str, options: Options, data: Dataset, world: World, remembered: Options | None, **offered: Any
) -> Options:
    """A part's settings, with what it learns of the data. A run that is continued keeps what it learned at first."""
    if remembered and remembered["name"] == options["name"]:
        return remembered
    learned = build(group, options, offered).fit(data, world.device)
    try:
        return options | json.loads(json.dumps(learned, default=lambda array: array.tolist()))
    except AttributeError, TypeError:
        raise UserError(f"{group}={options['name']}: fit must return numbers, text, lists, dicts or arrays.") from None
