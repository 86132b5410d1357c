"""A GPU fit without a GPU: its launches, waits and copies, and the time that the host would take.

The real solver drives the real CUDA backend, paced as for an H100, on the stand-in for CuPy. Its
kernels are counted but not run. In a first fit the CPU backend computes their results, and all that
reaches the host is recorded. Further fits replay that, so the clock sees only pair steps, checks
and Python, on one core. That is the floor of a GPU fit, and no GPU timing.
"""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import gpusvm
from benchmarks.__main__ import positive, select
from benchmarks.data import Data
from benchmarks.measure import Run, answer_of, audit_run
from benchmarks.race import Result
from benchmarks.report import checks, table
from benchmarks.suites import Case
from gpusvm.backends.base import Points
from gpusvm.backends.cpu import CPU
from gpusvm.backends.cuda import CudaBackend
from gpusvm.backends.select import choose_backend
from gpusvm.host.jit import read_only
from tests import standin
from tests.standin import cupy

H100 = {"MultiProcessorCount": 132, "SingleToDoublePrecisionPerfRatio": 2}
H100_BYTES = 80 * 10**9
#: A fit stores up to 40% of the card's memory, and here that must fit into the host's.
CARD_BYTES_PER_FREE = 1.8
ONE_THREAD = {"GPUSVM_NUM_THREADS": "1"}
#: The primitives that write into their arguments, and those that return their results.
WRITING = ("blocks", "pick", "choose")
RETURNING = ("sums", "products", "stored_products", "linear_products", "dense_rows")


class Figures(NamedTuple):
    model: Any
    counts: Counter
    host_seconds: float


@contextmanager
def imaginary_h100() -> Iterator[Any]:
    """Let `device="cuda"` mean such a card, which runs no kernel. Yields the stand-in's machine."""
    with standin.installed() as machine, ExitStack() as patches:
        machine.attributes, machine.plausible = H100, True
        machine.card_bytes = min(H100_BYTES, int(CARD_BYTES_PER_FREE * CPU.free_memory()))
        for owner, name, replacement in [
            (CudaBackend, "_tried", lambda card, source, *trial: source),
            (cupy.RawKernel, "__call__", lambda *launch: machine.count(launches=1)),
        ]:
            patches.enter_context(patch.object(owner, name, replacement))
        with computing():
            choose_backend("cuda", 0)
        yield machine


def computing() -> AbstractContextManager[Any]:
    """Within this, the CPU computes what the imaginary card's kernels would."""
    return patch.multiple(CudaBackend, **{name: _computed(name) for name in WRITING + RETURNING})


def _computed(name: str) -> Callable[..., Any]:
    on_card = getattr(CudaBackend, name)

    def primitive(card: CudaBackend, *arguments: Any) -> Any:
        if name == "dense_rows":
            values, norms, wide_norms = CPU.dense_rows(*_on_host(arguments, {}))
            return (
                card.to_device(values),
                card.to_device(norms),
                card.to_host(card.upload(wide_norms)),
            )
        outs = on_card(card, *arguments)
        results = getattr(CPU, name)(*_on_host(arguments, {}))
        if name in RETURNING:  # Of several parts, all but the first stay zero.
            outs._values[: len(results)] = results
        return outs

    return primitive


def _on_host(value: Any, seen: dict[int, Any]) -> Any:
    """The same memory as NumPy's arrays. What is passed twice stays one object."""
    if id(value) not in seen:
        found = value
        if isinstance(value, cupy.ndarray):
            found = value._values
        elif isinstance(value, np.ndarray):
            found = np.asarray(value)
        elif isinstance(value, list | tuple):
            parts = [_on_host(part, seen) for part in value]
            if isinstance(value, Points):
                parts[:3] = map(read_only, parts[:3])
            found = getattr(type(value), "_make", type(value))(parts)
        seen[id(value)] = found
    return seen[id(value)]


def dry_fits(case: Case, data: Data, machine: Any) -> Iterator[Figures]:
    """Fit once with the CPU's arithmetic, and then yield one replay of that fit after another."""
    model = getattr(gpusvm, case.estimator)(device="cuda", **case.params)
    download, recorded = CudaBackend.to_host, []

    def record(*arguments: Any, **options: Any) -> np.ndarray:
        recorded.append((array := download(*arguments, **options)).copy())
        return array

    def replay(*arguments: Any, **options: Any) -> np.ndarray:
        array = download(*arguments, **options)
        with machine.timed():
            array[...] = next(tape)
        return array

    with computing(), patch.object(CudaBackend, "to_host", record):
        coef = model.fit(data.X, data.y).dual_coef_
    while True:
        tape = iter(recorded)
        machine.counts.clear()
        with patch.object(CudaBackend, "to_host", replay), patch.dict(os.environ, ONE_THREAD):
            machine.seconds, began = 0.0, time.perf_counter()
            model.fit(data.X, data.y)
            seconds = time.perf_counter() - began - machine.seconds
        if (model.dual_coef_ != coef).sum():
            raise RuntimeError("A replayed fit went another way than the recorded one.")
        yield Figures(model, machine.counts.copy(), seconds)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dry_run", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["a9a", "covtype", "mnist", "letter"], help="cases or suites")
    add("--data", type=Path, default=Path("data"), metavar="FOLDER", help="(default: data)")
    add("--rows", type=positive, help="use a sample of this many rows")
    add("--repeats", type=positive, default=3, help="keep the best of this many (default: 3)")
    options = parser.parse_args(arguments)

    lines, wrong = [], False
    for name, case in (each for cases in select(options.names).values() for each in cases.items()):
        print(f"{name} ...", file=sys.stderr)
        data = case.source.load(options.data).sample(options.rows)
        with imaginary_h100() as machine:
            fits = islice(dry_fits(case, data, machine), options.repeats)
            model, counts, seconds = min(fits, key=lambda fit: fit.host_seconds)
            with computing():
                predicted = model.predict(data.X_test)
        run = Run("gpusvm", answer=answer_of(case, model, predicted, data.y_test))
        model.device_ = "cpu"  # Or the audit would time a product on a card.
        audit_run(run, case, model, data, None)
        result = Result(name, data.X.shape, run, [], case.answer if data.standard else None)
        wrong |= bool(result.faults)
        figures = [max(map(len, model.history_)), counts["launches"] + counts["operations"]]
        figures += [counts["uploads"], counts["waits"], round(counts["downloaded"] / 1e6)]
        lines.append([name, *(f"{each:,}" for each in figures), f"{seconds:.3f}", *checks(result)])
    header = ["fit", "rounds", "launches and CuPy calls", "uploads", "waits", "MB to the host"]
    print("No GPU was used. The seconds are the host's own, on one core.\n")
    print(table([*header, "host seconds", "answer", "gap / tol", "check"], lines))
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
