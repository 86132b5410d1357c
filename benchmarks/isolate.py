"""A measurement in a process of its own, so that it can be cut off and leaves no threads behind."""

import multiprocessing
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from benchmarks.data import Data
from benchmarks.libraries import Library, UnsupportedError
from benchmarks.measure import Run, measure
from benchmarks.suites import Case

if sys.platform == "linux":
    # Forked from a server that has imported scikit-learn, a child starts seconds sooner.
    PROCESSES = multiprocessing.get_context("forkserver")
    PROCESSES.set_forkserver_preload([__name__, "sklearn.svm"])
else:
    PROCESSES = multiprocessing.get_context("spawn")


def run_isolated(
    library: Library,
    case: Case,
    data: Data,
    *,
    repeats: int,
    limit: float,
    cutoff: float,
    audit: bool = False,
) -> Run:
    """Measure in a child. Its first timed fit gets `cutoff` seconds, any other call `limit`."""
    stages = {
        "warm-up": 2 * limit,
        "fit": cutoff,
        "repeats and predictions": 2 * repeats * limit,
        "audit": None,
    }
    receiver, sender = PROCESSES.Pipe(duplex=False)
    child = PROCESSES.Process(target=_serve, args=(sender, library, case, data, repeats, audit))
    child.start()
    sender.close()
    try:
        for stage, seconds in stages.items():
            if not receiver.poll(seconds):
                return Run(library.name, f"{stage} cut off at {seconds:.3g} s")
            run = receiver.recv()
            if run.note:
                break
        return run
    except EOFError:
        child.join()
        return Run(library.name, f"crashed with exit code {child.exitcode}")
    finally:
        receiver.close()
        if child.is_alive():
            _end_with_workers(child.pid)
        child.join()


def _serve(sender: Connection, library: Library, *task) -> None:
    os.dup2(2, 1)  # Standard output is for the tables.
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # See _end_with_workers.
    try:
        for run in measure(library, *task):
            sender.send(run)
    except UnsupportedError as error:
        sender.send(Run(library.name, str(error)))
    except Exception as error:
        sender.send(Run(library.name, f"failed: {error!r}"))


def _end_with_workers(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        for process in [*child.children(recursive=True), child]:
            with suppress(psutil.NoSuchProcess):
                # joblib's tracker removes the workers' shared memory, then ends by itself.
                if "resource_tracker" not in " ".join(process.cmdline()):
                    process.kill()
