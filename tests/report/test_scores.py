"""What a table may claim: which score is best, by which solver, and under which definitions."""

import numpy as np
import pytest
from scipy.stats import ttest_ind

from fmrun.report import figures
from fmrun.report.estimates import SeedMean, differ
from fmrun.report.formats import to_markdown
from fmrun.report.latex import to_latex
from fmrun.report.tables import geometry_tables
from tests.report.folders import comparison, publish, table, write_eval, write_run, write_variant


@pytest.mark.parametrize(
    ("variants", "margin", "bold"),
    [
        ([[1.0], [9.0]], None, None),
        ([[1.0], [1.1]], 0.1, None),
        ([[1.0], [1.3]], 0.1, 0),
        ([[1.0], [1.1], [9.0]], 0.1, None),
        ([[1.0, 3.0, 2.0], [2.0, 4.0, 3.0]], None, None),
        ([[3.0, 3.1, 3.2], [1.0, 1.1, 1.2]], None, 1),
        ([[1.0, 3.0, 2.0], [2.0, 4.0, 3.0]], 0.01, None),
        ([[1.0, 1.01, 1.02], [1.1, 1.11, 1.12]], 0.2, None),
        ([[1.0], [1.2, 1.5, 1.8]], None, None),
        ([[1.0], [float("nan")], [2.0]], 0.1, 0),
    ],
)
def test_only_a_lead_beyond_the_noise_is_bold(tmp_path, variants, margin, bold):
    for name, seeds in zip("abc", variants, strict=False):
        write_variant(tmp_path, name, [{2: score} for score in seeds], margin=margin)
    scores = table(tmp_path)
    assert [scores.cell(row, "2 NFE").best for row in scores.rows] == [i == bold for i in range(len(variants))]
    assert "With neither intervals nor several seeds, nothing is bold" in scores.caption


def test_seeds_are_compared_by_welchs_test():
    random = np.random.default_rng(0)
    for _ in range(100):
        sides = random.normal(0, 1, 3), random.normal(2, 0.5, 5)
        estimates = (SeedMean(side.mean(), side.std(ddof=1), len(side)) for side in sides)
        assert differ(*estimates) == (ttest_ind(*sides, equal_var=False).pvalue < 0.05)


@pytest.mark.parametrize(("better", "bold"), [("higher", [False, True]), (None, [False, False])])
def test_the_evaluation_says_which_way_is_better(tmp_path, better, bold):
    for name, score in ("a", 1.0), ("b", 5.0):
        write_variant(tmp_path, name, [{2: score}], margin=0.1, better={"precision": better})
    scores = table(tmp_path, "precision")
    assert [scores.cell(row, "2 NFE").best for row in scores.rows] == bold


def test_intervals_are_in_every_format_and_the_figure(tmp_path):
    write_variant(tmp_path, "ot", [{2: 1.0}, {2: 2.0}], margin=0.25)
    page, (row,) = publish(tmp_path)
    assert [row[f"w2 {name} [aaa]"] for name in ("2 NFE low", "2 NFE high", "floor high")] == ["1.25", "1.75", "0.12"]
    for text in page, *((tmp_path / "out" / name).read_text() for name in ("table.md", "table.tex")):
        assert "1.25,1.75" in text.replace(" ", "") and "0.080, 0.120" in text
    (axes,) = figures.quality_figure(comparison(tmp_path), "w2").axes
    assert axes.collections[-1].get_segments()[0].tolist() == [[2, 1.25], [2, 1.75]]
    assert len(axes.patches) == 1


@pytest.mark.parametrize("other", ["euler, straightened", "euler, shift 2", "fitted to this model"])
def test_cells_say_which_solver_they_used(tmp_path, other):
    write_variant(tmp_path, "independent", [{2: 2.92, 16: 1.0}], methods={2: "euler", 16: "heun"})
    write_variant(tmp_path, "ot", [{2: 2.44, 16: 1.0}], methods={2: other, 16: "heun"})
    scores = table(tmp_path)
    markdown, latex = to_markdown([scores]), to_latex([scores])
    assert "| 2 NFE | 16 NFE (c) |" in markdown and "| 2.92 (a) | 1.00 |" in markdown and "| 2.44 (b) |" in markdown
    assert f"- (a) Solver: euler.\n- (b) Solver: {other}.\n- (c) Solver: heun." in markdown
    assert r"2.44\textsuperscript{b}" in latex and rf"\textsuperscript{{b}} Solver: {other}." in latex


def test_seeds_that_used_different_solvers_say_so(tmp_path):
    write_variant(tmp_path, "independent", [{2: 1.0}], methods={2: "euler"})
    write_variant(tmp_path, "ot", [{2: 1.0}], methods={2: "euler"})
    write_run(tmp_path / "ot1", "ot1", {"coupling": {"name": "ot"}, "seed": 1})
    write_eval(tmp_path / "ot1/eval", "ot1", {2: 1.0}, methods={2: "heun"})
    page, rows = publish(tmp_path)
    assert "<sup>a,b</sup>" in page and "<sup>b</sup> Solver: heun." in page
    assert [row["method 2 NFE [aaa]"] for row in rows] == ["euler", "euler; heun"]


