import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fmrun.errors import UserError
from fmrun.report import figures
from fmrun.report.folders import read_folders
from fmrun.report.page import report
from fmrun.report.scores import compare
from fmrun.report.settings import flatten, varying
from fmrun.report.table import format_number
from fmrun.report.tables import score_table, training_table
from fmrun.report.variants import columns_of, gather
from tests.report.folders import publish, table, write_eval, write_run


@pytest.fixture
def sweep(tmp_path):
    for coupling, scores in {"ot": (1.0, 3.0), "independent": (4.0, 8.0)}.items():
        for seed, score in enumerate(scores):
            name = f"{coupling}{seed}"
            write_run(tmp_path / name, name, {"coupling": {"name": coupling}, "steps": 100, "seed": seed})
            write_eval(tmp_path / name / "1-eval", name, {16: score / 4, 2: score})
    return tmp_path


def test_a_sweep_gives_means_and_deviations_in_every_format(sweep):
    page, rows = publish(sweep)
    assert [(row["coupling"], row["w2 2 NFE mean [aaa]"]) for row in rows] == [
        ("independent", "6.0"),
        ("ot", "2.0"),
    ]
    assert float(rows[1]["w2 2 NFE sd [aaa]"]) == pytest.approx(2**0.5)
    assert (rows[1]["w2 floor [aaa]"], rows[1]["training steps_per_second mean"]) == ("0.1", "50.0")
    markdown, latex = ((sweep / "out" / name).read_text() for name in ("table.md", "table.tex"))
    assert "| coupling | seeds | 2 NFE | 16 NFE |" in markdown
    assert "| ot | 2 | 2.00 ± 1.41 |" in markdown
    assert r"independent & 2 & 6.00 $\pm$ 2.83 &" in latex
    assert {path.name for path in (sweep / "out").glob("*.pdf")} == {"w2-aaa.pdf", "loss.pdf", "loss-by-step.pdf"}
    assert page.lstrip().startswith("<!doctype html>")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_copies_and_second_evaluations_are_not_seeds(sweep):
    write_run(sweep / "copy", "ot0", {"coupling": {"name": "ot"}, "steps": 100, "devices": 2})
    write_eval(sweep / "again", "ot0", {2: 1.0, 4: 0.7})
    scores = table(sweep)
    row = scores.rows[1]
    assert (row.values["2 NFE"].mean, row.seeds) == (2.0, 2)
    assert scores.cell(row, "4 NFE").note == "(1 of 2 seeds)"


def test_seeds_form_one_variant_however_they_were_carried_out(sweep):
    hardware = {"devices": 2, "compile": True, "shard": True, "micro_batch": 8}
    write_run(sweep / "third", "ot2", {"coupling": {"name": "ot"}, "steps": 100, "seed": 2} | hardware)
    write_eval(sweep / "third-eval", "ot2", {2: 5.0})
    _, row = table(sweep).rows
    assert (row.values["2 NFE"].mean, row.seeds) == (3.0, 3)


def test_protocols_never_share_a_column_or_a_figure(sweep):
    write_eval(sweep / "other", "ot0", {2: 99.0}, protocol="bbb")
    _, rows = publish(sweep)
    assert [row["w2 2 NFE mean [aaa]"] for row in rows] == ["6.0", "2.0"]
    assert [row["w2 2 NFE mean [bbb]"] for row in rows] == ["", "99.0"]
    assert (sweep / "out/w2-bbb.pdf").exists()


def test_tables_and_figures_name_their_data(tmp_path):
    for size in (2, 16):
        write_run(tmp_path / f"run{size}", f"model{size}", {"dataset": {"name": "gmm", "dimensions": size, "scale": 1}})
        write_eval(tmp_path / f"eval{size}", f"model{size}", {2: 1.0}, protocol=f"p{size}")
    _, second = compare(gather(read_folders(tmp_path)))
    assert "samples on gmm, dataset.dimensions=16," in score_table(second, "w2").caption
    assert figures.quality_figure(second, "w2").axes[0].get_title() == "gmm, dataset.dimensions=16"


