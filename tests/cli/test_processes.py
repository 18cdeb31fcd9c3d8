"""Several processes, signals and sweeps, through the real command."""

import os
import signal
import sys
import time
from pathlib import Path
from threading import current_thread, main_thread
from unittest.mock import Mock

import numpy as np
import pytest

from fmrun.cli.main import run
from fmrun.report.folders import read_folders
from fmrun.runs import lock, tracking
from tests.commands import TINY, assert_same_state, at_step, read_json, samples, start, stored, wait_for

LONG = [
    "steps=400",
    "batch_size=16",
    "architecture.width=16",
    "architecture.dropout=0.1",
    "checkpoint_every=25",
]


def runs_in(sweep):
    return sorted(path.name for path in sweep.glob("[!.]*") if path.is_dir())


def workers_of(process):
    def children(pid):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    return sorted(worker for server in children(process.pid) for worker in children(server))


@pytest.mark.slow
def test_a_sweep_on_two_ranks_equals_one_rank(fmrun):
    chain = ["then=[sample,eval]", "sample.batch_size=64", "eval.nfe=2", "eval.n=200", "eval.batch_size=64"]
    sweep = fmrun("train", *TINY, "-m", "coupling=independent,ot", "devices=2", "micro_batch=5", *chain)
    assert runs_in(sweep) == ["coupling=independent", "coupling=ot"]
    for coupling in ("independent", "ot"):
        one, two = fmrun("train", *TINY, f"coupling={coupling}"), sweep / f"coupling={coupling}"
        # The same gradients and the same count of updates, with micro-batches too.
        assert_same_state(one, two, tolerance=1e-5)
    assert stored(two)["training"]["optimizers"][0]["state"][0]["step"] == 12
    assert np.array_equal(samples(fmrun("sample", f"ckpt={two}", "batch_size=64")), samples(two / "1-sample"))
    alone = read_json(fmrun("eval", f"ckpt={two}", "nfe=2", "n=200", "batch_size=64") / "eval.json")
    assert alone["rows"][0]["w2"] == read_json(two / "2-eval/eval.json")["rows"][0]["w2"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
@pytest.mark.slow
def test_a_signal_to_one_rank_saves_and_a_dead_rank_ends_the_job(tmp_path):
    out = tmp_path / "run"
    process = start("train", *LONG[1:], "steps=1000000", "devices=2", f"out={out}")
    wait_for(out / "checkpoints/last.ckpt", process)
    os.kill(workers_of(process)[1], signal.SIGTERM)
    assert "To continue: fmrun train resume=" in process.communicate(timeout=60)[0]
    assert process.returncode == 128 + signal.SIGTERM
    assert read_json(out / "run.json")["status"] == "interrupted"
    last_row = (out / "metrics.csv").read_text().splitlines()[-1]
    assert stored(out)["training"]["step"] == int(last_row.split(",")[0])

    (out / "metrics.csv").unlink()
    process = start("train", f"resume={out}")
    wait_for(out / "metrics.csv", process)
    workers = workers_of(process)
    os.kill(workers[1], signal.SIGKILL)
    assert "Rank 1 died (SIGKILL)" in process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)


def test_a_killed_run_resumes_bit_for_bit(fmrun, tmp_path):
    out = tmp_path / "killed"
    process = start("train", *LONG, f"out={out}")
    wait_for(out / "checkpoints/last.ckpt", process)
    process.kill()
    process.communicate()
    assert run(["train", f"resume={out}"]) == 0
    assert_same_state(out, fmrun("train", *LONG))


def test_a_failed_job_stops_no_other_and_a_repeat_skips_the_finished(tmp_path, capsys):
    command = ["train", "-m", *TINY, "coupling=ot", "target=score,data", f"out={tmp_path}"]
    assert run(command) == 1
    summary = capsys.readouterr().out
    assert "failed       target=score" in summary
    assert "finished     target=data" in summary
    assert "target=score needs" in read_folders(tmp_path).problems[0].reason
    written = (tmp_path / "target=data/checkpoints/last.ckpt").stat().st_mtime_ns
    assert run(command) == 1
    assert "Already done" in capsys.readouterr().out
    assert run([*command, "lr=0.1"]) == 1
    assert "other settings: lr=0.1" in capsys.readouterr().err
    assert (tmp_path / "target=data/checkpoints/last.ckpt").stat().st_mtime_ns == written
    assert read_json(tmp_path / "target=data/run.json")["status"] == "finished"


def test_two_processes_cannot_write_one_run(fmrun, refused):
    out = fmrun("train", *TINY)
    with lock.locked(out):
        assert "Another process is writing" in refused("train", f"resume={out}", "steps=20")


def test_a_run_is_kept_from_machines_that_its_file_lock_misses(fmrun, refused, monkeypatch):
    out = fmrun("train", *TINY)
    monkeypatch.setattr(lock, "RENEWAL", 0.02)
    monkeypatch.setattr(lock, "EXPIRY", 1)
    monkeypatch.setattr(lock, "machine", lambda: "here" if current_thread() is main_thread() else "elsewhere")
    with lock.renewing(out / lock.LEASE):
        while not lock.holder(out / lock.LEASE).startswith("elsewhere"):
            time.sleep(0.01)
        assert "Another process is writing" in refused("train", f"resume={out}", "steps=20")
    (out / lock.LEASE).write_text("elsewhere 1")  # as a machine that died leaves it
    assert run(["train", f"resume={out}", "steps=20"]) == 0


@pytest.mark.slow
def test_submitit(fmrun):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    sweep = fmrun("train", "-m", *TINY, "seed=0,1", "hydra/launcher=submitit_local")
    assert runs_in(sweep) == ["seed=0", "seed=1"]
    assert stored(sweep / "seed=0")["id"] != stored(sweep / "seed=1")["id"]


def test_optuna(fmrun):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "lr=interval(0.001,0.01)"]
    sweep = fmrun("train", "-m", *TINY, *search)
    best = min(read_json(sweep / name / "run.json")["objective"] for name in runs_in(sweep))
    assert f"best_value: {best}" in (sweep / "optimization_results.yaml").read_text()


def test_a_signal_is_no_failure_to_wandb(monkeypatch, tmp_path):
    codes = []
    monkeypatch.setattr(tracking, "start_run", lambda job: Mock(finish=lambda exit_code: codes.append(exit_code)))
    assert run(["train", *TINY, "logger=wandb", "lr=1e9", f"out={tmp_path / 'diverged'}"]) == 1
    at_step(monkeypatch, 3, lambda ema: signal.raise_signal(signal.SIGINT))
    assert run(["train", *TINY, "logger=wandb", f"out={tmp_path / 'stopped'}"]) == 130
    assert codes == [1, 0]


def test_wandb_has_a_run_per_job_and_keeps_it_on_resuming(fmrun, monkeypatch, tmp_path):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    sweep = fmrun("train", "-m", *TINY, "seed=0,1", "logger=wandb", "logger.mode=offline")
    assert run(["train", f"resume={sweep / 'seed=0'}", "steps=14"]) == 0
    first, second = ({path.name for path in job.rglob("*.wandb")} for job in sorted(sweep.glob("seed=*")))
    assert len(first) == len(second) == 1
    assert first != second
    logged = next((sweep / "seed=1").rglob("*.wandb")).read_bytes()
    assert all(text.encode() in logged for text in (sweep.name, "train/loss", "pictures/train", "ema_power"))
