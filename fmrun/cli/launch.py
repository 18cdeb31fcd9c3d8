"""Run a job here, or in a worker process per device.

Lightning's own launcher would re-execute the command line, and with it a whole sweep.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from fmrun import signals
from fmrun.cli import cluster
from fmrun.console import outlive_readers
from fmrun.errors import Interrupted, UserError, require
from fmrun.runs.failures import LOWER_MEMORY, explain
from fmrun.runs.folder import CONFIG
from fmrun.runs.job import Job
from fmrun.settings import COMMANDS
from fmrun.settings.shared import Optimization

GRACE_SECONDS = 5


def launch(job: Job) -> float | None:
    devices, nodes, outside = job.shared.devices, job.shared.nodes, cluster.outside_size()
    if outside > 1:
        require(
            outside == devices * nodes,
            f"The launcher started {outside} processes, but devices={devices} nodes={nodes} makes {devices * nodes}.",
        )
        cluster.adopt_srun()
    else:
        require(nodes == 1, f"nodes={nodes} needs torchrun or srun to start the processes. See docs/clusters.md.")
    try:
        if devices > 1 and outside == 1:
            return run_workers(job)
        from fmrun.runs.chain import run_job

        return run_job(job)
    except Interrupted as stop:
        if signals.under_submitit() and stop.signal == signal.SIGUSR2:
            signal.raise_signal(signal.SIGUSR2)  # the work is saved, so submitit's handler may now requeue it
        if not job.sweep and (job.out / CONFIG).exists():
            stop.add_note(f"To continue: {job.continuation()}")
        elif not job.sweep:
            stop.add_note("To continue, repeat the command.")
        raise


def run_workers(job: Job) -> float | None:
    require(sys.platform != "win32", "On Windows, fmrun runs as one process. Leave out devices=, or use WSL.")
    # Workers fork from a server that has done the slow imports: once for all ranks, and for all of a sweep's jobs.
    processes = multiprocessing.get_context("forkserver")
    trains = any(issubclass(COMMANDS[name], Optimization) for name in (job.command, *job.shared.then))
    processes.set_forkserver_preload(["fmrun.runs.chain", "fmrun.training.fit"] if trains else ["fmrun.runs.chain"])
    workers: dict[Connection, Any] = {}

    def forward(number: int) -> None:
        if len(workers) < job.shared.devices:
            raise Interrupted(number)
        for worker in workers.values():
            if worker.is_alive():
                os.kill(worker.pid, number)

    with tempfile.TemporaryDirectory() as rendezvous, signals.handling(forward):
        try:
            for rank in range(job.shared.devices):
                receiver, sender = processes.Pipe(duplex=False)
                worker = processes.Process(target=work, args=(job, rank, Path(rendezvous, "store").as_uri(), sender))
                worker.start()
                workers[receiver] = worker
                sender.close()
            reports = collect(workers)
        finally:
            for worker in workers.values():
                worker.kill()
                worker.join()
    # When one rank fails the others lose their connection to it, so the most telling report is the one to show.
    for kind in (Interrupted, UserError):
        for report in reports:
            if isinstance(report, kind):
                raise report
    crashes = [report for report in reports if isinstance(report, str)]
    if crashes:
        raise RuntimeError(f"A worker failed.\n{crashes[0]}")
    return reports[0]


def collect(workers: dict[Connection, Any]) -> list[Any]:
    """Each worker's report, in order of arrival. After a failure, the others have a few seconds to finish."""
    reports: list[Any] = []
    waiting, deadline = list(workers), None
    while waiting and (ready := wait(waiting, deadline and max(0, deadline - time.monotonic()))):
        for receiver in [receiver for receiver in waiting if receiver in ready]:
            waiting.remove(receiver)
            try:
                reports.append(receiver.recv())
            except EOFError:
                reports.append(exit_error(list(workers).index(receiver), workers[receiver]))
            if isinstance(reports[-1], BaseException | str):
                deadline = deadline or time.monotonic() + GRACE_SECONDS
    for receiver in set(workers) - set(waiting):
        workers[receiver].join(GRACE_SECONDS)
    return reports


def exit_error(rank: int, worker: Any) -> BaseException:
    worker.join()
    number = -worker.exitcode
    if number in (signal.SIGINT, signal.SIGTERM):
        return Interrupted(number)
    cause = signal.Signals(number).name if number > 0 else f"status {worker.exitcode}"
    return UserError(f"Rank {rank} died ({cause}). Checkpoints are intact. If memory ran out: {LOWER_MEMORY}")


def work(job: Job, rank: int, rendezvous: str, report: Connection) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(job.shared.devices), NODE_RANK="0")
    os.environ["FMRUN_RENDEZVOUS"] = rendezvous
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # these processes have no reason to listen further
    outlive_readers()
    threading.Thread(target=follow_parent, daemon=True).start()
    result: object
    try:
        from fmrun.runs.chain import run_job

        result = run_job(job)
    except KeyboardInterrupt:
        result = Interrupted(signal.SIGINT)
    except Interrupted as stop:
        result = stop
    except Exception as error:
        result = UserError(message) if (message := explain(error)) else traceback.format_exc()
    with suppress(BrokenPipeError):
        report.send(result)


def follow_parent() -> None:
    """If the parent is killed, save and leave."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(6 * GRACE_SECONDS)
    os._exit(1)
