"""Filling hidden cells, beside scikit-learn's IterativeImputer: python -m benchmarks.imputation [TABLE or CSV...].

A fifth of the cells of held-out rows are hidden. RMSE is in standard deviations, averaged over the columns of numbers,
and accuracy is over the hidden categories. Coverage is of the numbers' central 90% intervals, with its range by column.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import fmrun
from benchmarks import inputs
from benchmarks.harness import header, row
from benchmarks.inputs import categories, numbers

HIDDEN, ROUNDS = 0.2, 10
SIDES = {"imputer": "IterativeImputer", "strengthened": "IterativeImputer, strengthened"}


class StrengthenedImputer(IterativeImputer):
    """Predicts a dummy from the table's other columns only, and takes all its rounds.

    Otherwise it learns each dummy from its siblings, which are hidden with it, and on full rows stops after a round.
    """

    owners: np.ndarray  # the table's column behind each feature

    def _get_neighbor_feat_idx(self, n_features, feat_idx, abs_corr_mat):
        return np.flatnonzero(self.owners != self.owners[feat_idx])

    def fit(self, x):
        self.set_params(max_iter=1).fit_transform(x)
        first = self.imputation_sequence_[0]
        assert np.array_equal(first.neighbor_feat_idx, np.flatnonzero(self.owners != self.owners[first.feat_idx]))
        self.imputation_sequence_ *= ROUNDS  # on full rows, each round would fit the same regressions
        return self


def impute(train, cases, strengthened):
    """The cases, filled from standardised numbers and one-hot categories."""
    centre, scale = train[numbers(train)].mean(), train[numbers(train)].std().replace(0, 1)

    def features(rows):
        blocks = {title: ((rows[title] - centre[title]) / scale[title]).to_frame() for title in numbers(train)}
        for title in categories(train):
            blocks[title] = pd.get_dummies(rows[title], dtype=float).mask(rows[title].isna(), axis=0)
        return pd.concat(blocks, axis=1)

    x, imputer = features(train), (StrengthenedImputer if strengthened else IterativeImputer)(random_state=0)
    imputer.owners = x.columns.get_level_values(0).to_numpy()
    filled = pd.DataFrame(imputer.fit(x.to_numpy()).transform(features(cases).to_numpy()), columns=x.columns)
    guesses = {title: filled[title].idxmax(axis=1) for title in categories(train)}
    for title in numbers(train):
        guesses[title] = (filled[title][title] * scale[title] + centre[title]).clip(
            train[title].min(), train[title].max()
        )
    return inputs.typed_like(pd.DataFrame(guesses), train)


def summarise(draws, cases):
    """Each case's mean number and commonest category. Draws take the cases in turn."""
    case = np.arange(len(draws)) % len(cases)
    guesses = draws[numbers(draws)].groupby(case).mean()
    for title in categories(draws):
        guesses[title] = pd.get_dummies(draws[title]).groupby(case).sum().idxmax(axis=1)
    return inputs.typed_like(guesses, cases)


def coverage(draws, truth, hidden):
    """With ties broken at random, the truth's rank among calibrated draws is uniform, even in a discrete column."""
    titles = numbers(truth)
    true, hidden = truth[titles].to_numpy("float32"), hidden[titles]
    drawn = draws[titles].to_numpy("float32").reshape(-1, *true.shape)
    ties = np.random.default_rng(0).random(true.shape) * ((drawn == true).sum(axis=0) + 1)
    rank = ((drawn < true).sum(axis=0) + ties) / (np.isfinite(drawn).sum(axis=0) + 1)
    covered = hidden & (abs(rank - 0.5) < 0.45)
    each = covered.sum() / hidden.sum()
    return f"{covered.sum().sum() / hidden.sum().sum():.1%} ({each.min():.0%} to {each.max():.0%})"


def errors(guesses, truth, hidden, train):
    numeric, nominal = numbers(truth), categories(truth)
    squares = ((guesses[numeric] - truth[numeric]) / train[numeric].std())[hidden[numeric]] ** 2
    right = (guesses[nominal] == truth[nominal]).to_numpy()[hidden[nominal].to_numpy(bool)]
    return f"{np.sqrt(squares.mean()).mean():.3f}", f"{right.mean():.1%}" if nominal else ""


def compare(name, arguments):
    train, held_out = inputs.split(inputs.read(name))
    truth = held_out[: arguments.rows]
    hidden = truth.notna() & (np.random.default_rng(1).random(truth.shape) < HIDDEN)
    cases = truth.mask(hidden)
    header(f"{Path(name).stem}, {len(cases):,} rows", "Seconds", "RMSE", "Accuracy", "Coverage")
    for side in arguments.sides:
        started = time.perf_counter()
        if side == "fmrun":
            with tempfile.TemporaryDirectory() as folder:
                run, _ = inputs.train(train, Path(folder), ["condition=columns", *arguments.train])
                given = cases.astype(dict.fromkeys(categories(cases), object))
                draws = inputs.typed_like(fmrun.load(run).sample(arguments.draws * len(cases), given=given), train)
            title, guesses = " ".join(["fmrun", *arguments.train]), summarise(draws, cases)
            covered = coverage(draws, truth, hidden)
        else:
            title, guesses, covered = SIDES[side], impute(train, cases, side == "strengthened"), ""
        row(title, round(time.perf_counter() - started), *errors(guesses, truth, hidden, train), covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["census", "diamonds"])
    parser.add_argument("--sides", nargs="+", choices=["fmrun", *SIDES], default=["fmrun", *SIDES])
    parser.add_argument("--rows", type=int, default=2000, help="held-out rows to fill")
    parser.add_argument("--draws", type=int, default=50, help="for each row")
    parser.add_argument("--train", nargs="*", default=["minutes=2"], help="options of fmrun train")
    arguments = parser.parse_args()
    for name in arguments.tables:
        compare(name, arguments)


if __name__ == "__main__":
    main()
