"""Discrete flows on brackets and on a word list, beside the flow-matching package: python -m benchmarks.sequences.

Both sides train the same network for the same time. A bound is on held-out sequences, in bits per character, where the
end of a line counts as one. Both networks' bounds are taken by fmrun's estimator. Short pilots choose the peer's
loss, learning rate and strength of correctors.
"""

import argparse
import math
import random
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from flow_matching.loss import MixturePathGeneralizedKL
from flow_matching.path import MixtureDiscreteProbPath
from flow_matching.path.scheduler import PolynomialConvexScheduler
from flow_matching.solver import MixtureDiscreteEulerSolver
from flow_matching.utils import ModelWrapper

import fmrun
from benchmarks.harness import FMRUN, execute, header, row
from fmrun.data.alphabet import as_texts
from fmrun.hardware import keep_freed_memory
from fmrun.model.density import Density
from fmrun.world import World

PAIRS = ("()", "[]")
PATH = MixtureDiscreteProbPath(PolynomialConvexScheduler(n=1.0))
SAMPLES, SCORED, PILOT = 1000, 2000, 1 / 8
LOSSES, LEARNING_RATES, CORRECTORS = ("kl", "cross-entropy"), (3e-3, 1e-2), (0, 3, 10, 30)


def brackets(count, most_pairs, seed=0):
    """Of two kinds. The number of pairs is uniform from half the most, and so is the nesting given that."""
    chance, texts = random.Random(seed), []
    while len(texts) < count:
        pairs = chance.randint(most_pairs // 2, most_pairs)
        steps = chance.sample([1] * pairs + [-1] * (pairs + 1), 2 * pairs + 1)
        start = 1 + int(np.cumsum(steps).argmin())  # the cycle lemma: just this rotation stays above zero
        text, waiting = "", []
        for step in (steps[start:] + steps[:start])[:-1]:
            waiting += [chance.choice(PAIRS)] if step > 0 else []
            text += waiting[-1][0] if step > 0 else waiting.pop()[1]
        texts.append(text)
    return texts


def is_balanced(text):
    while any(pair in text for pair in PAIRS):
        text = text.replace(PAIRS[0], "").replace(PAIRS[1], "")
    return not text


def kneser_ney_bits(training, scored, order, discount):
    """Of an interpolated Kneser-Ney model, which is the strongest usual smoothing."""

    def grams(texts):
        padded = ("\0" * (order - 1) + text + "\n" for text in texts)
        return [text[start : start + order] for text in padded for start in range(len(text) - order + 1)]

    levels = [Counter(grams(training))]
    while len(levels) < order:
        levels.insert(0, Counter(gram[1:] for gram in levels[0]))
    totals, kinds = Counter(), Counter()
    for gram, count in (each for level in levels for each in level.items()):
        totals[gram[:-1]] += count
        kinds[gram[:-1]] += 1
    evenly = 1 / (1 + len(set("".join(training + scored))))

    def bits(gram):
        chance = evenly
        for size, level in enumerate(levels, 1):
            if total := totals[context := gram[-size:-1]]:
                chance = (max(level[gram[-size:]] - discount, 0) + discount * kinds[context] * chance) / total
        return -math.log2(chance)

    return np.mean([bits(gram) for gram in grams(scored)])


class Posterior(ModelWrapper):
    """fmrun's network, on the package's tokens. The last one is the mask."""

    def __init__(self, network, tokens):
        super().__init__(network)
        self.tokens = tokens

    def logits(self, x, t):
        """As fmrun does, it tells the network the share that is revealed, and keeps what is."""
        one_hot, revealed = F.one_hot(x, self.tokens + 1), x != self.tokens
        logits = self.model(one_hot[..., :-1].mT * self.tokens**0.5, revealed.float().mean(1), {}).mT
        return torch.where(revealed[..., None], 1e4 * one_hot, F.pad(logits, (0, 1), value=-1e4))

    def forward(self, x, t):
        return self.logits(x, t).softmax(-1)


def train_peer(model, minutes, loss, lr, batch_size=32):
    """With the package's path and either of its losses, AdamW, clipping, and fmrun's schedule."""
    torch.manual_seed(0)
    alphabet, network = model.modality.codec, model.spec.build_network().train()
    data = torch.searchsorted(torch.tensor(alphabet.codes.values), torch.tensor(model.data.x[model.data.train]))
    posterior, divergence = Posterior(network, alphabet.tokens), MixturePathGeneralizedKL(PATH)
    optimizer = torch.optim.AdamW(network.parameters(), lr, betas=(0.9, 0.99), fused=True)
    started = time.perf_counter()
    while (progress := (time.perf_counter() - started) / (60 * minutes)) < 1:
        optimizer.param_groups[0]["lr"] = lr * min(1, progress / 0.03, (1 - progress) / 0.7)
        x1, t = data[torch.randint(len(data), (batch_size,))], torch.rand(batch_size) * (1 - 1e-3)
        x_t = PATH.sample(torch.full_like(x1, alphabet.tokens), x1, t).x_t
        logits = posterior.logits(x_t, t)
        (divergence(logits, x1, x_t, t) if loss == "kl" else F.cross_entropy(logits.mT, x1)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    return replace(model, network=network.eval())


def peer_samples(model, count, nfe, corrector):
    alphabet = model.modality.codec
    source = F.one_hot(torch.tensor(alphabet.tokens)).float()
    solver = MixtureDiscreteEulerSolver(Posterior(model.network, alphabet.tokens), PATH, len(source), source)
    masks, grid = torch.full((count, alphabet.longest), alphabet.tokens), torch.linspace(0, 1, nfe + 1)
    parts = [solver.sample(x, None, lambda t: corrector * t * (1 - t), time_grid=grid) for x in masks.split(125)]
    return as_texts(alphabet.decode(alphabet.embed(torch.cat(parts))).numpy())


def bound(model, count=SCORED):
    density, rows = Density(model, model.data, "auto", 0, 0), model.data.shuffled(held_out=True)[:count]
    nats = torch.cat(list(density.of_rows(rows, model.cost.batch_size, World(model.device))))
    return float(-nats.mean() / density.dimensions(rows) / math.log(2))


def shares(texts, model, is_valid):
    seen = set(as_texts(model.data.x[model.data.train]))
    return f"{np.mean([is_valid(text) for text in texts]):.1%}", f"{np.mean([text not in seen for text in texts]):.1%}"


def compare(file, is_valid, arguments, folder):
    run = f"{folder}/{file.stem}"
    data = ["dataset=sequences", f"dataset.path={file}"]
    execute([*FMRUN, "train", *data, f"minutes={arguments.minutes}", f"out={run}", *arguments.train])
    model = fmrun.load(run)
    nfe = model.objective.path.usual_steps(model.spec.shape[1])
    header(f"{file.stem}, {nfe} NFE", "Bits per character", "Valid", "Not in the training data")
    row("fmrun", f"{bound(model):.3f}", *shares(model.sample(SAMPLES), model, is_valid))
    if not arguments.alone:
        few, minutes = round(PILOT * SAMPLES), arguments.minutes
        loss, lr = min(
            product(LOSSES, LEARNING_RATES), key=lambda how: bound(train_peer(model, PILOT * minutes, *how), 2 * few)
        )
        peer = train_peer(model, minutes, loss, lr)
        corrector = max(CORRECTORS, key=lambda each: sum(map(is_valid, peer_samples(peer, few, nfe, each))))
        found = shares(peer_samples(peer, SAMPLES, nfe, corrector), model, is_valid)
        row(f"flow-matching: {loss}, lr {lr}, corrector {corrector}", f"{bound(peer):.3f}", *found)
    splits = model.data.train, model.data.shuffled(held_out=True)[:SCORED]
    training, scored = (as_texts(model.data.x[rows]) for rows in splits)
    for order in (3, 5):
        best = min(kneser_ney_bits(training, scored, order, discount) for discount in (0.6, 0.75, 0.9))
        row(f"{order}-gram", f"{best:.3f}", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=["brackets", "words"])
    parser.add_argument("--words", type=Path, default="/usr/share/dict/american-english", help="Debian's wamerican")
    parser.add_argument("--pairs", type=int, default=12, help="of brackets in a string, at most")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--train", nargs="*", default=[], help="options of fmrun train")
    arguments = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        if "brackets" in arguments.tasks:
            (file := Path(folder, "brackets.txt")).write_text("\n".join(brackets(100_000, arguments.pairs)))
            compare(file, is_balanced, arguments, folder)
        if "words" in arguments.tasks:
            compare(arguments.words, set(arguments.words.read_text().split()).__contains__, arguments, folder)


if __name__ == "__main__":
    main()
