"""Help, read from the config files, so that it can't disagree with them."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

CONF = Path(str(files("fmrun.conf")))
SUMMARIES = {
    "train": "Train a flow",
    "sample": "Draw samples from a model",
    "eval": "Measure quality against the number of evaluations (NFE)",
    "reflow": "Straighten a model, so that one to four steps suffice",
    "tune": "Fit a few-step solver to a model",
    "report": "Turn a folder of runs into one page, with tables and figures",
    "import": "Convert a diffusers DDPM into a flow",
    "export": "Write a model as safetensors, for sharing",
}


def overview() -> str:
    commands = "\n".join(f"  {name:<8}{summary}" for name, summary in SUMMARIES.items())
    return f"""\
fmrun runs experiments in flow matching, stochastic interpolants and rectified flow.

Usage: fmrun COMMAND [key=value ...]

{commands}

Examples:
  fmrun train interpolant=linear coupling=ot
  fmrun sample ckpt=RUN nfe=4
  fmrun train -m interpolant=linear,trig seed=0,1 then=[eval]

`fmrun COMMAND --help` lists its options. For tab completion: eval "$(fmrun -sc install=bash)\""""


def command_help(command: str) -> str:
    text = (CONF / f"{command}.yaml").read_text(encoding="utf-8")
    examples = re.findall(r"^# (fmrun .*)", text, re.MULTILINE)
    # A later file's default replaces an earlier one's.
    entries = {key: (kind, line) for kind, key, line in read(command)}.values()
    groups, settings = ([line for kind, line in entries if kind == wanted] for wanted in ("group", "setting"))
    sections = {"Examples": examples, "Choices, the default first": groups, "Settings, with their defaults": settings}
    body = "".join(
        f"\n{title}:\n" + "".join(f"  {line}\n" for line in lines) for title, lines in sections.items() if lines
    )
    return (
        f"fmrun {command}: {SUMMARIES[command]}.\n{body}\n"
        "A choice has settings of its own, such as dataset.path; --cfg job shows them all.\n"
        "-m sweeps over values separated by commas. --config-dir DIR adds choices of your own."
    )


def read(name: str) -> Iterator[tuple[str, str, str]]:
    """(kind, key, help) for the groups and settings of a config file and its includes, but not chained stages."""
    for line in (CONF / f"{name}.yaml").read_text(encoding="utf-8").splitlines():
        if include := re.fullmatch(r"  - /?([a-z][\w/]*)(@_here_)?", line):
            yield from read(include[1])
        elif group := re.fullmatch(r"  - /?(?:source@)?(\w+): (\w+)", line):
            options = {path.stem for path in (CONF / group[1]).glob("*.yaml")} - {group[2]}
            yield "group", group[1], f"{group[1]:<14}{', '.join([group[2], *sorted(options)])}"
        elif setting := re.fullmatch(r"(\w+): (.*?)  # (.*)", line):
            yield "setting", setting[1], f"{setting[1] + '=' + setting[2].replace(' ', ''):<27} {setting[3]}"
