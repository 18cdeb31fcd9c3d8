"""Processes that a launcher starts, and systems other than Linux."""

import os
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

import fmrun as library
from fmrun import hardware
from fmrun.cli import cluster
from fmrun.world import World
from tests.commands import TINY, read_json, stored

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.slow
def test_two_torchrun_nodes_train_one_run_and_only_on_the_same_data(tmp_path):
    """Each node has its own working directory. In the second and third jobs of the sweep, their files differ."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = ["-m", "fmrun", "train", "-m", *TINY[:2], "nodes=2", "dataset=array", f"out={tmp_path / 'sweep'}"]
    command += ["dataset.path=same.npy,values.npy,labels.npz"]
    environment = os.environ | LOOPBACK
    nodes, x = [], np.random.default_rng(0).normal(size=(50, 2))
    for node in (0, 1):
        (home := tmp_path / str(node)).mkdir()
        np.save(home / "same.npy", x)
        np.save(home / "values.npy", x + node)
        np.savez(home / "labels.npz", x=x, y=np.arange(50) % (2 + node))
        nodes.append(subprocess.Popen([*torchrun, f"--node-rank={node}", *command], cwd=home, env=environment))
    assert 1 in [node.wait(timeout=180) for node in nodes]
    assert stored(tmp_path / "sweep/dataset.path=same.npy")["training"]["step"] == 12
    for name in ("values.npy", "labels.npz"):
        assert (
            "Ranks 0 and 1 differ in their data" in read_json(tmp_path / f"sweep/dataset.path={name}/run.json")["error"]
        )


def test_srun_variables(monkeypatch):
    slurm = {
        "STEP_NUM_TASKS": "8",
        "PROCID": "5",
        "LOCALID": "1",
        "NODEID": "1",
        "JOB_ID": "123",
        "STEP_NODELIST": "n[1-2]",
    }
    import lightning.fabric  # noqa: F401 (with the real environment)

    monkeypatch.setattr(os, "environ", {f"SLURM_{key}": value for key, value in slurm.items()})
    cluster.adopt_srun()
    names = ("MASTER_ADDR", "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE")
    assert [os.environ[name] for name in names] == ["n1", "5", "1", "1", "8"]


@pytest.mark.parametrize("failure", ["raise RuntimeError", "os.kill(os.getpid(), 9)"])
@pytest.mark.slow
def test_a_failure_ends_a_rank_that_is_stuck(failure):
    """Sleep stands for a wait in NCCL, which no closed socket ends."""
    script = f"""
        import os, time
        from fmrun.cli import cluster, lifeline
        from fmrun.world import meet
        lifeline.GRACE = 0.2
        def command():
            if meet().gather(None) and os.environ["RANK"] == "1":
                {failure}
            time.sleep(600)
        cluster.together(command)
    """
    meeting = {"WORLD_SIZE": "2", "LOCAL_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command, environment = [sys.executable, "-c", textwrap.dedent(script)], os.environ | LOOPBACK | meeting
    ranks = [subprocess.Popen(command, env=environment | {"RANK": rank}, stderr=subprocess.PIPE) for rank in "01"]
    try:
        assert b"Another process of this job failed" in ranks[0].communicate(timeout=60)[1]
        assert all(rank.wait(60) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize(("terminal", "size"), [(True, 1), (False, 4)])
def test_an_srun_typed_in_an_interactive_shell_is_a_launcher(monkeypatch, terminal, size):
    monkeypatch.setattr(os, "environ", {"SLURM_PTY_PORT": "1", "SLURM_STEP_NUM_TASKS": "4"})
    monkeypatch.setattr(cluster, "has_terminal", lambda: terminal)
    assert cluster.outside_size() == size


def test_a_task_that_sees_only_its_own_gpu_takes_it(monkeypatch):
    for name, value in {"SLURM_GPUS_PER_TASK": "1", "LOCAL_RANK": "3"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr("fmrun.world.meet", lambda: World(hardware.CPU, 3, 4))
    assert World.join("auto", 4, 1) == World(torch.device("cuda", 0), 3, 4)


def test_nodes_whose_names_resolve_to_loopback_meet_on_the_default_route(monkeypatch, tmp_path):
    (tmp_path / "route").write_text("Iface Destination Gateway\nib0 0000000A 00000000\neno1 00000000 0100000A\n")
    monkeypatch.setattr(cluster.default_interface, "__defaults__", (tmp_path / "route",))
    for address, local_size, expected in ("127.0.1.1", "1", "eno1"), ("127.0.1.1", "2", None), ("10.0.0.2", "1", None):
        monkeypatch.setattr(os, "environ", {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": local_size, "MASTER_ADDR": "n1"})
        monkeypatch.setattr(socket, "gethostbyname", lambda name, address=address: address)
        cluster.choose_interface()
        assert os.environ.get("GLOO_SOCKET_IFNAME") == expected


def test_compiling_needs_python_s_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    monkeypatch.setattr(hardware.sysconfig, "get_path", lambda name: str(tmp_path))
    assert not hardware.can_compile(hardware.CPU)
    (tmp_path / "Python.h").touch()
    assert hardware.can_compile(hardware.CPU)


@pytest.mark.slow
def test_one_process_needs_nothing_that_windows_lacks(tmp_path):
    """The libraries are imported first, since they go by the platform's name."""
    script = f"""
        import os, signal, sys
        import filelock, lightning, psutil, scipy.optimize, torch
        del signal.SIGUSR2, signal.SIGHUP, os.sysconf, os.fork, os.kill, os.sched_setaffinity
        sys.modules.update(resource=None, fcntl=None, termios=None, pwd=None)
        from fmrun.cli.main import run
        sys.exit(run(["train", *{TINY}, "coupling=ot", "then=[sample]", "out=run"]))
    """
    if sys.platform != "linux":
        pytest.skip("takes away what Linux has")
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
    assert (tmp_path / "run/1-sample/samples.npz").exists()


def test_apple_s_gpu_is_refused_with_the_reason(trained):
    with pytest.raises(ValueError, match="needs float64"):
        library.load(trained, "mps")
