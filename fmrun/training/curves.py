"""metrics.csv."""

import csv
from pathlib import Path
from statistics import fmean

from fmrun.files import atomic

Row = dict[str, float | str]
COLUMNS = ["step", "seconds", "loss", "lr"]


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


def final_loss(path: Path) -> float:
    """The mean over the last tenth of the steps."""
    rows = [row for row in read_rows(path) if row["loss"]]
    return fmean(float(row["loss"]) for row in rows if int(row["step"]) > 0.9 * int(rows[-1]["step"]))
