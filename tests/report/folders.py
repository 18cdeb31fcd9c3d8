"""Runs and evaluations written by hand, so that a report's numbers are known."""

import csv
import json

import yaml
from PIL import Image

from fmrun.report.folders import read_folders
from fmrun.report.page import report
from fmrun.report.scores import compare
from fmrun.report.tables import score_table
from fmrun.report.variants import gather

HISTORY = "step,seconds,loss,lr\n50,1,2.0,\n75,1.5,,0.1\n100,2,1.0,0.1\n"


def write_run(folder, model, config, command="train", teacher=None, status="finished", history=HISTORY, **extra):
    folder.mkdir(parents=True)
    record = {"format": 2, "command": command, "status": status, "argv": ["fmrun", command], "model": model}
    record |= {"teacher": teacher, "error": "The loss is <NaN>" if status == "failed" else None}
    (folder / "run.json").write_text(json.dumps(record | extra))
    (folder / "config.yaml").write_text(yaml.safe_dump({"out": str(folder), "seed": 0} | config, sort_keys=False))
    (folder / "metrics.csv").write_text(history)
    if status == "finished":
        Image.new("RGB", (4, 4)).save(folder / "samples.png")


def write_eval(folder, model, scores, protocol="aaa", solver="auto", margin=None, methods=None, **extra):
    """`scores` and `methods` are by NFE. `margin` is half of each interval's width."""
    rows = [
        {"solver": solver, "method": (methods or {}).get(nfe), "nfe": nfe, "passes": nfe, "guidance": 1.0}
        | {"w2": w2, "precision": w2 / 10}
        for nfe, w2 in scores.items()
    ]
    record = {"format": 2, "model": model, "ckpt": "somewhere", "samples": None, "n": 2000, "primary": "w2", "seed": 0}
    record |= {"protocol": {"id": protocol}, "floor": {"w2": 0.1}, "geometry": {"straightness": 0.5}, "rows": rows}
    if extra.get("format") != 1:
        record |= {"better": {"w2": "lower", "precision": "higher"}, "titles": {"w2": "W2"}}
    if margin:
        record["floor_intervals"] = {"w2": [0.08, 0.12]}
        for row in rows:
            w2, precision = row["w2"], row["precision"]
            row["intervals"] = {"w2": [w2 - margin, w2 + margin], "precision": [precision - 0.01, precision + 0.01]}
    folder.mkdir(parents=True)
    (folder / "eval.json").write_text(json.dumps(record | extra))
    return record | extra


def write_variant(root, name, seeds, config=None, **evaluation):
    """A run and an evaluation for each of `seeds`, which are scores by NFE."""
    for seed, scores in enumerate(seeds):
        write_run(root / f"{name}{seed}", f"{name}{seed}", (config or {"coupling": {"name": name}}) | {"seed": seed})
        write_eval(root / f"{name}{seed}/1-eval", f"{name}{seed}", scores, **evaluation)


def comparison(root):
    (only,) = compare(gather(read_folders(root)))
    return only


def table(root, metric="w2"):
    return score_table(comparison(root), metric)


def publish(root):
    """The page, and the lines of table.csv."""
    (root / "out").mkdir()
    page = report(root, root / "out").read_text()
    with (root / "out/table.csv").open(newline="") as file:
        return page, list(csv.DictReader(file))
