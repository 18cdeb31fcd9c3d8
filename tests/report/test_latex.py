"""table.tex compiles whole, in a document that loads nothing but booktabs."""

import re
import shutil
import subprocess

import pytest

from fmrun.report.estimates import SeedMean
from fmrun.report.latex import to_latex
from fmrun.report.latex_text import SYMBOLS, escaped
from fmrun.report.table import Row, Table
from fmrun.report.variants import Variant

DOCUMENT = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
NAMES = [
    "\N{GREEK SMALL LETTER ALPHA}",
    "猫",
    "狗",
    "é",
    "è",
    "ą",
    "Å",
    "Жук",
    "🦄",
    "a\xa0b",
    "a b",
    "\x00",
    "!`",
    "a--b",
]


def table_of(settings, columns=("2 NFE",)):
    """A row for each of `settings`. Every score is another number."""
    rows = []
    for index, each in enumerate(settings):
        means = {column: 1000 + index * len(columns) + place for place, column in enumerate(columns)}
        values = {column: SeedMean(mean, 0.1, 3, (999, 9999)) for column, mean in means.items()}
        rows.append(Row(Variant(each), values, methods={columns[0]: [f"euler, shift {index % 30}"]}, copies=index == 0))
    caption, better = f"Scores on {'猫' * 30}. " + "A sentence. " * 25, dict.fromkeys(columns, "lower")
    return Table("w2", "W2", caption, list(settings[0]), rows, {column: column for column in columns}, better)


TABLES = {
    "any characters": [table_of([{"name": name} for name in [*NAMES, *SYMBOLS]], NAMES[:2])],
    "100 rows": [table_of([{"seed": str(index)} for index in range(100)])],
    "40 columns": [table_of([{"coupling": "independent"}, {"coupling": "ot"}], [f"{n} NFE" for n in range(40)])],
    "long settings": [table_of([{f"group.key{k}": f"{i}{'W' * 9 * k}" for k in range(6)} for i in range(9)])],
    "long headings": [table_of([{"a": "b"}], [f"Final loss: {'regulariser_' * count}" for count in range(8)])],
    "60 tables": [table_of([{"a": "b"}])] * 60,
}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("name", TABLES)
def test_every_score_is_set_within_the_page(tmp_path, name):
    latex = to_latex(TABLES[name])
    (tmp_path / "table.tex").write_text(latex, encoding="ascii")
    (tmp_path / "paper.tex").write_text(DOCUMENT)
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    status = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert re.findall("^!.*|Overfull.*|Float too large.*|Missing character.*", log, re.MULTILINE) == [] and status == 0
    for table in TABLES[name]:
        assert all(re.search(rf"\b{value.mean}\b", latex) for row in table.rows for value in row.values.values())


def test_different_names_stay_different():
    assert len(set(map(escaped, NAMES))) == len(NAMES)
    assert escaped("\N{GREEK SMALL LETTER ALPHA}=é, 猫") == r"$\alpha$=\'{e}, \textbackslash{}u732b"