@pytest.mark.parametrize(("second", "name"), [("/a/photos", "photos"), ("/b/copy", "folder")])
def test_a_users_data_is_named_by_its_path_if_runs_share_one(tmp_path, second, name):
    for seed, path in enumerate(["/a/photos", second]):
        write_run(tmp_path / f"run{seed}", f"model{seed}", {"dataset": {"name": "folder", "path": path}, "seed": seed})
        write_eval(tmp_path / f"eval{seed}", f"model{seed}", {2: 1.0})
    assert f"samples on {name}," in table(tmp_path).caption


def test_students_inherit_their_teachers_columns_and_seeds(sweep):
    rounds = "step,seconds,loss,round\n10,1,1,1\n20,2,1,1\n30,3,1,2\n40,4,1,2\n"
    for seed in (0, 1):
        write_run(sweep / f"ot{seed}/2-reflow", f"student{seed}", {"rounds": 1}, "reflow", f"ot{seed}")
    write_run(sweep / "later", "third", {"rounds": 2}, "reflow", "student0", history=rounds)
    training = training_table(gather(read_folders(sweep)))
    assert [(row.variant.label(training.settings), row.seeds) for row in training.rows] == [
        ("independent, train", 2),
        ("ot, train", 2),
        ("ot, reflow", 2),
        ("ot, reflow x3", 1),
    ]
    assert training.rows[-1].values["steps"].mean == 40


def test_options_that_come_with_a_name_are_not_columns():
    paths = [{"name": "linear", "sigma": 0}, {"name": "vp", "beta": 20}, {"name": "bridge", "sigma": 1}]
    assert varying([flatten({"path": path}) for path in paths]) == ["path"]
    paths.append({"name": "vp", "beta": 10})
    assert varying([flatten({"path": path}) for path in paths]) == ["path", "path.beta"]


groups = st.fixed_dictionaries({"name": st.sampled_from("ab")}, optional={"size": st.integers(0, 2)})


@given(st.lists(st.fixed_dictionaries({"net": groups}, optional={"path": groups, "lr": st.booleans()})))
def test_different_runs_never_look_alike(configs):
    runs = [flatten(config) for config in configs]
    shown = {tuple(run.get(key) for key in varying(runs)) for run in runs}
    assert len(shown) == len({frozenset(run.items()) for run in runs})


def test_an_adaptive_solver_has_one_column_over_seeds(sweep):
    for seed, nfe in enumerate((38.5, 44)):
        write_eval(sweep / f"adaptive{seed}", f"ot{seed}", {nfe: 0.2}, solver="dopri5")
    scores = table(sweep)
    assert list(scores.columns) == ["2 NFE", "16 NFE", "adaptive"]
    assert (scores.settings, scores.rows[-1].seeds) == (["coupling", "solver"], 2)


def test_evaluations_without_runs_and_runs_without_evaluations_get_rows(tmp_path):
    write_eval(tmp_path / "a", "0123456789", {4: 1.0})
    write_eval(tmp_path / "b", None, {None: 2.0}, solver=None, samples="theirs.npz", geometry={})
    write_run(tmp_path / "c", "c", {"model": "google/ddpm"}, "import", history="step,seconds,loss,lr\n")
    write_run(tmp_path / "d", "d", {}, "reflow", teacher="gone")
    _, rows = publish(tmp_path)
    assert [(row["stage"], row["run"]) for row in rows] == [
        ("import", ""),
        ("reflow", ""),
        ("checkpoint", "somewhere (01234567)"),
        ("samples", "theirs.npz"),
    ]
    assert rows[-1]["w2 samples mean [aaa]"] == "2.0"


