"""Which weights are variants, and what is shown of their training."""

import pytest

from fmrun.report import figures
from fmrun.report.folders import read_folders
from fmrun.report.tables import training_table
from fmrun.report.variants import gather
from tests.report.folders import publish, table, write_eval, write_run

HISTORY = "step,seconds,loss\n" + "".join(f"{step},{step / 10},{100 / step}\n" for step in range(10, 101, 10))


def write_extended(folder, budgets, steps, seed=0, **options):
    """A run that finished each of `budgets` in turn, all but the last at these steps. Its models are named by them."""
    *earlier, last = [{"steps": None, "minutes": None, "seed": seed} | budget for budget in budgets]
    snapshots = [
        {"step": step, "model": f"{seed}-{step}", "config": config} for step, config in zip(steps, earlier, strict=True)
    ]
    write_run(folder, f"{seed}-100", last, history=HISTORY, snapshots=snapshots, **options)
    for step in (*steps, 100):
        write_eval(folder / f"eval{step}", f"{seed}-{step}", {2: 1 / step})


@pytest.mark.parametrize(
    ("budgets", "steps"),
    [
        ([{"steps": 40}, {"steps": 100}], [40]),
        ([{"minutes": 1.0}, {"minutes": 2.0}], [40]),
        ([{"steps": 20}, {"minutes": 1.0}, {"steps": 100}], [20, 50]),
    ],
)
def test_earlier_and_extended_weights_are_named_by_their_steps(tmp_path, budgets, steps):
    write_extended(tmp_path / "run", budgets, steps)
    scores, training = table(tmp_path), training_table(gather(read_folders(tmp_path)))
    assert "steps" in scores.settings
    found = [(row.setting("steps"), row.values["2 NFE"].mean) for row in scores.rows]
    assert found == [(str(step), 1 / step) for step in (*steps, 100)]
    found = [(row.values["seconds"].mean, row.values["final_loss"].mean) for row in training.rows]
    assert found == [(step / 10, 100 / step) for step in (*steps, 100)]


def test_seeds_of_a_budget_in_minutes_stay_one_variant(tmp_path):
    for seed, step in enumerate((40, 50)):
        write_extended(tmp_path / str(seed), [{"minutes": 1.0}, {"minutes": 2.0}], [step], seed)
    assert [(row.setting("steps"), row.seeds) for row in table(tmp_path).rows] == [("40 to 50", 2), ("100", 2)]


def test_an_extended_run_is_no_repeat_of_one_made_in_one_go(tmp_path):
    write_extended(tmp_path / "run", [{"steps": 40}, {"steps": 100}], [40])
    write_run(tmp_path / "whole", "whole", {"steps": 100, "minutes": None, "seed": 1})
    page, rows = publish(tmp_path)
    assert [(row["steps"], row["extended_from"]) for row in rows] == [("40", ""), ("100", "40 steps"), ("100", "")]
    assert "2 runs" in page and page.count('alt="Samples of') == 2


def test_earlier_weights_outlast_a_failed_extension(tmp_path):
    write_extended(tmp_path / "run", [{"steps": 40}, {"steps": 100}], [40], status="failed")
    found = read_folders(tmp_path)
    assert [run.model for run in found.runs] == ["0-40"] and len(found.problems) == 1


def test_named_losses_are_shown_by_name(tmp_path):
    history = "step,seconds,loss,lr,loss_flow,loss_KL/猫\n1,1,9,0.1,8,1\n2,2,5,0.1,3,2\n"
    write_run(tmp_path / "mine", "a", {"objective": {"name": "mine"}}, history=history)
    write_run(tmp_path / "plain", "b", {})
    _, rows = publish(tmp_path)
    assert [row["training final_loss_KL/猫 mean"] for row in rows] == ["", "2.0"]
    assert "| Final loss | Final loss: flow | Final loss: KL/猫 |" in (tmp_path / "out/table.md").read_text()
    assert len(list((tmp_path / "out").glob("loss*.pdf"))) == 6
    (axes,) = figures.loss_figure(gather(read_folders(tmp_path)), "loss_flow").axes
    assert axes.get_ylabel() == "Loss: flow" and [list(line.get_ydata()) for line in axes.lines] == [[8, 3]]


def test_a_variant_has_the_settings_that_were_in_effect(tmp_path):
    runs = [("auto", "bfloat16"), ("bfloat16", "bfloat16"), ("auto", "float32")]
    for seed, (asked, used) in enumerate(runs):
        write_run(tmp_path / str(seed), str(seed), {"precision": asked, "seed": seed}, resolved={"precision": used})
    variants = gather(read_folders(tmp_path))
    assert [(each.settings["precision"], len(each.runs)) for each in variants] == [("bfloat16", 2), ("float32", 1)]


def test_an_old_run_and_an_equal_new_one_are_one_variant(tmp_path):
    old = {"architecture": {"name": "mlp"}, "interpolant": {"name": "linear"}, "precision": "auto"}
    new = old | {"architecture": {"name": "mlp", "shortcut": False}, "objective": {"name": "flow_matching"}, "seed": 1}
    write_run(tmp_path / "old", "old", old, format=1)
    write_run(tmp_path / "new", "new", new, resolved={"precision": "float32"})
    (variant,) = gather(read_folders(tmp_path))
    assert len(variant.runs) == 2


def test_a_folder_name_need_not_be_utf8(tmp_path):
    write_run(tmp_path / "caf\udce9", None, {}, status="failed")
    assert "caf\\udce9" in publish(tmp_path)[0]
