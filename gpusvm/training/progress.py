"""Showing a fit's progress: a bar in a terminal or a notebook, plain lines in a pipe."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from gpusvm.solver import Problems, Round
from gpusvm.solver.progress import Observer
from gpusvm.training.parameters import Parameters

SECONDS_BETWEEN_FRAMES, SECONDS_BETWEEN_LINES = 0.1, 5.0


@contextmanager
def watching(*watchers: Any) -> Iterator[Observer | None]:
    """One observer for the watchers that are not None, each of which is closed at the end."""
    present = [watcher for watcher in watchers if watcher is not None]

    def observe(number: int, latest: Round, coef: np.ndarray) -> None:
        for watcher in present:
            watcher(number, latest, coef)

    with ExitStack() as stack:
        for watcher in present:
            stack.callback(watcher.close)
        yield observe if present else None


class Display:
    """A share that is done, and a few words about it, on standard error."""

    def __init__(self, title: str) -> None:
        self.title, self._bar, self._began, self._shown = title, None, time.monotonic(), -math.inf
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            from tqdm.auto import tqdm

            form = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self._bar = tqdm(desc=title, total=1.0, bar_format=form)

    def due(self) -> bool:
        pause = SECONDS_BETWEEN_LINES if self._bar is None else SECONDS_BETWEEN_FRAMES
        return time.monotonic() - self._shown >= pause

    def show(self, share: float, words: str) -> None:
        self._shown = time.monotonic()
        if self._bar is None:
            seconds = self._shown - self._began
            print(
                f"{self.title} {share:4.0%}, {seconds:.1f} s, {words}", file=sys.stderr, flush=True
            )
        else:
            self._bar.n = share
            self._bar.set_postfix_str(words)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class ProgressBar:
    """Counts a problem as done by how far its gap has fallen, on a log scale, towards `tol`."""

    def __init__(self, parameters: Parameters, problems: Problems, device: str) -> None:
        self.tol, self.problems = parameters.tol, problems
        self._display, self._lock = Display(f"{parameters.name} on {device}"), threading.Lock()
        self._first, self._gaps = np.zeros(len(problems)), np.zeros(len(problems))
        self._shares = np.zeros(len(problems))
        self._coef: dict[int, np.ndarray] = {}

    def __call__(self, number: int, latest: Round, coef: np.ndarray) -> None:
        with self._lock:
            self._coef[number], self._gaps[number] = coef, latest.gap
            distance = math.log(min(max(latest.gap / self.tol, 1), 1e300))
            self._first[number] = max(self._first[number], distance)
            share = 1 - distance / self._first[number] if distance else 1.0
            self._shares[number] = max(self._shares[number], share)
            if self._display.due():
                self._show()

    def _show(self) -> None:
        rows, span = self.problems.rows, self.problems.span
        used = [rows[span(number)][coef != 0] for number, coef in self._coef.items()]
        support = np.count_nonzero(np.bincount(np.concatenate(used)))
        words = f"gap {self._gaps.max():.2g}, {support:,} support vectors"
        self._display.show(float(self._shares.mean()), words)

    def close(self) -> None:
        if self._coef:
            self._show()
        self._display.close()