def test_failed_unfinished_and_damaged_runs_are_listed(tmp_path):
    write_run(tmp_path / "a", None, {}, status="failed")
    write_run(tmp_path / "b", None, {}, status="running")
    write_run(tmp_path / "c", "c", {}, history="")
    write_run(tmp_path / "this report", None, {}, "report", status="running")
    write_eval(tmp_path / "d", "c", {}, format=3)
    statuses = [problem.status for problem in read_folders(tmp_path).problems]
    assert statuses == ["failed", "running", "unreadable", "unreadable"]
    assert "The loss is &lt;NaN&gt;" in publish(tmp_path)[0]


def test_a_folder_without_runs_is_a_mistake(tmp_path):
    with pytest.raises(UserError, match="missing"):
        report(tmp_path / "missing", tmp_path)


def test_a_users_text_stays_text(tmp_path):
    prompt = "=1+1 <b>a|b</b> $\\nonsense{$ 5%_\nmore"
    for index, text in enumerate((prompt, "-0.5")):
        write_run(tmp_path / str(index), f"m{index}", {"prompt": text})
        write_eval(tmp_path / f"eval{index}", f"m{index}", {1: 1.0 + index})
    page, rows = publish(tmp_path)  # as mathematics, the prompt would fail to draw
    assert columns_of(gather(read_folders(tmp_path))) == ["prompt"]
    assert "&lt;b&gt;a|b" in page and "<b>a" not in page
    assert [row["prompt"] for row in rows] == ["-0.5", f"'{prompt}"]
    assert r"| =1+1 \<b\>a\|b\</b\> \$\\nonsense{\$ 5%\_ more |" in (tmp_path / "out/table.md").read_text()
    latex = (tmp_path / "out/table.tex").read_text()
    assert r"\$\textbackslash{}nonsense\{\$ 5\%\_ more" in latex.replace(r"\penalty0{}", "")


def test_the_figure_shows_each_mean_and_the_floor(sweep):
    (comparison,) = compare(gather(read_folders(sweep)))
    (axes,) = figures.quality_figure(comparison, "w2").axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[6, 1.5], [2, 0.5], [0.1, 0.1]]
    assert list(axes.lines[0].get_xdata()) == [2, 16]
    assert axes.xaxis.get_transform().base == 2


@pytest.mark.parametrize("scores", [{1: 2.0, 4: 0.0}, {4: float("nan")}, {None: 1.0}])
def test_one_evaluation_is_drawn(tmp_path, scores):
    figures.plot_evaluation(write_eval(tmp_path / "eval", "m", scores), tmp_path / "eval.png")
    assert Image.open(tmp_path / "eval.png").format == "PNG"


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib warns of each character that it draws as a box
def test_figures_draw_any_name(tmp_path):
    for index, name in enumerate(["_a", "é猫", "\U0010fffd"]):
        write_run(tmp_path / str(index), f"m{index}", {"dataset": {"name": "狗🦄"}, "prompt": name})
        write_eval(tmp_path / f"eval{index}", f"m{index}", {1: 1.0})
    figure = figures.quality_figure(compare(gather(read_folders(tmp_path)))[0], "w2")
    assert figures.render(figure, "pdf")[0].startswith(b"%PDF")
    names = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert names[0] == "_a" and names[2:] == ["\\U0010fffd", "real data"]


def test_reporting_needs_neither_torch_nor_pyplot():
    code = "import sys, fmrun.report.page; assert not {'torch', 'matplotlib.pyplot'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_tiny_deviation_is_written_as_its_mean_is():
    assert format_number(6.9e-5, 0.048, may_vanish=True) == "0.0001" and format_number(6.9e-5, 0.048) == "6.9e-05"


def test_a_damaged_picture_costs_only_that_picture(sweep):
    (sweep / "ot0/checkpoints").mkdir()
    for name in "samples.png", "checkpoints/step-1.png", "checkpoints/step-2.png":
        (sweep / "ot0" / name).write_bytes(b"")
    page, _ = publish(sweep)
    assert "Samples of ot" in page and "Snapshots of" not in page
