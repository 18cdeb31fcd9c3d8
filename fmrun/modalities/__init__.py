"""The kinds of data: a file per kind."""

from fmrun.modalities.choice import modality_of, scoring_of
from fmrun.modalities.clips import Clips
from fmrun.modalities.fields import Fields
from fmrun.modalities.modality import Modality
from fmrun.modalities.pictures import Pictures
from fmrun.modalities.points import Points
from fmrun.modalities.sequences import Sequences
from fmrun.modalities.signals import Signals
from fmrun.modalities.table import Table

__all__ = [
    "Clips",
    "Fields",
    "Modality",
    "Pictures",
    "Points",
    "Sequences",
    "Signals",
    "Table",
    "modality_of",
    "scoring_of",
]
