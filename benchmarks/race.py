"""One case for gpusvm and each peer in turn, and the verdict on gpusvm's answer."""

from dataclasses import dataclass

import numpy as np

from benchmarks.data import Data
from benchmarks.isolate import run_isolated
from benchmarks.libraries import Library
from benchmarks.measure import Run
from benchmarks.suites import Case

ANSWER_TOLERANCE = 0.001
SEARCH_TOLERANCE = 0.002
PROMISE = 2  # The true gap is at most this many times tol.
SHORTEST_CUTOFF = 1.0  # Seconds. Under it, one timing is too noisy to drop a peer on.


@dataclass(frozen=True)
class Result:
    """Every run of one case. `reference` is the stored answer, if it is about these rows."""

    name: str
    shape: tuple[int, int]
    ours: Run
    peers: list[Run]
    reference: float | None = None

    def fastest(self, phase: str) -> Run | None:
        """Return the peer that was quickest at "fit" or "predict", among those that finished."""
        finished = [run for run in self.peers if getattr(run, phase) is not None]
        return min(finished, key=lambda run: getattr(run, phase), default=None)

    def speed_up(self, phase: str) -> float | None:
        peer, seconds = self.fastest(phase), getattr(self.ours, phase)
        return getattr(peer, phase) / seconds if peer and seconds else None

    @property
    def expected(self) -> list[float | list[float]]:
        """The answers that ours may match: the stored one, or else the peers' in this run."""
        if self.reference is not None:
            return [self.reference]
        return [run.answer for run in self.peers if run.answer is not None]

    @property
    def faults(self) -> list[str]:
        """Why our answer is not accepted; empty if it is."""
        run = self.ours
        if run.note:
            return [run.note]
        faults = [run.fault] if run.fault else []
        if run.gap_over_tol is not None and run.gap_over_tol > PROMISE:
            faults.append(f"the true gap is {run.gap_over_tol:.3g} times tol")
        if self.expected:
            allowed = SEARCH_TOLERANCE if isinstance(run.answer, list) else ANSWER_TOLERANCE
            off = min(np.abs(np.subtract(run.answer, other)).max() for other in self.expected)
            if not round(off, 9) <= allowed:
                faults.append(f"the answer is off by {off:.2g}")
        return faults


def race(
    name: str,
    case: Case,
    data: Data,
    ours: Library,
    peers: list[Library],
    repeats: int = 1,
    limit: float = 120,
) -> Result:
    """Run every library. A CPU peer is cut off once it can no longer be the fastest."""
    own = run_isolated(ours, case, data, repeats=repeats, limit=limit, cutoff=limit, audit=True)
    result = Result(name, data.X.shape, own, [], case.answer if data.standard else None)
    for peer in peers:
        leader, cutoff = result.fastest("fit"), limit
        if leader and not peer.gpu:
            cutoff = min(limit, max(leader.fit, SHORTEST_CUTOFF))
        result.peers.append(
            run_isolated(peer, case, data, repeats=repeats, limit=limit, cutoff=cutoff)
        )
    return result
