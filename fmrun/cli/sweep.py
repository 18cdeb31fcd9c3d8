"""A sweep's folders, and the outcome of each of its jobs."""

import gc
import math
import re
import secrets
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hydra.conf import HydraConf
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from fmrun.cli import cluster
from fmrun.errors import UserError
from fmrun.files import digest, read_json, write_json
from fmrun.runs import folder
from fmrun.runs.failures import explain
from fmrun.runs.hints import shown, suggest

LONGEST_NAME = 120


@dataclass(frozen=True)
class Sweep:
    out: Path
    varying: list[str]
    outcomes: Path  # a file per job, since jobs may run on other machines

    @classmethod
    def of(cls, out: Path, overrides: list[str]) -> Sweep:
        swept = [override for override in overrides if re.search(r"[,(]", override.partition("=")[2])]
        try:
            parsed = OverridesParser.create().parse_overrides(swept) if swept else []
        except HydraException as error:
            raise UserError(f"Can't read {getattr(error, 'override', '')!r}: {str(error).splitlines()[0]}") from None
        varying = [override.get_key_element().lstrip("+") for override in parsed if override.is_sweep_override()]
        return cls(out, varying, out / f".outcomes-{secrets.token_hex(4)}")

    def folder(self, hydra: HydraConf) -> Path:
        """Named after the values that vary."""
        varying = {*self.varying, *(key.lstrip("+") for key in hydra.sweeper.get("params") or ())}
        settings = [override.lstrip("+").partition("=") for override in hydra.overrides.task]
        name = ",".join(f"{key.rpartition('@')[2]}={value}" for key, _, value in settings if key in varying)
        safe = re.sub(r"[^\w=,.+-]+", "_", name.replace("'", ""), flags=re.ASCII)
        if safe != name.replace("'", "") or len(safe) > LONGEST_NAME:
            safe = f"{safe[-LONGEST_NAME:].lstrip('.')}-{digest(name)[:6]}"
        return self.out / (safe or "job")

    def attempt(self, command: str, out: Path, work: Callable[[], float | None]) -> float:
        """Run a job and return its score. A failure is recorded, and scores infinity."""
        outcome = {"name": out.name, "status": "interrupted", "detail": ""}
        if cluster.is_main():
            print(f"\n[{out.name}]", flush=True)
        try:
            score = work()
            outcome |= {"status": "finished", "detail": "" if score is None else f"score {score:.4g}"}
            return math.nan if score is None else score
        except Exception as error:
            message = explain(error)
            print(f"fmrun: {message}" if message else traceback.format_exc(), file=sys.stderr, flush=True)
            outcome |= {"status": "failed", "detail": (message or repr(error)).splitlines()[0]}
            if cluster.outside_size() > 1 and not isinstance(error, UserError):
                raise SystemExit(1) from None  # the other ranks are waiting for this one in the failed job
            if cluster.is_main() and not folder.holds_results(out):
                record = {"format": folder.FORMAT, "command": command, "status": "failed", "error": outcome["detail"]}
                write_json(out / folder.RECORD, record)
            return math.inf
        finally:
            if cluster.is_main():
                write_json(self.outcomes / f"{time.time_ns()}-{digest(out.name)}.json", outcome)
            gc.collect()  # Lightning's objects refer to each other, and hold the job's tensors

    def summarise(self) -> int:
        """Print each job's outcome, if there was a sweep, and return the exit status."""
        outcomes = {item["name"]: item for item in map(read_json, sorted(self.outcomes.glob("[!.]*.json")))}
        if not outcomes:
            return 0
        shutil.rmtree(self.outcomes)
        print(f"\nSweep in {shown(self.out)}:")
        width = max(map(len, outcomes))
        for item in outcomes.values():
            print(f"  {item['status']:<13}{item['name']:<{width}}  {item['detail']}".rstrip())
        unfinished = sum(item["status"] != "finished" for item in outcomes.values())
        if unfinished:
            print(
                f"{unfinished} of {len(outcomes)} jobs didn't finish. To continue, repeat the command with this out=."
            )
        print(f"Next: {suggest('report', 'runs', self.out)}", flush=True)
        return int(unfinished > 0)
