"""Processes that torchrun or srun started."""

import os


def outside_size() -> int:
    """How many processes a launcher started for this command. An allocation without srun is one."""
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["WORLD_SIZE"])
    interactive = "SLURM_PTY_PORT" in os.environ  # the shell of `srun --pty`, whose other tasks run no fmrun
    return 1 if interactive else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def is_main() -> bool:
    return outside_size() == 1 or os.environ.get("RANK", os.environ.get("SLURM_PROCID")) == "0"


def adopt_srun() -> None:
    """Restate srun's variables as torchrun's."""
    environment = os.environ
    if "LOCAL_RANK" in environment:
        return
    if "MASTER_ADDR" not in environment:
        # Only its parser of node lists: the class reads the allocation's nodes, and a step may run on fewer.
        from lightning.fabric.plugins.environments import SLURMEnvironment

        environment["MASTER_ADDR"] = SLURMEnvironment.resolve_root_node_address(environment["SLURM_STEP_NODELIST"])
    environment.setdefault("MASTER_PORT", str(15_000 + int(environment["SLURM_JOB_ID"]) % 10_000))
    names = {"RANK": "PROCID", "LOCAL_RANK": "LOCALID", "NODE_RANK": "NODEID", "WORLD_SIZE": "STEP_NUM_TASKS"}
    environment.update({name: environment[f"SLURM_{slurm}"] for name, slurm in names.items()})


def agree(name: str) -> str:
    """The main process's value, since each process would make up a folder name of its own."""
    if outside_size() == 1:
        return name
    from fmrun.world import meet

    adopt_srun()
    return meet().gather(name)[0]
