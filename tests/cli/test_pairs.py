"""Every pair of choices either trains and samples, or is one that the manual rules out and is refused for that.

Choices are read from conf/ without Hydra, which would take most of the time.
"""

import random
from itertools import combinations, product

import numpy as np
import pytest
import torch
import yaml

from fmrun.errors import UserError
from fmrun.flow.choice import SolverRequest
from fmrun.options import CONF
from fmrun.runs.job import Job
from fmrun.training.setup import set_up
from fmrun.world import World
from tests.commands import settings_of
from tests.public import write_cifar_files, write_idx_files

# The groups that a pair leaves open take these. A folder of pictures has labels and captions, so it suits the most.
PLAIN = {"dataset": "folder", "source": "gaussian", "codec": "dataset", "condition": "none", "architecture": "auto"}
PLAIN |= {"interpolant": "linear", "coupling": "independent", "target": "velocity", "time": "uniform", "solver": "auto"}
GROUPS = list(PLAIN)
CHOICES = {group: sorted(path.stem for path in (CONF / group).glob("*.yaml")) for group in GROUPS}
CHOICES["source"].remove("sequences")  # characters can't be a source, so no pair with it would work

# The data as the fixture `small` makes it.
POINTS = {"moons", "gaussians8", "checkerboard", "scurve", "gmm", "array", "table"}
SHAPES = dict.fromkeys(POINTS, "2") | {"mnist": "28x28", "fashion_mnist": "28x28", "cifar10": "32x32x3"}
SHAPES |= {"digits": "8x8", "folder": "8x12x3"}
UNLABELLED = {"checkerboard", "scurve"}
ONE_PER_CLASS = {"mnist", "fashion_mnist", "cifar10"}
COUNTS = {"digits": 1797, "folder": 80} | dict.fromkeys(ONE_PER_CLASS, 12)
COUNTS |= dict.fromkeys(POINTS - {"array", "table"}, 10_030)  # with the held-out ones
FIXED_BY_SNAPSHOTS = ("source", "coupling", "interpolant", "target", "time", "codec")


def due_refusals(choices):
    """Words from each refusal that these choices deserve, stated without asking fmrun."""
    dataset, source, condition, network = (choices[key] for key in ("dataset", "source", "condition", "architecture"))
    target, latent = choices["target"], choices["codec"] == "vae"
    independent_noise = source == "gaussian" and choices["coupling"] == "independent"
    noisy_path = choices["interpolant"] in ("bridge", "custom")
    snapshots = condition == "snapshots"
    if dataset == "sequences":
        usual = PLAIN | {"dataset": dataset, "architecture": network, "time": choices["time"]}
        suits = choices in (usual, usual | {"condition": "class"}) and network != "diffusers"
        return [] if suits else ["dataset=sequences", "sampled by jumps", "can't be trained with"]
    rules = {
        "coupling=paired needs": choices["coupling"] == "paired" and source == "gaussian",
        "Pairs need as many": choices["coupling"] == "paired"
        and source != "gaussian"
        and COUNTS.get(source, 30) != COUNTS.get(dataset, 30),
        "needs pictures, fields": condition == "lowres" and dataset in POINTS,
        "use condition=columns": condition == "mask" and dataset == "table",
        "can't be trained with": snapshots
        and any(choices[key] not in (PLAIN[key], "scaled", "auto") for key in FIXED_BY_SNAPSHOTS),
        "has no noise": snapshots and choices["solver"] == "sde",
        "needs a table": (choices["codec"] == "scaled" or snapshots) and {dataset, source} - {"table", "gaussian"},
        "needs dataset=table": condition == "columns" and (dataset != "table" or choices["codec"] != "dataset"),
        "needs a vector": condition == "paired" and dataset != "array",
        "needs images": dataset in POINTS and network in ("unet", "dit", "mmdit", "diffusers"),
        "needs sequences": network == "transformer",
        "needs pictures": latent and bool({dataset, source} & POINTS),
        "needs labels": condition == "class" and dataset in UNLABELLED,
        "needs captions": condition == "text" and dataset != "folder",
        "takes no classes or text": network == "diffusers" and condition in ("class", "text"),
        "OT pairs only": condition == "class" and choices["coupling"] != "independent" and dataset in ONE_PER_CLASS,
        "same shape": source != "gaussian" and SHAPES[source] != SHAPES[dataset],
        "needs coupling=independent": not independent_noise
        and (target == "score" or (target != "velocity" and noisy_path)),
        "needs the score": choices["solver"] == "sde" and not independent_noise and not noisy_path,
    }
    return [words for words, applies in rules.items() if applies]


