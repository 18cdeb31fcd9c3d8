"""What `eval` says of samples whose faults are known."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fmrun.options import build
from tests.commands import read_json
from tests.metrics.damage import COLUMNS, mixed_table, mixture, small_pictures

pytestmark = pytest.mark.usefixtures("no_figures")


def save(name, x, columns=(), **labels):
    if not columns:
        np.savez(f"{name}.npz", x=x, **labels)
        return f"{name}.npz"
    np.savetxt(f"{name}.csv", x, delimiter=",", header=",".join(columns), comments="")
    return f"{name}.csv"


@pytest.fixture
def evaluate(fmrun):
    def scores(real, samples, *words):
        kind = "table" if real.endswith(".csv") else "array" if real.endswith(".npz") else "folder"
        out = fmrun("eval", f"samples={samples}", f"dataset={kind}", f"dataset.path={real}", *words)
        found = read_json(out / "eval.json")
        return found | found["rows"][0] | {"said": "\n".join(found["findings"])}

    return scores


@pytest.fixture
def random():
    return np.random.default_rng(0)


def training_rows(file):
    data = build("dataset", {"name": "array", "path": file, "holdout": 0.1})
    return data.x[data.train]


def test_grey_mush_loses_to_real_pictures_although_w2_prefers_it(evaluate, random, capsys):
    x, _ = small_pictures(1400, random)
    real, mush = save("real", x[:1100]), (x.mean(0) + 0.5 * (x[1100:] - x.mean(0))).astype(np.uint8)
    good, bad = evaluate(real, save("good", x[1100:])), evaluate(real, save("mush", mush))
    assert bad["w2"] < good["w2"] and bad["better"]["w2"] is None
    assert bad["intervals"][bad["primary"]][0] > good["intervals"][good["primary"]][1]
    assert "near the floor" in good["said"] and "clearly worse" in bad["said"]
    assert bad["said"] in capsys.readouterr().out
    low, high = good["floor_intervals"][good["primary"]]
    assert low < 0.5 < high


@pytest.mark.parametrize("fault", ["negative gains", "outliers", "constant"])
def test_impossible_rows_lose_and_their_column_is_named(evaluate, random, fault):
    x, _ = mixed_table(3400, random)
    if fault == "outliers":
        x[:, 1] = random.normal(50, 10, len(x))
        x[:3, 1] = 999999
    if fault == "constant":
        x[:, 1] = 0.1
    fresh, wrong = x[3000:], x[3000:].copy()
    wrong[:, 1] += random.normal(0, {"negative gains": 200, "outliers": 170, "constant": 0.1}[fault], 400)
    real = save("real", x[:3000], COLUMNS)
    good = evaluate(real, save("good", fresh.astype(np.float32), COLUMNS))
    bad = evaluate(real, save("bad", wrong, COLUMNS))
    assert bad[bad["primary"]] > good["intervals"][good["primary"]][1]
    assert max(bad["columns"], key=lambda name: bad["columns"][name]["error"]) == "gain"
    assert "gain" in bad["said"] and "income" not in bad["said"]
    assert "No column is off" in good["said"] and "near the floor" in good["said"]


def test_smeared_clusters_are_called_worse_although_w2_misses_them(evaluate, random):
    x, _ = mixture(2, 4400, random)
    found = evaluate(save("real", x[:4000]), save("smeared", x[4000:] + random.normal(0, 0.5, (400, 2))))
    assert found["primary"] == "w2" and "but clearly worse by" in found["said"]


@pytest.mark.parametrize("repeats", ["by chance", "stored five times"])
def test_fresh_rows_are_near_the_floor_of_a_table_that_repeats_itself(evaluate, random, repeats):
    x = random.poisson(1.5, (2300, 2)) if repeats == "by chance" else random.normal(size=(2300, 2))
    real = x[:2000] if repeats == "by chance" else np.repeat(x[:2000], 5, axis=0)
    found = evaluate(save("real", real, "ab"), save("fresh", x[2000:], "ab"))
    assert found["c2st"] == pytest.approx(0.5, abs=0.05) and "near the floor" in found["said"]


def test_a_broken_pair_of_right_columns_is_named(evaluate, random):
    x, _ = mixed_table(3400, random)
    wrong = x[3000:].copy()
    random.shuffle(wrong[:, 3])
    found = evaluate(save("real", x[:3000], COLUMNS), save("bad", wrong, COLUMNS))
    assert "No column is off" in found["said"] and "hours with income" in found["said"]


@pytest.mark.parametrize(("offset", "dimensions"), [(1e12, 1), (1e12, 2), (-3e9, 5)])
def test_a_spread_far_from_the_origin_counts(evaluate, random, offset, dimensions):
    x = offset + random.normal(size=(1300, dimensions))
    real = save("real", x[:1000])
    assert "near the floor" in evaluate(real, save("good", x[1000:]))["said"]
    assert "clearly worse" in evaluate(real, save("rounded", x[1000:].astype(np.float32)))["said"]


@pytest.mark.parametrize(
    ("dimensions", "rows", "repeats", "copied"),
    [(4, 200, 5, 300), (10, 50_000, 1, 300), (2, 20_000, 1, 300), (120, 1000, 1, 30)],
    ids=["stored five times", "few of many", "in a plane", "a tenth of the samples"],
)
def test_copies_are_found_and_fresh_examples_are_cleared(evaluate, random, dimensions, rows, repeats, copied):
    x, _ = mixture(dimensions, rows + 300, random)
    real, fresh = save("real", np.repeat(x[:rows], repeats, axis=0)), x[rows:]
    copies = np.concatenate([random.permutation(training_rows(real))[:copied], fresh[copied:]])
    found = evaluate(real, save("copies", copies))
    assert "Samples are copies" in found["said"]
    assert found["copies"] == pytest.approx(copied / 300, abs=0.01)
    assert "No sign of copying" in evaluate(real, save("fresh", fresh))["said"]


def test_noisy_copies_of_a_few_pictures_are_found(evaluate, random):
    real = save("real", small_pictures(60, random)[0])
    copies = training_rows(real)[random.integers(54, size=54)] + random.normal(0, 8, (54, 8, 8, 1))
    assert "Samples are copies" in evaluate(real, save("copies", copies.clip(0, 255).astype(np.uint8)))["said"]


@pytest.mark.parametrize("kind", ["coarse columns", "collapsed beside an example"])
def test_chance_is_not_taken_for_copying(evaluate, random, kind):
    x = random.poisson(6, (2300, 4)).astype(float) if kind == "coarse columns" else random.normal(size=(2300, 2))
    real = save("real", x[:2000])
    samples = x[2000:] if kind == "coarse columns" else np.repeat(training_rows(real)[:1] + 1e-4, 300, axis=0)
    assert "Samples are copies" not in evaluate(real, save("samples", samples))["said"]


def write_labelled(layout, name, x, names):
    if layout == "array":
        return save(name, x, y=names)
    if layout == "table":
        lines = (f"{a},{b},{label}\n" for (a, b), label in zip(x, names, strict=True))
        Path(f"{name}.csv").write_text("a,b,label\n" + "".join(lines))
        return f"{name}.csv"
    for number, (point, label) in enumerate(zip(x, names, strict=True)):
        Path(name, label).mkdir(parents=True, exist_ok=True)
        picture = np.tile(128 + 12 * point, (4, 2)).clip(0, 255).astype(np.uint8)
        Image.fromarray(picture).save(f"{name}/{label}/{number}.png")
    return name


@pytest.mark.parametrize("layout", ["array", "table", "folder"])
def test_shuffled_labels_lose_obedience(evaluate, random, layout):
    x, modes = mixture(2, 500, random)
    names = np.array(["ash", "elm", "fir", "oak"])[modes]
    real, kept = write_labelled(layout, "real", x[:300], names[:300]), 300 + np.flatnonzero(modes[300:] > 0)
    good = evaluate(real, write_labelled(layout, "good", x[kept], names[kept]))  # with one class missing
    bad = evaluate(real, write_labelled(layout, "bad", x[kept], random.permutation(names[kept])))
    assert good["class_accuracy"] > 0.95 and bad["class_accuracy"] == pytest.approx(1 / 3, abs=0.12)
    assert "less than real examples" in bad["said"] and "less than real examples" not in good["said"]


def test_the_labels_that_sample_writes_are_read_by_their_names(evaluate, random):
    x, modes = mixture(2, 400, random)
    names = ["oak", "fir", "elm", "ash"]
    real = save("real", x[:300], y=np.array(names)[modes[:300]])
    Path("drawn").mkdir()
    np.savez("drawn/samples.npz", arr_0=x[300:], labels=modes[300:])
    Path("drawn/sample.json").write_text(json.dumps({"label_names": names}))
    assert evaluate(real, "drawn")["class_accuracy"] > 0.95
