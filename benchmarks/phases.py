"""Where a fit's time goes, phase by phase, with its launches and copies.

The device is waited for whenever the phase changes, so the total is somewhat more than an ordinary
fit takes.
"""

import pkgutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from gpusvm.backends.base import Backend

OTHER = "set-up and other"
#: The functions whose time is a phase's, by module and name.
PHASES = {
    ("gpusvm.solver.rounds", "choose"): "update, choose and block",
    ("gpusvm.solver.rounds", "pair_steps"): "pair steps",
    ("gpusvm.solver.shrinking:ActiveVariables", "shrink"): "shrink",
    ("gpusvm.solver.shrinking:ActiveVariables", "restore"): "shrink",
    ("gpusvm.solver.steps", "newton_step"): "Newton steps",
    ("gpusvm.solver.audit", "check_round"): "certify",
    ("gpusvm.solver.audit", "check_descent"): "certify",
    ("gpusvm.solver.rounds", "certify_easy"): "certify",
    ("gpusvm.solver.rounds", "certify"): "certify",
}
COUNTS = ("calls", "launches", "downloads", "uploads")


class Profile:
    """Totals for each phase. Launches are those of our own kernels, not of CuPy's operations."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.phase = backend, OTHER
        self.totals: dict[str, Counter] = defaultdict(Counter)
        self._wait, self._to_host, self._since = backend.wait, backend.to_host, 0.0

    def record(self, fit: Callable[[], Any]) -> None:
        backend = self.backend
        with ExitStack() as patches:

            def wrap(owner: Any, name: str, wrapper: Callable, label: str) -> None:
                replacement = wrapper(getattr(owner, name), label)
                patches.enter_context(patch.object(owner, name, replacement))

            patches.enter_context(patch.object(backend, "to_host", self._download))
            for (owner, name), phase in PHASES.items():
                wrap(pkgutil.resolve_name(owner), name, self._timed, phase)
            for name, count in {"launch": "launches", "upload": "uploads"}.items():
                wrap(backend, name, self._counted, count)
            self._since = time.perf_counter()
            fit()
            self._switch(OTHER)

    def table(self) -> str:
        lines = [["phase", "ms", *COUNTS, "MB to host"], ["---"] * (len(COUNTS) + 3)]
        for phase, each in [*self.totals.items(), ("all", sum(self.totals.values(), Counter()))]:
            ms, megabytes = f"{1000 * each['seconds']:.1f}", f"{each['bytes'] / 2**20:.1f}"
            lines.append([phase, ms, *(str(each[count]) for count in COUNTS), megabytes])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def _switch(self, phase: str) -> None:
        self._wait()
        now = time.perf_counter()
        self.totals[self.phase]["seconds"] += now - self._since
        self.phase, self._since = phase, now

    def _timed(self, function: Callable, phase: str) -> Callable:
        def timed(*args: Any, **kwargs: Any) -> Any:
            outer = self.phase
            self._switch(phase)
            self.totals[phase]["calls"] += 1
            try:
                return function(*args, **kwargs)
            finally:
                self._switch(outer)

        return timed

    def _counted(self, function: Callable, count: str) -> Callable:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.totals[self.phase][count] += 1
            return function(*args, **kwargs)

        return counted

    def _download(self, array: Any, brief: bool = False) -> Any:
        if brief:  # Or the copy's time would include that of the launches before it.
            self._wait()
        phase = "copy" if brief else self.phase
        self.totals[phase].update(downloads=1, bytes=array.nbytes)
        return (self._timed(self._to_host, phase) if phase == "copy" else self._to_host)(
            array, brief
        )
