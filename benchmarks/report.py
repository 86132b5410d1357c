"""Results as Markdown."""

import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

import joblib
import numpy as np

from benchmarks.interpreter import describe
from benchmarks.libraries import Library
from benchmarks.race import Result

VERSIONED = ("gpusvm", "numba", "numpy", "scikit-learn", "cupy", "cuml", "thundersvm")
PHASES = ("fit", "predict")


def machine(device: str, peers: Sequence[Library] = ()) -> str:
    """Return one line on the hardware and the versions."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    parts = [f"{next(models, platform.machine())}, {joblib.cpu_count()} cores"]
    if device == "cuda":
        import cupy

        parts.append(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    parts.append(_versions(sys.executable))
    for python in {peer.python for peer in peers} - {sys.executable}:
        names = ", ".join(peer.name for peer in peers if peer.python == python)
        parts.append(f"for {names}: {_versions(python)}")
    return "; ".join(parts)


def _versions(python: str) -> str:
    found = describe(python)
    packages = [each for each in found.packages if each.replace("_", "-").startswith(VERSIONED)]
    return ", ".join([f"Python {found.version}", *packages])


def against_peers(results: list[Result]) -> str:
    """Return our times beside the fastest peer's, and under them what every peer did."""
    rows = []
    for result in results:
        row = [result.name, "{:,} × {:,}".format(*result.shape)]
        for phase in PHASES:
            peer = result.fastest(phase)
            row += [
                _time(getattr(result.ours, phase)),
                f"{_time(getattr(peer, phase))} ({peer.library})" if peer else "",
                _ratio(result.speed_up(phase)),
            ]
        rows.append([*row, _ratio(_over(result.ours.fit, result.ours.floor)), *checks(result)])
    fit, predict = (_mean([result.speed_up(phase) for result in results]) for phase in PHASES)
    rows.append(["**geometric mean**", "", "", "", fit, "", "", predict, "", "", "", ""])
    header = ["case", "rows × features", "fit", "fastest peer", "speed-up", "predict"]
    header += ["fastest peer", "speed-up", "fit / floor", "answer", "gap / tol", "check"]
    summary = table(header, rows)
    if not results[0].peers:
        return summary

    names = [f"{run.library}: fit, predict" for run in results[0].peers]
    details = [
        [r.name, *(run.note or f"{_time(run.fit)}, {_time(run.predict)}" for run in r.peers)]
        for r in results
    ]
    return f"{summary}\n\n{table(['case', *names], details)}"


def against_plain(results: list[Result]) -> str:
    """Return each result's times as multiples of the first one's."""
    rows = []
    for result in results:
        row = [result.name]
        for phase in PHASES:
            seconds = getattr(result.ours, phase)
            row += [_time(seconds), _ratio(_over(seconds, getattr(results[0].ours, phase)))]
        rows.append([*row, *checks(result)])
    header = ["case", "fit", "of plain", "predict", "of plain", "answer", "gap / tol", "check"]
    return table(header, rows)


def startup(times: dict[str, float]) -> str:
    rows = [[name, _time(s), f"{s - times['scikit-learn']:+.2f} s"] for name, s in times.items()]
    return table(["process", "to first model", "more than scikit-learn"], rows)


def checks(result: Result) -> list[str]:
    run = result.ours
    checked = {"answer": bool(result.expected), "gap": run.gap_over_tol is not None}
    passed = " and ".join(name for name, done in checked.items() if done)
    verdict = f"{passed} ok" if passed else "unchecked"
    return [
        "" if run.answer is None else f"{np.max(run.answer):.5f}",
        "" if run.gap_over_tol is None else f"{run.gap_over_tol:.2f}",
        f"**WRONG**: {'; '.join(result.faults)}" if result.faults else verdict,
    ]


def _over(a: float | None, b: float | None) -> float | None:
    return a / b if a and b else None


def _mean(ratios: list[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return ""
    partly = f" (of {len(known)})" if len(known) < len(ratios) else ""
    return _ratio(geometric_mean(known)) + partly


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if value < 10 else 1}f}×"


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[cell.replace("|", r"\|").replace("\n", " ") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
