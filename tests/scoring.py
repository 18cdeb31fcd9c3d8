"""Scoring a dataset as its own modality would."""

from fmrun.metrics import features, scorer
from fmrun.modalities import scoring_of


def extractor_for(name, data, **options):
    return features.load_extractor(name, scoring_of(data), **options)


def scorer_for(data, *arguments, **options):
    return scorer.Scorer(scoring_of(data), *arguments, **options)
