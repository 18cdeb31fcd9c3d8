"""Synthetic rows beside CTGAN, TVAE and ForestDiffusion: python -m benchmarks.tables [TABLE or CSV...].

AUC is how well boosted trees tell samples from held-out rows, and 0.5 is perfect. Closeness is the share of samples
whose nearest real row is a training row. Chance is the training rows' share of the table, and copies score 1.
Distance is the samples' median distance to the nearest training row, over that of held-out rows. Below 1 is closer.
Seconds are whole processes, of training and sampling. A CSV of your own must have no numeric identifiers.
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks import inputs, isolated
from benchmarks.harness import header, row
from benchmarks.inputs import categories, numbers

PEERS = {
    "ctgan": ("CTGAN", isolated.ctgan, {"model": "CTGAN"}),
    "tvae": ("TVAE", isolated.ctgan, {"model": "TVAE"}),
    "forest": ("ForestDiffusion", isolated.forest_diffusion, {}),
    # Its default trains on 100 noisy copies of each row, which only small tables can afford.
    "forest-light": ("ForestDiffusion, `duplicate_K=1`", isolated.forest_diffusion, {"duplicate_K": 1}),
}
SCORED_ROWS, MOST_DRAWS = 5000, 20
FEW_VALUES = 10


def auc(samples, held_out):
    """Five-fold AUC against as many samples as there are held-out rows, averaged over all such draws."""
    size, scores = len(held_out), []
    for start in range(0, len(samples) - size + 1, size):
        both = pd.concat([held_out, samples[start : start + size]])
        both = both.astype(dict.fromkeys(numbers(both), "float32"))  # or the trees would see the last bit of parsing
        trees = HistGradientBoostingClassifier(categorical_features="from_dtype", early_stopping=False, random_state=0)
        folds = StratifiedKFold(5, shuffle=True, random_state=start)
        scores += list(cross_val_score(trees, both, np.repeat([0, 1], size), cv=folds, scoring="roc_auc"))
    return float(np.mean(scores))


def closeness(samples, train, held_out):
    """(Closeness, distance). A standard deviation, another category and an empty cell are each a distance of one."""
    centre, scale = train[numbers(train)].mean(), train[numbers(train)].std().replace(0, 1)

    def points(rows):
        standard = (rows[numbers(train)] - centre) / scale
        dummies = [pd.get_dummies(rows[title], dummy_na=True) / math.sqrt(2) for title in categories(train)]
        return np.column_stack([standard.fillna(0), standard.isna(), *dummies]).astype(float)

    order = np.random.default_rng(0).permutation(len(train) + len(held_out))  # which breaks ties at random
    nearest = pairwise_distances_argmin(points(samples), points(pd.concat([train, held_out]))[order])
    ours, real = (np.median(pairwise_distances_argmin_min(points(x), points(train))[1]) for x in (samples, held_out))
    return float(np.mean(order[nearest] < len(train))), float(ours / real)


def peer_samples(function, options, train, n, limit):
    """The peers take only full columns of numbers, so they get the help that a careful user would give.

    Numbers with few values are categories. Other numbers have their gaps filled and flagged in an extra column, and
    come back within the training rows' range and with as many decimals.
    """
    levels, columns = {}, {}
    for title, column in train.items():
        if title in categories(train) or column.nunique() <= FEW_VALUES:
            columns[title, "code"], levels[title] = pd.factorize(column.astype(object), use_na_sentinel=False)
        else:
            columns[title, "number"] = column.fillna(column.median())
            if column.hasnans:
                columns[title, "empty"] = column.isna()
    x, discrete = np.column_stack(list(columns.values())), np.array([kind != "number" for _, kind in columns])
    drawn, seconds = isolated.run(function, options, limit, x=x.astype(float), discrete=discrete, n=n)
    samples = pd.DataFrame()
    for (title, kind), values in zip(columns, drawn.T, strict=True):
        if kind == "code":
            samples[title] = levels[title][values.round().astype(int)]
        elif kind == "number":
            known = train[title].dropna()
            decimals = next((digits for digits in range(15) if known.round(digits).equals(known)), 15)
            samples[title] = values.clip(known.min(), known.max()).round(decimals)
        else:
            samples[title] = samples[title].mask(values > 0.5)
    return samples, seconds


def compare(name, arguments):
    train, held_out = inputs.split(inputs.read(name))
    n = len(held_out) * min(math.ceil(SCORED_ROWS / len(held_out)), MOST_DRAWS)

    def report(side, samples, seconds):
        samples = inputs.typed_like(samples, train)
        row(
            side, seconds, *(f"{score:.3f}" for score in (auc(samples, held_out), *closeness(samples, train, held_out)))
        )

    chance = len(train) / (len(train) + len(held_out))
    title = f"{Path(name).stem}, {len(train):,} training rows"
    header(title, "Seconds", "AUC", f"Closeness (chance {chance:.3f})", "Distance")
    for side in arguments.sides:
        if side == "real":
            report("Training rows", train[:n], "")
        elif side == "fmrun":
            with tempfile.TemporaryDirectory() as folder:
                run, training = inputs.train(train, Path(folder), arguments.train)
                samples, sampling = inputs.sample(run, n, arguments.sample)
            report(" ".join(["fmrun", *arguments.train, *arguments.sample]), samples, round(training + sampling))
        else:
            title, function, options = PEERS[side]
            try:
                samples, seconds = peer_samples(function, options, train, n, arguments.limit)
            except isolated.Unfinished:
                row(title, f"unfinished after {arguments.limit}", "", "", "")
            else:
                report(title, samples, round(seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(inputs.TABLES))
    sides = ["real", "fmrun", "ctgan", "tvae", "forest"]
    parser.add_argument("--sides", nargs="+", choices=["real", "fmrun", *PEERS], default=sides)
    parser.add_argument("--train", nargs="*", default=[], help="options of fmrun train")
    parser.add_argument("--sample", nargs="*", default=[], help="options of fmrun sample")
    parser.add_argument("--limit", type=int, default=3600, help="seconds after which a peer is unfinished")
    arguments = parser.parse_args()
    for name in arguments.tables:
        compare(name, arguments)


if __name__ == "__main__":
    main()
