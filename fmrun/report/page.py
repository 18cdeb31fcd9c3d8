"""A folder of runs as one page, with its tables and figures in the formats that a paper needs."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from fmrun.errors import require
from fmrun.files import atomic
from fmrun.report import figures, formats
from fmrun.report.folders import Findings, read_folders
from fmrun.report.scores import Comparison, compare
from fmrun.report.settings import flatten, shared
from fmrun.report.tables import geometry_table, score_table, training_table
from fmrun.report.variants import Variant, columns_of, gather, is_cryptic

PLOTTED_BESIDE_THE_HEADLINE = ("sliced_w2", "recall", "solver_error")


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

    headline = [table for section in sections for table in (*section["scores"], section["geometry"])]
    headline = [table for table in (*headline, training) if table.rows]
    others = [table for section in sections for table in section["others"]]
    _write(out / "table.csv", formats.to_csv(variants, headline + others).encode())
    _write(out / "table.md", formats.to_markdown(headline).encode())
    _write(out / "table.tex", formats.to_latex(headline).encode())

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
        varied=columns_of([variant for variant in variants if variant.runs]),
        shared=shared(settings) if settings else {},
        sections=sections,
        training=training,
        loss=_publish(figures.loss_figure(trained), out / "loss.pdf") if trained else None,
        samples=_samples(variants, found),
    )
    _write(out / "report.html", page.encode())
    return out / "report.html"


def _section(comparison: Comparison, out: Path) -> dict[str, Any]:
    """One protocol's part of the page."""
    primary = comparison.primary
    leading = [metric for metric in comparison.metrics if metric in (primary, "solver_error")]
    plotted = [metric for metric in comparison.metrics if metric in (primary, *PLOTTED_BESIDE_THE_HEADLINE)]
    return {
        "dataset": comparison.data,
        "protocol": flatten(comparison.protocol),
        "scores": [score_table(comparison, metric) for metric in leading],
        "others": [score_table(comparison, metric) for metric in comparison.metrics if metric not in leading],
        "geometry": geometry_table(comparison),
        "figures": {
            metric: _publish(figures.quality_figure(comparison, metric), out / _figure_name(comparison, metric))
            for metric in plotted
        },
    }


def _figure_name(comparison: Comparison, metric: str) -> str:
    return f"{metric}-{comparison.id}.pdf".replace("/", "_")


def _samples(variants: list[Variant], found: Findings) -> list[dict[str, Any]]:
    """The first seed's picture of each variant, so that nobody has picked the best."""
    columns, samples = columns_of(variants), []
    for variant in variants:
        if paths := [path for _, run in variant.runs if (path := run.folder / "samples.png").is_file()]:
            picture, folder = _data_uri("image/png", paths[0].read_bytes()), found.name(paths[0].parent)
            with Image.open(paths[0]) as image:
                wide = image.width > 1.5 * image.height
            samples.append(
                {"variant": variant, "label": variant.label(columns), "uri": picture, "run": folder, "wide": wide}
            )
    return samples


def _publish(figure: Figure, pdf: Path) -> str:
    """Save the figure for a paper, and return it for the page."""
    _write(pdf, figures.render(figure, "pdf"))
    return _data_uri("image/svg+xml", figures.render(figure, "svg"))


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)
