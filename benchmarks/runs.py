"""Runs of `fmrun train` that are kept, so that they can be looked at and measured again."""

import sys
from pathlib import Path

import fmrun
from benchmarks.harness import FMRUN, execute


def trained(out: Path, *settings: str):
    if not (out / "samples.png").exists():
        seconds = execute([*FMRUN, "train", *settings, f"out={out}"]).seconds
        print(f"`fmrun train` took {seconds:.0f} s for {out}.", file=sys.stderr)
    return fmrun.load(out)
