"""Runs that a release stored still sample the same, continue, and appear in a report."""

import csv
import shutil

import numpy as np
import pytest

import fmrun as library
from fmrun.cli.main import run
from fmrun.flow.choice import SolverRequest
from tests.commands import read_json, samples, stored
from tests.released import STORED


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("format1-*")))
def test_each_network_samples_the_same_and_resumes(name, tmp_path):
    run_folder = shutil.copytree(STORED / name, tmp_path / name)
    expected = np.load(run_folder / "expected.npy")
    model = library.load(run_folder, "cpu")
    sampler = model.sampler(SolverRequest({"name": "euler"}, 4))
    drawn = model.pipeline(precision="float32").solve(sampler, range(len(expected))).end
    np.testing.assert_allclose(drawn, expected, atol=1e-4)
    assert run(["train", f"resume={run_folder}", "steps=31"]) == 0
    assert stored(run_folder)["training"]["step"] == 31
    assert run(["report", f"runs={run_folder}", f"out={tmp_path / 'report'}"]) == 0


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("curved", "curved nfe=4 guidance=2"),
        ("fitted", "curved nfe=3"),
        ("export", "curved/4-export nfe=3"),
        ("student", "student nfe=4"),
        ("distilled", "distilled"),
        ("table", "table nfe=4"),
        ("latent", "latent nfe=4"),
        ("imported", "imported nfe=4"),
    ],
)
def test_each_kind_of_model_samples_the_same(fmrun, format1, name, words):
    ckpt, *options = words.split()
    drawn = samples(fmrun("sample", f"ckpt={format1 / ckpt}", "n=4", "precision=float32", *options))
    expected = np.load(format1 / "expected.npz")[name]
    assert drawn.dtype == expected.dtype
    np.testing.assert_allclose(drawn.astype(float), expected, atol=1 if drawn.dtype == np.uint8 else 1e-3)


@pytest.mark.parametrize("name", ["curved", "table", "latent"])
def test_training_is_extended(format1, name):
    assert run(["train", f"resume={format1 / name}", "steps=31"]) == 0
    assert stored(format1 / name)["training"]["step"] == 31


@pytest.mark.parametrize("name", ["student", "distilled"])
def test_an_interrupted_reflow_is_finished(format1, name):
    out = format1 / name
    finished = stored(out)["id"]
    (out / "checkpoints/last.ckpt").unlink()
    (out / "run.json").write_text((out / "run.json").read_text().replace("finished", "interrupted"))
    assert run(["reflow", f"resume={out}"]) == 0
    assert stored(out)["id"] == finished


def test_a_finished_chain_stays_as_it_is(format1):
    before = read_json(format1 / "curved/2-eval/eval.json")
    assert run(["train", f"resume={format1 / 'curved'}"]) == 0
    assert read_json(format1 / "curved/2-eval/eval.json") == before


def test_a_table_with_repeated_rows_keeps_the_split_that_it_was_trained_on(fmrun, format1):
    data = library.load(format1 / "table").data
    assert (len(data.train), len(data.test)) == (54, 6)
    fmrun("eval", f"ckpt={format1 / 'table'}", "nfe=2", "geometry=false")


def test_runs_and_scores_open_in_a_report(fmrun, format1):
    evaluation = read_json(format1 / "curved/2-eval/eval.json")
    out = fmrun("report", f"runs={format1}")
    rows = list(csv.DictReader((out / "table.csv").read_text().splitlines()))
    column = f"w2 3 NFE mean [{evaluation['protocol']['id']}]"
    assert [float(row[column]) for row in rows if row[column]] == [evaluation["rows"][1]["w2"]]
    assert "unreadable" not in (out / "report.html").read_text()
