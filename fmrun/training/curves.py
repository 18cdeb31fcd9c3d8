"""metrics.csv."""

import csv
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fmrun.files import atomic

Row = dict[str, float | str]
COLUMNS = ["step", "seconds", "loss", "lr"]
OVERFIT = 0.02  # a rise in val_loss, as a share of its lowest


def read_rows(path: Path) -> list[Row]:
    if not path.exists():
        return []
    # What follows the last newline is a row that a kill cut short.
    return list(csv.DictReader(path.read_text(encoding="utf-8").split("\n")[:-1]))


def write_rows(path: Path, rows: list[Row], first_columns: list[str] = COLUMNS) -> list[str]:
    columns = list(dict.fromkeys([*first_columns, *(column for row in rows for column in row)]))
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return columns


class Curves:
    """Appends rows after those up to `step`. Later ones belong to steps that a resumed run takes again."""

    def __init__(self, path: Path, step: int) -> None:
        self.path = path
        self.columns = write_rows(path, [row for row in read_rows(path) if int(row["step"]) <= step])

    def append(self, row: Row) -> None:
        if not set(row) <= set(self.columns):
            self.columns = write_rows(self.path, [*read_rows(self.path), row])
            return
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self.columns, lineterminator="\n").writerow(row)


def overfitting(steps: Sequence[int], val_losses: Sequence[float]) -> str | None:
    """A remark, if the held-out loss has ended well above its lowest."""
    lowest, step = min(zip(val_losses, steps, strict=True), default=(0, 0))
    if not step or val_losses[-1] <= lowest + OVERFIT * abs(lowest):
        return None
    return (
        f"This run overfits: val_loss rose from {lowest:.4g} at step {step} to {val_losses[-1]:.4g} at step "
        f"{steps[-1]}, so it is learning its examples by heart. checkpoints/best.ckpt holds step {step}."
    )


def val_losses(path: Path) -> tuple[list[int], list[float]]:
    rows = [row for row in read_rows(path) if row.get("val_loss")]
    return [int(row["step"]) for row in rows], [float(row["val_loss"]) for row in rows]


def final_loss(path: Path) -> float:
    """The mean over the last tenth of the steps."""
    rows = [row for row in read_rows(path) if row["loss"]]
    return fmean(float(row["loss"]) for row in rows if int(row["step"]) > 0.9 * int(rows[-1]["step"]))