@pytest.fixture(scope="module")
def small(tmp_path_factory, pictures, tiny_text_encoder, tiny_autoencoder):
    """By group and choice, the options that make it quick, and those that have no default."""
    folder, values = tmp_path_factory.mktemp("data"), np.random.default_rng(0).normal(size=(30, 2))
    write_idx_files(folder, "")
    write_cifar_files(folder)
    np.savez(folder / "x.npz", x=values, y=np.arange(30) % 2, c=values[:, :1])
    (folder / "x.csv").write_text("a,b,label\n" + "".join(f"{a},{b},{a > 0}\n" for a, b in values))
    (folder / "x.txt").write_text("".join(f"{i**5}\t{i % 2}\n" for i in range(30)))
    (folder / "x.days.csv").write_text("a,time\n" + "".join(f"{a},{i % 2}\n" for i, a in enumerate(values[:, 0])))
    data = {name: {"size": 30} for name in ("moons", "gaussians8", "checkerboard", "scurve", "gmm")}
    data |= {name: {"path": str(folder)} for name in ("mnist", "fashion_mnist", "cifar10")}
    data |= {
        "folder": {"path": str(pictures)},
        "array": {"path": f"{folder}/x.npz"},
        "table": {"path": f"{folder}/x.csv"},
        "sequences": {"path": f"{folder}/x.txt"},
    }
    transformer = {"width": 8, "depth": 1, "heads": 1}
    return {
        "dataset": data,
        "source": data,
        "codec": {"vae": {"model": str(tiny_autoencoder)}},
        "condition": {"text": {"encoder": str(tiny_text_encoder)}},
        "architecture": {
            "mlp": {"width": 8},
            "resnet": {"width": 8},
            "unet": {"width": 4},
            "dit": transformer,
            "mmdit": transformer,
            "transformer": transformer,
        },
        "interpolant": {"custom": {"a": "1 - t^2", "b": "t", "g": "t * (1 - t)"}},
        "solver": {"dopri5": {"tolerance": 0.5}},
    }


def attempt(base, small, choices):
    """None if a step gives gradients and a solve gives finite samples, else the reason for refusing."""
    options = {}
    for group, name in choices.items():
        file = CONF / ("source" if group == "dataset" else group) / f"{name}.yaml"
        options[group] = yaml.safe_load(file.read_text()) | small.get(group, {}).get(name, {})
    if (choices["dataset"], choices["condition"]) == ("table", "snapshots"):
        options["dataset"]["path"] = options["dataset"]["path"].replace(".csv", ".days.csv")
    solver = options.pop("solver")
    options |= {"objective": {"name": "discrete"}} if choices["dataset"] == "sequences" else {}
    job = Job.of("train", base | options)
    try:
        model, stream, _ = set_up(job.settings, World(torch.device("cpu")), None)
        sampler = model.sampler(SolverRequest(solver, None if solver["name"] == "dopri5" else 4))
    except UserError as error:
        return str(error)
    x0, x1, t, z, cond, _ = stream.block(0)
    model.flow().loss(x0, x1, t, cond, z).backward()
    norm = torch.nn.utils.get_total_norm([p.grad for p in model.network.parameters() if p.grad is not None])
    assert 0 < norm < torch.inf, choices
    assert model.pipeline().solve(sampler, range(1)).samples.shape[1:] == model.data.x.shape[1:], choices
    return None


@pytest.mark.slow
def test_every_pair_works_unless_it_must_be_refused(small):
    base, chance = settings_of("train", "batch_size=4"), random.Random(0)
    worked = set()
    for first, second in combinations(GROUPS, 2):
        for pair in product(*([(group, name) for name in CHOICES[group]] for group in (first, second))):
            if pair in worked:
                continue
            plain = PLAIN | dict(pair)
            if first == "source" and plain["source"] != "gaussian":
                plain["dataset"] = plain["source"]  # both ends need one shape
            # Varying the other groups settles many pairs at once.
            varied = plain | {group: chance.choice(CHOICES[group]) for group in GROUPS[5:]} | dict(pair)
            for choices in (varied, plain):
                reason, due = attempt(base, small, choices), due_refusals(choices)
                if choices["condition"] in ("lowres", "mask", "paired") and "OT pairs only" in str(reason):
                    continue  # whether any two conditions are alike is up to the data
                if not due:
                    assert reason is None, choices
                    worked.update(combinations(choices.items(), 2))
                    break
                assert reason and any(words in reason for words in due), (choices, reason, due)
    assert {choice for pair in worked for choice in pair} == {(g, name) for g in GROUPS for name in CHOICES[g]}
