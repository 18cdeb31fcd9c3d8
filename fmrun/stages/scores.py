"""An evaluation as files, and as a table for the terminal."""

from pathlib import Path
from typing import Any

from fmrun.files import write_json
from fmrun.training.curves import write_rows


def write_evaluation(out: Path, evaluation: dict[str, Any]) -> None:
    from fmrun.stages.report.figures import plot_evaluation

    write_json(out / "eval.json", evaluation)
    floors = {f"floor_{metric}": value for metric, value in evaluation["floor"].items()}
    write_rows(out / "eval.csv", [row | floors for row in evaluation["rows"]], [])
    plot_evaluation(evaluation, out / "eval.png")


def summary(evaluation: dict[str, Any]) -> str:
    metrics = list(evaluation["floor"])

    def line(title: str, cells: list[Any]) -> str:
        texts = [f"{cell:.4g}" if isinstance(cell, float) else cell for cell in cells]
        return f"{title:<32}" + "".join(
            f"{text:>{max(12, len(name) + 2)}}" for text, name in zip(texts, metrics, strict=True)
        )

    lines = [line(f"{evaluation['n']} samples", metrics)]
    for row in evaluation["rows"]:
        title = f"{row['solver']}, {row['nfe']} NFE" if row["solver"] else "given samples"
        title += f", guidance {row['guidance']:g}" if row.get("guidance", 1) != 1 else ""
        lines.append(line(title, [row[metric] for metric in metrics]))
    lines.append(line("real data", list(evaluation["floor"].values())))
    lines += [", ".join(f"{name} {value:.4g}" for name, value in evaluation["geometry"].items())]
    return "\n".join(lines).rstrip()
