"""Timing one library on one case, in this process."""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.data import Data
from benchmarks.libraries import Library, UnsupportedError
from benchmarks.suites import Case
from tests import oracle

WARM_UP_ROWS = 500
SHORTEST_TIMING = 0.2  # Seconds. A quicker call is repeated for this long, to outlast noise.
WIDE = 50  # Features from which direct differences would take the oracle minutes.


@dataclass
class Run:
    """What one library did on one case. Times are the best seen, in seconds."""

    library: str
    note: str = ""  # Why there is no time.
    fit: float | None = None
    predict: float | None = None
    answer: float | list[float] | None = None  # For a search, every candidate's mean score.
    device: str | None = None
    support_vectors: int | None = None
    gap_over_tol: float | None = None
    floor: float | None = None
    fault: str = ""  # What the oracle objects to.


def measure(library: Library, case: Case, data: Data, repeats: int, audit: bool) -> Iterator[Run]:
    """Yield the run four times: warmed up, fitted once, fully timed, and audited."""
    data = data.astype(library.dtype) if library.dtype else data
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(data.y)) if case.weighted else None
    model = library.build(case, data)

    def fit(rows: Data = data) -> None:
        extra = {} if weights is None else {"sample_weight": weights[: len(rows.y)]}
        model.fit(rows.X, rows.y, **extra)

    # Which loops gpusvm compiles or loads depends on the size, so a sample would not warm it.
    warm_up = data if library.module == "gpusvm" else data.sample(WARM_UP_ROWS)
    fit(warm_up)
    model.predict(warm_up.X_test)
    run = Run(library.name)
    yield run

    run.fit = _seconds(fit)
    yield run

    run.fit = _best(fit, repeats, run.fit)
    rows = data.X_test[:1] if case.one_row else data.X_test
    start = time.perf_counter()
    predicted = model.predict(data.X_test)
    first = _seconds(lambda: model.predict(rows)) if case.one_row else time.perf_counter() - start
    run.predict = _best(lambda: model.predict(rows), repeats, first)
    run.answer = answer_of(case, model, np.asarray(predicted), data.y_test)
    yield run

    if audit:
        audit_run(run, case, model, data, weights)
    yield run


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _best(call: Callable[[], Any], repeats: int, first: float) -> float:
    best, total, count = first, first, 1
    while count < repeats or total < SHORTEST_TIMING:
        seconds = _seconds(call)
        best, total, count = min(best, seconds), total + seconds, count + 1
    return best


def answer_of(case: Case, model: Any, predicted: np.ndarray, y: np.ndarray) -> float | list[float]:
    if case.grid:
        return model.cv_results_["mean_test_score"].tolist()
    if case.regression:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    return float(np.mean(predicted == (1 if case.estimator == "OneClassSVM" else y)))


def audit_run(run: Run, case: Case, model: Any, data: Data, weights: np.ndarray | None) -> None:
    X = data.X
    if case.grid:
        model = model.best_estimator_
    if case.behind_scaler:
        X, model = model[0].transform(X), model[-1]
    run.device = str(getattr(model, "device_", "cpu"))
    run.support_vectors = len(model.support_)
    if case.grid is None:
        features = max(1, X.nnz // X.shape[0]) if sparse.issparse(X) else X.shape[1]
        run.floor = X.shape[0] * run.support_vectors * product_cost(features, run.device)
    if "loss" not in case.params:  # The oracle knows the hinge loss only.
        try:
            gaps = oracle.true_gap(model, X, data.y, weights, case.composite, X.shape[1] >= WIDE)
            run.gap_over_tol = float(gaps.max() / model.tol)
        except AssertionError as error:
            run.fault = str(error)


def product_cost(features: int, device: str) -> float:
    """Return the seconds that a float32 matrix product takes a value, at its best tile size."""
    if device == "cpu":
        xp, wait, sides = np, lambda: None, (256, 1024, 2048)
    else:
        import cupy as xp

        wait, sides = xp.cuda.Device().synchronize, (4096, 8192)

    def cost(side: int) -> float:
        A, B = xp.ones((side, features), "float32"), xp.ones((features, side), "float32")
        out = xp.empty((side, side), "float32")

        def multiply() -> None:
            xp.matmul(A, B, out=out)
            wait()

        return _best(multiply, 3, _seconds(multiply)) / side**2

    return min(map(cost, sides))


def main() -> None:
    """The child's side of `run_isolated`."""
    with open(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # What a library prints must not pass for an answer.

        def send(run: Run) -> None:
            print(json.dumps(asdict(run), default=float), file=answers, flush=True)

        library, *task = pickle.load(sys.stdin.buffer)
        try:
            for run in measure(library, *task):
                send(run)
        except UnsupportedError as error:
            send(Run(library.name, str(error)))
        except Exception as error:
            send(Run(library.name, f"failed: {error!r}"))


if __name__ == "__main__":
    main()
