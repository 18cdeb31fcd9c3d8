"""Which modality `codec=dataset` means."""

from fmrun.data.dataset import Dataset
from fmrun.metrics.scoring import Scoring
from fmrun.modalities.modality import Demands
from fmrun.options import Options, build, names, resolve

NOT_CANDIDATES = ("dataset", "points")  # the name of this choice itself, and its fallback


def built_in() -> list[Options]:
    return [{"name": name} for name in (*names("codec"), *names("internal/codec")) if name not in NOT_CANDIDATES]


def demands_of(dataset: Options) -> list[Demands]:
    """Those of the modality that a dataset's settings call for, if they tell."""
    return [demands for kind in built_in() if (demands := resolve("codec", kind).demands(dataset))]


def modality_of(data: Dataset) -> Options:
    """Each built-in modality says for itself which data it suits, and no two suit the same. The rest is points."""
    (chosen,) = [kind for kind in built_in() if resolve("codec", kind).suits(data)] or [{"name": "points"}]
    return chosen


def scoring_of(data: Dataset) -> Scoring:
    """For samples that no model of fmrun's has made."""
    return build("codec", modality_of(data)).scoring(data)
