"""TorchCFM's normalised path energy on the data, starts and measure of fmrun's: python -m benchmarks.energy RUN..."""

import sys
from collections import deque
from itertools import islice
from statistics import mean, stdev

import torch
from torchcfm.conditional_flow_matching import ConditionalFlowMatcher

import fmrun
from benchmarks import peers
from benchmarks.harness import header, row
from benchmarks.points import batches
from fmrun.evaluation.geometry import ENERGY_SAMPLES, MOST_PATHS, STEPS
from fmrun.metrics.geometry import measure_paths, normalised_path_energy
from fmrun.metrics.scorer import Scorer
from fmrun.modalities import scoring_of

TRAINING_STEPS = 4000  # twice fmrun's default
MATCHERS = {"independent": ConditionalFlowMatcher(sigma=0.0), "ot": peers.EXACT_OT}


def measure(model, matcher, seed):
    torch.manual_seed(seed)
    data, source = model.data, model.spec.source and model.source
    targets = batches(torch.from_numpy(data.x[data.train]))
    if source:
        pairs = zip(batches(torch.from_numpy(source.x[source.train])), targets, strict=True)
    else:
        pairs = ((torch.randn_like(x1), x1) for x1 in targets)
    (average,) = deque(peers.train(peers.Perceptron(), islice(pairs, TRAINING_STEPS), matcher), maxlen=1)
    states = peers.midpoint_states(average, model.starting_points(0)(range(MOST_PATHS)), STEPS)
    real = torch.from_numpy(data.x[data.shuffled()[: ENERGY_SAMPLES * MOST_PATHS]])
    energy = normalised_path_energy(measure_paths(states)["path_energy"], states[0], real)
    scoring = scoring_of(data)
    scorer = Scorer(scoring, scoring.raw, MOST_PATHS, 0)
    return energy, float(scorer.quality(scorer.embed(states[-1])).values["w2"])


def main(runs):
    header("Data of", "Coupling", "Normalised path energy", "W2")
    for run in runs:
        model = fmrun.load(run, "cpu")
        for coupling, matcher in MATCHERS.items():
            columns = zip(*(measure(model, matcher, seed) for seed in range(3)), strict=True)
            row(run, coupling, *(f"{mean(values):.3f} ± {stdev(values):.3f}" for values in columns))


if __name__ == "__main__":
    main(sys.argv[1:])
