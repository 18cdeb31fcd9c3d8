"""A folder of runs as one page, with its tables and figures in the formats that a paper needs."""

import re
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fmrun.errors import require
from fmrun.files import atomic, digest
from fmrun.report import figures, formats
from fmrun.report.findings import findings_of
from fmrun.report.folders import NAMED_LOSS, read_folders
from fmrun.report.latex import to_latex
from fmrun.report.pictures import data_uri, sample_pictures, snapshot_pictures
from fmrun.report.scores import OLD_DEFINITIONS, Comparison, compare
from fmrun.report.settings import flatten, shared
from fmrun.report.table import COPIES_MARK
from fmrun.report.tables import geometry_tables, score_table, training_table
from fmrun.report.variants import Variant, columns_of, gather, is_cryptic

TABLED_BESIDE_THE_HEADLINE = ("class_accuracy", "prompt_match", "psnr", "ssim", "rmse", "diversity", "solver_error")
PLOTTED_BESIDE_THE_HEADLINE = ("sliced_w2", "recall", "column_error", *TABLED_BESIDE_THE_HEADLINE)


def report(runs: Path, out: Path) -> Path:
    """Write report.html, table.csv, table.md, table.tex and PDF figures into `out`. Returns the page."""
    found = read_folders(runs)
    require(
        found.runs or found.evaluations or found.problems,
        f"runs={str(runs)!r} holds no runs. Point it at a folder that fmrun train or fmrun eval wrote into.",
    )
    variants = gather(found)
    sections = [_section(comparison, out) for comparison in compare(variants)]
    training = training_table(variants)
    trained = [row.variant for row in training.rows]

    headline = [table for section in sections for table in (*section["scores"], *section["geometry"])]
    headline = [table for table in (*headline, training) if table.rows]
    others = [table for section in sections for table in section["others"]]
    _write_text(out / "table.csv", formats.to_csv(variants, headline + others))
    _write_text(out / "table.md", formats.to_markdown(headline))
    _write_text(out / "table.tex", to_latex(headline))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fmrun.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["colour"] = figures.colour
    environment.tests["cryptic"] = is_cryptic
    settings = [variant.settings for variant in variants if variant.runs]
    page = environment.get_template("page.html").render(
        name=runs.resolve().name,
        found=found,
        run_folders={run.folder for run in found.runs},
        copies_mark=COPIES_MARK,
        varied=columns_of([variant for variant in variants if variant.runs]),
        shared=shared(settings) if settings else {},
        sections=sections,
        training=training,
        losses=_loss_figures(trained, out),
        samples=sample_pictures(variants, found),
        snapshots=snapshot_pictures(trained),
    )
    _write_text(out / "report.html", page)
    return out / "report.html"


def _section(comparison: Comparison, out: Path) -> dict[str, Any]:
    """One protocol's part of the page."""
    primary = comparison.primary
    leading = [metric for metric in comparison.metrics if metric in (primary, *TABLED_BESIDE_THE_HEADLINE)]
    beside = [metric for metric in PLOTTED_BESIDE_THE_HEADLINE if comparison.better.get(metric)]
    plotted = [metric for metric in comparison.metrics if metric in (primary, *beside)]
    return {
        "dataset": comparison.data,
        "id": comparison.id,
        "definitions": OLD_DEFINITIONS if comparison.old else None,
        "findings": findings_of(comparison),
        "protocol": flatten(comparison.protocol),
        "scores": [score_table(comparison, metric) for metric in leading],
        "others": [score_table(comparison, metric) for metric in comparison.metrics if metric not in leading],
        "geometry": geometry_tables(comparison),
        "figures": {
            metric: _publish(figures.quality_figure(comparison, metric), out / _figure_name(comparison, metric))
            for metric in plotted
        },
    }


def _figure_name(comparison: Comparison, metric: str) -> str:
    return f"{metric}-{comparison.id}.pdf".replace("/", "_")


def _loss_figures(variants: list[Variant], out: Path) -> dict[str, str]:
    """By title: each column of metrics.csv against seconds, and against steps."""
    histories = [run.history.dropna(axis=1, how="all") for variant in variants for _, run in variant.runs]
    columns = dict.fromkeys(column for history in histories for column in history if column not in ("step", "seconds"))
    return {
        f"{column} against {name}": _publish(
            figures.loss_figure(variants, column, clock), out / _loss_file(column + suffix)
        )
        for column in columns
        for clock, name, suffix in (("seconds", "time", ""), ("step", "steps", "-by-step"))
    }


def _loss_file(column: str) -> str:
    """A name that any file system takes, and that no other loss shares."""
    name = column.replace(NAMED_LOSS, "loss-", 1)
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return f"{safe}.pdf" if safe == name else f"{safe}-{digest(name)[:6]}.pdf"


def _publish(figure: Figure, pdf: Path) -> str:
    """Save the figure for a paper, and return it for the page."""
    for_paper, for_page = figures.render(figure, "pdf", "svg")
    _write(pdf, for_paper)
    return data_uri("image/svg+xml", for_page)


def _write_text(path: Path, text: str) -> None:
    _write(path, text.encode(errors="backslashreplace"))  # a folder's name need not be UTF-8


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)
