"""Processes that torchrun or srun started."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fmrun.errors import UserError


def outside_size() -> int:
    """How many processes a launcher started for this command. An allocation without srun is one."""
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["WORLD_SIZE"])
    # The other tasks of `srun --pty` run no fmrun. An srun typed in its shell passes on its variables, but no terminal.
    interactive = "SLURM_PTY_PORT" in os.environ and has_terminal()
    return 1 if interactive else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def has_terminal() -> bool:
    with suppress(OSError), Path("/dev/tty").open():
        return True
    return False


def is_main() -> bool:
    return outside_size() == 1 or os.environ.get("RANK", os.environ.get("SLURM_PROCID")) == "0"


def adopt_srun() -> None:
    """Restate srun's variables as torchrun's."""
    environment = os.environ
    if "LOCAL_RANK" in environment:
        return
    if "SLURM_CPUS_PER_TASK" in environment:
        environment.setdefault("OMP_NUM_THREADS", environment["SLURM_CPUS_PER_TASK"])
    if "MASTER_ADDR" not in environment:
        # Only its parser of node lists: the class reads the allocation's nodes, and a step may run on fewer.
        from lightning.fabric.plugins.environments import SLURMEnvironment

        environment["MASTER_ADDR"] = SLURMEnvironment.resolve_root_node_address(environment["SLURM_STEP_NODELIST"])
    environment.setdefault("MASTER_PORT", str(15_000 + int(environment["SLURM_JOB_ID"]) % 10_000))
    names = {"RANK": "PROCID", "LOCAL_RANK": "LOCALID", "NODE_RANK": "NODEID", "WORLD_SIZE": "STEP_NUM_TASKS"}
    if environment.get("SLURM_STEP_NUM_NODES") == "1":
        environment["LOCAL_WORLD_SIZE"] = environment["SLURM_STEP_NUM_TASKS"]
    environment.update({name: environment[f"SLURM_{slurm}"] for name, slurm in names.items()})


def choose_interface() -> None:
    """gloo listens at the host name's address, which Debian and Ubuntu set to 127.0.1.1, out of other nodes' reach."""
    environment = os.environ
    one_machine = environment.get("LOCAL_WORLD_SIZE") == environment["WORLD_SIZE"]
    if one_machine or environment.get("MASTER_ADDR", "").startswith(("127.", "localhost")):
        return
    with suppress(OSError):  # gloo then says what is wrong with the name
        if "GLOO_SOCKET_IFNAME" not in environment and socket.gethostbyname(socket.gethostname()).startswith("127."):
            environment["GLOO_SOCKET_IFNAME"] = default_interface()


def default_interface(routes: Path = Path("/proc/net/route")) -> str:
    for name, destination, *_ in map(str.split, routes.read_text().splitlines()):
        if destination == "00000000":
            return name
    raise UserError("This machine's name resolves to loopback. Set GLOO_SOCKET_IFNAME to its network interface.")


def together(command: Callable[[], int]) -> int:
    """Run a command beside any other processes of a launcher. If it fails on one, it soon ends on all."""
    if outside_size() == 1:
        return command()
    adopt_srun()
    choose_interface()
    from fmrun.cli.lifeline import Lifeline
    from fmrun.world import meet

    meet()
    lifeline, status = Lifeline(), 1
    try:
        return (status := command())
    finally:
        lifeline.close(failed=status != 0)


def agree(name: str) -> str:
    """The main process's value, since each process would make up a folder name of its own."""
    if outside_size() == 1:
        return name
    from fmrun.world import meet

    return meet().gather(name)[0]