def test_geometry_under_other_guidance_is_no_repeat(tmp_path):
    write_run(tmp_path / "run", "m", {})
    for index, (guidance, interval) in enumerate([(4, [0, 1]), (1, [0, 1]), (4, [0.2, 0.8]), (1, [0.2, 0.8])]):
        geometry = {"paths": 64, "guidance": guidance, "straightness": float(index)}
        write_eval(tmp_path / str(index), "m", {2: 1.0}, geometry=geometry, settings={"guidance_interval": interval})
    (geometry,) = geometry_tables(comparison(tmp_path))
    assert geometry.settings == ["guidance"] and list(geometry.columns) == ["straightness"]
    found = [(row.setting("guidance"), row.values["straightness"].mean) for row in geometry.rows]
    assert found == [("1", 2.0), ("4", 0.0), ("4 on [0.2, 0.8]", 2.0)]
    (row,) = publish(tmp_path)[1]
    assert [row[f"geometry straightness{name} mean [aaa]"] for name in ("", " (guidance 4)")] == ["2.0", "0.0"]


def test_old_geometry_is_of_its_first_rows_guidance(tmp_path):
    write_run(tmp_path / "run", "m", {})
    for guidance in 1, 4:
        rows = [{"solver": "auto", "nfe": 2, "guidance": guidance, "w2": 1.0}]
        write_eval(tmp_path / str(guidance), "m", {}, format=1, rows=rows, geometry={"paths": 8, "straightness": 1.0})
    assert [row.setting("guidance") for row in geometry_tables(comparison(tmp_path))[0].rows] == ["1", "4"]


def test_a_geometry_table_has_one_count_of_paths(tmp_path):
    write_variant(tmp_path, "a", [{2: 1.0}], geometry={"paths": 256, "straightness": 1.0})
    write_variant(tmp_path, "b", [{2: 1.0}], geometry={"paths": 64, "straightness": 2.0})
    write_eval(tmp_path / "again", "a0", {2: 1.0}, geometry={"paths": 64, "straightness": 3.0})
    many, few = geometry_tables(comparison(tmp_path))
    assert "from 256 trajectories" in many.caption and "from 64 trajectories" in few.caption
    assert [[row.values["straightness"].mean for row in each.rows] for each in (many, few)] == [[1], [3, 2]]


@pytest.mark.parametrize(("old_protocol", "suffix"), [("bbb", "[bbb]"), ("aaa", "[aaa-old]")])
def test_old_scores_are_marked_and_kept_apart(tmp_path, old_protocol, suffix):
    write_eval(tmp_path / "0-old", "ot0", {2: 9.0}, protocol=old_protocol, format=1)
    write_variant(tmp_path, "ot", [{2: 1.0}])
    page, (row,) = publish(tmp_path)
    assert (row["w2 2 NFE mean [aaa]"], row[f"w2 2 NFE mean {suffix}"]) == ("1.0", "9.0")
    assert "0.1.0" in row[f"definitions {suffix}"] and "definitions [aaa]" not in row
    assert page.count("Scored under the old definitions") == 1
    captions = [line for line in (tmp_path / "out/table.md").read_text().splitlines() if line.startswith("W2 of")]
    assert ["old definitions" in caption for caption in captions] == [False, True]


@pytest.mark.parametrize("line", ["Samples are copies: 98% <match>.", "Samples are partly memorised: 98% <match>."])
def test_findings_are_shown_and_copies_come_first(tmp_path, line):
    write_variant(tmp_path, "a", [{2: 1.0}], findings=["Column é is off.", "No sign of copying."])
    write_variant(tmp_path, "b", [{2: 0.1}], findings=["Near the floor.", line])
    page, rows = publish(tmp_path)
    header, main = page.split("<main>")
    assert "98% &lt;match&gt;" in header and "No sign" not in header
    assert main.index("98%") < main.index("Near the floor.") < main.index("Column é is off.")
    assert [row["copies found [aaa]"] for row in rows] == ["", "true"]
    markdown = (tmp_path / "out/table.md").read_text()
    assert "| b | 1 † |" in markdown and "| a | 1 |" in markdown


def test_what_eval_says_of_copies_reaches_the_top_of_the_page(fmrun, tmp_path):
    """The report knows those lines by their first words."""
    data = np.random.default_rng(0).normal(size=(200, 3))
    np.save("data.npy", data)
    np.save("drawn.npy", data[:100])
    fmrun("eval", "samples=drawn.npy", "dataset=array", "dataset.path=data.npy")
    header, main = publish(tmp_path)[0].split("<main>")
    assert "Copies:" in header and "† copies" in main
