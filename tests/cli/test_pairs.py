"""Every pair of choices either trains and samples, or is refused with a reason.

Choices are read from conf/ without Hydra, which would take most of the time.
"""

import random
import re
from itertools import combinations, product

import numpy as np
import pytest
import torch
import yaml

from fmrun.cli.help import CONF
from fmrun.commands.train import Training
from fmrun.errors import UserError
from fmrun.model.choice import Method, fixed
from fmrun.runs.job import Job
from fmrun.runs.stage import Context
from fmrun.world import World
from tests.commands import settings_of
from tests.public import write_cifar_files, write_idx_files

# The groups that a pair leaves open take these. A folder of pictures has labels and captions, so it suits the most.
PLAIN = {"dataset": "folder", "source": "gaussian", "codec": "dataset", "condition": "none", "architecture": "auto"}
PLAIN |= {"interpolant": "linear", "coupling": "independent", "target": "velocity", "time": "uniform", "solver": "auto"}
GROUPS = list(PLAIN)
CHOICES = {group: sorted(path.stem for path in (CONF / group).glob("*.yaml")) for group in GROUPS}
REASONS = re.compile(
    "needs (images|labels|captions|pictures|the score|coupling=independent)|same shape|takes no classes or text"
)


@pytest.fixture(scope="module")
def small(tmp_path_factory, pictures, tiny_text_encoder, tiny_autoencoder):
    """By group and choice, the options that make it quick, and those that have no default."""
    folder, values = tmp_path_factory.mktemp("data"), np.random.default_rng(0).normal(size=(30, 2))
    write_idx_files(folder, "")
    write_cifar_files(folder)
    np.savez(folder / "x.npz", x=values, y=np.arange(30) % 2)
    (folder / "x.csv").write_text("a,b,label\n" + "".join(f"{a},{b},{a > 0}\n" for a, b in values))
    data = {name: {"size": 30} for name in ("moons", "gaussians8", "checkerboard", "scurve", "gmm")}
    data |= {name: {"path": str(folder)} for name in ("mnist", "fashion_mnist", "cifar10")}
    data |= {
        "folder": {"path": str(pictures)},
        "array": {"path": f"{folder}/x.npz"},
        "table": {"path": f"{folder}/x.csv"},
    }
    transformer = {"width": 8, "depth": 1, "heads": 1}
    return {
        "dataset": data,
        "source": data,
        "codec": {"vae": {"model": str(tiny_autoencoder)}},
        "condition": {"text": {"encoder": str(tiny_text_encoder)}},
        "architecture": {"mlp": {"width": 8}, "unet": {"width": 4}, "dit": transformer, "mmdit": transformer},
        "interpolant": {"custom": {"a": "1 - t^2", "b": "t", "g": "t * (1 - t)"}},
        "solver": {"dopri5": {"tolerance": 0.5}},
    }


def attempt(base, small, choices):
    """None if a step gives gradients and a solve gives finite samples, else the reason for refusing."""
    options = {}
    for group, name in choices.items():
        file = CONF / ("source" if group == "dataset" else group) / f"{name}.yaml"
        options[group] = yaml.safe_load(file.read_text()) | small.get(group, {}).get(name, {})
    solver = options.pop("solver")
    job = Job.of("train", base | options, [])
    try:
        training = Training(job.settings, Context(job, World(torch.device("cpu")), None))
        model = training.outcome
        sampler = fixed(Method(solver), None if solver["name"] == "dopri5" else 4, model.spec, model.flow()).sampler
    except UserError as error:
        return str(error)
    x0, x1, t, z, cond = training.stream.block(0)
    model.flow().loss(x0, x1, t, cond, z).backward()
    norm = torch.nn.utils.get_total_norm([p.grad for p in model.network.parameters() if p.grad is not None])
    assert 0 < norm < torch.inf, choices
    assert model.decode(model.draws().solve(sampler, range(1)).x).shape[1:] == model.data.x.shape[1:], choices
    return None


def test_every_pair_works_or_says_why_not(small):
    base, chance = settings_of("train", "batch_size=4"), random.Random(0)
    worked = set()
    for first, second in combinations(GROUPS, 2):
        for pair in product(*([(group, name) for name in CHOICES[group]] for group in (first, second))):
            if pair in worked:
                continue
            plain = PLAIN | dict(pair)
            if first == "source" and plain["source"] != "gaussian":
                plain["dataset"] = plain["source"]  # both ends need one shape
            # Varying the other groups settles many pairs at once. Only the plain attempt may count as a refusal.
            varied = plain | {group: chance.choice(CHOICES[group]) for group in GROUPS[5:]} | dict(pair)
            for choices in (varied, plain):
                if (reason := attempt(base, small, choices)) is None:
                    worked.update(combinations(choices.items(), 2))
                    break
            assert reason is None or REASONS.search(reason), (pair, reason)
    assert {choice for pair in worked for choice in pair} == {(g, name) for g in GROUPS for name in CHOICES[g]}
