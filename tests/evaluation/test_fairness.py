"""Models that are compared are measured alike, and only by what is known of them."""

import numpy as np
import pytest

from fmrun.cli.main import run
from fmrun.errors import Interrupted
from fmrun.evaluation.model import Evaluation
from tests.commands import TINY, read_json

QUICK = ["n=40", "geometry=false"]
QUICKER = [*QUICK, "features=none", "reference_nfe=20"]

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("path", ["interpolant=trig", "interpolant=vp"])
def test_couplings_get_the_same_solvers_and_one_is_what_sample_uses(fmrun, path):
    methods = []
    for coupling in ("independent", "ot"):
        model = fmrun("train", *TINY, *path.split(), f"coupling={coupling}")
        out = fmrun("eval", f"ckpt={model}", "nfe=[4,16]", *QUICKER)
        rows = read_json(out / "eval.json")["rows"]
        methods.append([(row["options"], row["nfe"], row["method"]) for row in rows])
        used = read_json(fmrun("sample", f"ckpt={model}", "nfe=4", "n=4") / "sample.json")["solver"]
        assert used in [row["method"] for row in rows if row["nfe"] == 4]
        best = [min(row["solver_error"] for row in rows if row["nfe"] == nfe) for nfe in (4, 16)]
        assert read_json(out / "run.json")["objective"] == pytest.approx(np.mean(best))
    assert methods[0] == methods[1]
    assert ["straightened" in method for _, _, method in methods[0]] == [False, False, True]


def test_geometry_states_its_guidance_and_counts_paths_by_the_data(fmrun, monkeypatch):
    model, found = fmrun("train", *TINY, "dataset=gaussians8", "condition=class"), []
    for batch_size, guidance in ((4096, 1), (1000, 4)):
        monkeypatch.setattr("fmrun.model.cost.Cost.batch_size", batch_size)  # as for a larger network
        words = [f"ckpt={model}", "nfe=1", f"guidance={guidance}", "features=none", "reference_nfe=2"]
        found.append(read_json(fmrun("eval", *words) / "eval.json"))
    assert [each["geometry"]["guidance"] for each in found] == [1, 4]
    assert found[0]["geometry"]["paths"] == found[1]["geometry"]["paths"]
    assert found[0]["protocol"]["id"] == found[1]["protocol"]["id"]


def test_a_class_model_is_scored_on_obeying(fmrun):
    words = ["dataset=gaussians8", "dataset.size=1000", "condition=class", "architecture.width=32"]
    model = fmrun("train", *words, "steps=150")
    out = fmrun("eval", f"ckpt={model}", "nfe=8", "guidance=[0,1]", "n=200", "geometry=false")
    ignoring, obeying = read_json(out / "eval.json")["rows"]
    assert ignoring["class_accuracy"] < 0.3 and obeying["class_accuracy"] > 0.8


def test_a_text_model_is_scored_on_obeying_held_out_captions_too(fmrun, pictures, tiny_text_encoder):
    words = ["dataset=folder", f"dataset.path={pictures}", "condition=text", f"condition.encoder={tiny_text_encoder}"]
    model = fmrun("train", *words, "steps=1", "batch_size=4")
    found = read_json(fmrun("eval", f"ckpt={model}", "nfe=1", *QUICK) / "eval.json")
    assert found["floor"]["prompt_match"] == 1 and found["rows"][0]["prompt_match"] < 0.8


@pytest.mark.parametrize("change", ["holdout", "more rows", "reordered", "none"])
def test_what_needs_the_split_is_left_out_without_it(fmrun, change):
    x = np.random.default_rng(0).normal(size=(150, 2))
    np.save("x.npy", x[:100])
    np.save("anew.npy", {"more rows": x, "reordered": x[:100][::-1]}.get(change, x[:100]))
    model = fmrun("train", "dataset=array", "dataset.path=x.npy", "steps=2")
    anew = ["dataset=array", "dataset.path=anew.npy", *["dataset.holdout=0.3"] * (change == "holdout")]
    found = read_json(fmrun("eval", f"ckpt={model}", *anew, "nfe=1", "likelihood=true", *QUICK) / "eval.json")
    claims = ["memorisation" in found["rows"][0], "copies" in found["rows"][0], "nll" in found["geometry"]]
    claims += [found["protocol"]["reference"]["split"] == "test", "left out" not in " ".join(found["findings"])]
    assert claims == [change == "none"] * 5


@pytest.mark.parametrize(("again", "measured"), [([], [4]), (["seed=1"], [1, 2, 4]), (["solver=euler"], [1, 2, 4])])
def test_an_interrupted_evaluation_keeps_the_rows_that_still_apply(fmrun, trained, monkeypatch, again, measured):
    words, seen, measure = ["eval", f"ckpt={trained}", "nfe=[1,2,4]", *QUICKER], [], Evaluation.row

    def row(self, model, point, *rest, **options):
        seen.append(len(point.sampler.grid) - 1)
        if seen == [1, 2, 4]:
            raise Interrupted(2)
        return measure(self, model, point, *rest, **options)

    expected = fmrun(*words, *again)
    monkeypatch.setattr(Evaluation, "row", row)
    assert run([*words, "out=cut"]) != 0
    out = expected.with_name("cut")
    fmrun(*words, *again, out=out)
    assert seen[3:] == measured
    first, second = ([row["intervals"] for row in read_json(each / "eval.json")["rows"]] for each in (expected, out))
    assert first == second
    assert {file.name for file in out.iterdir()} == {file.name for file in expected.iterdir()}


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("n=100000000", "n=1000000 or fewer"),
        ("n=50000000 features=none reference_nfe=99", "n=1000000 or fewer"),
        ("n=1000000 batch_size=1000000", "batch_size=1000000 is too large"),
    ],
)
def test_absurd_sizes_are_refused(refused, trained, words, remedy):
    assert remedy in refused("eval", f"ckpt={trained}", *words.split())


def test_slow_work_shows_its_progress(fmrun, trained, monkeypatch, capsys):
    monkeypatch.setattr("fmrun.progress.SECONDS_BETWEEN_LINES", 0)
    fmrun("eval", f"ckpt={trained}", "nfe=1", "n=40", "reference_nfe=4")
    said = capsys.readouterr().err
    assert all(step in said for step in ("Solving accurately", "Scoring", "Looking for copies", "Trajectories"))
