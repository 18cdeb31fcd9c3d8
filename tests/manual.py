"""The manual's code blocks, and its commands at a reduced size."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
OWN_CODE = [ROOT / "docs/losses.md", ROOT / "docs/extending.md"]  # whose commands need the files that they show
BRIEFLY = {
    "train": {"steps": 2, "batch_size": 4},
    "reflow": {"steps": 2, "batch_size": 4, "nfe": 2},
    "distill": {"steps": 2, "batch_size": 4, "teacher_nfe": 2},
    "sample": {"n": 4},
    "eval": {"n": 4, "geometry": "false"},
    "tune": {"steps": 2, "batch_size": 4},
}
# These replace a value only where a command gives one.
SMALLER = {"dataset.size": 16, "coupling.batch_size": 8, "devices": 1, "hydra.sweeper.n_trials": 2}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, r"\w*") for line in block.splitlines() if line.startswith("fmrun ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def reduced(words):
    """The same command with seconds of work in it. A sweep keeps the last value of each list."""
    command, flags = words[0], [word for word in words[1:] if "=" not in word]
    values = dict(word.split("=", 1) for word in words[1:] if "=" in word)
    if "-m" in flags:
        values = {key: re.sub(r"^([\w.]+,)+", "", value) for key, value in values.items()}
    values.pop("minutes", None)
    values |= {key: value for key, value in SMALLER.items() if key in values}
    if "resume" in values:
        return [command, *(f"{key}={value}" for key, value in (values | {"steps": 3}).items())]
    values |= BRIEFLY.get(command, {})
    curves = ["nfe"] if command == "eval" else ["eval.nfe"] if "eval" in values.get("then", "") else []
    if "samples" not in values and "distill" not in values and "distill" not in f"{command} {values.get('then')}":
        values = dict.fromkeys(curves, 2) | values
    for stage in re.findall(r"\w+", values.get("then", "")):
        values |= {f"{stage}.{key}": value for key, value in BRIEFLY[stage].items()}
    if "architecture.size" in values:
        values["architecture.width"] = 8
    if "samples" in values:
        del values["geometry"]
    return [command, *flags, *(f"{key}={value}" for key, value in values.items())]
