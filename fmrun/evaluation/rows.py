"""A row of results, and keeping the finished ones through an interruption."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fmrun.files import read_json, write_json
from fmrun.metrics.estimate import Estimate
from fmrun.metrics.suites import Scores
from fmrun.world import World


@dataclass
class Row(Scores):
    about: dict[str, Any] = field(default_factory=dict)  # how its samples were made, and at what cost

    @property
    def title(self) -> str:
        about = self.about
        if about["solver"] is None:
            return "given samples"
        guided = f", guidance {about['guidance']:g}" if about["guidance"] != 1 else ""
        return f"{about['solver']} {about['options']}".strip() + f", {about['nfe']} NFE{guided}"


class FinishedRows:
    """Rows by a key that stands for all that decides them, in a hidden file that goes once the results are written."""

    def __init__(self, out: Path, world: World) -> None:
        self.path, self.world = out / ".finished-rows.json", world
        self.stored: dict[str, Any] = world.once(lambda: read_json(self.path) if self.path.exists() else {})

    def get(self, key: str, measure: Callable[[], Row]) -> Row:
        if key not in self.stored:
            row = measure()
            pairs = {name: [value, value.error] for name, value in row.values.items()}
            self.stored[key] = asdict(row) | {"values": pairs}
            self.world.once(lambda: write_json(self.path, self.stored))
        values = {name: Estimate(*pair) for name, pair in self.stored[key]["values"].items()}
        return Row(**self.stored[key] | {"values": values})

    def clear(self) -> None:
        self.world.once(lambda: self.path.unlink(missing_ok=True))
