"""A measurement in a process of its own, so that it can be cut off and leaves no threads behind.

The process may be another Python's. It reads its task as a pickle, and answers in lines of JSON.
"""

import json
import pickle
import queue
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO

import psutil

from benchmarks.data import Data
from benchmarks.interpreter import environment
from benchmarks.libraries import Library
from benchmarks.measure import Run
from benchmarks.suites import Case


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
    with tempfile.TemporaryFile() as task:
        pickle.dump((library, case, data, repeats, audit), task, protocol=5)
        task.seek(0)
        command, variables = (
            [library.python, "-m", "benchmarks.measure"],
            environment(library.python),
        )
        variables["PYTHONWARNINGS"] = "ignore:resource_tracker"  # See _end_with_workers.
        child = subprocess.Popen(command, stdin=task, stdout=subprocess.PIPE, env=variables)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True).start()
    try:
        for stage, seconds in stages.items():
            try:
                line = lines.get(timeout=seconds)
            except queue.Empty:
                return Run(library.name, f"{stage} cut off at {seconds:.3g} s")
            if not line:
                return Run(library.name, f"crashed with exit code {child.wait()}")
            run = Run(**json.loads(line))
            if run.note:
                break
        return run
    finally:
        if child.poll() is None:
            _end_with_workers(child.pid)
        child.wait()


def _forward(pipe: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    """Pass on each line, and then an empty one. A pipe cannot be read with a timeout everywhere."""
    with pipe:
        for line in pipe:
            lines.put(line)
    lines.put(b"")


def _end_with_workers(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        for process in [*child.children(recursive=True), child]:
            with suppress(psutil.NoSuchProcess):
                # joblib's tracker removes the workers' shared memory, then ends by itself.
                if "resource_tracker" not in " ".join(process.cmdline()):
                    process.kill()
