from dataclasses import replace

import pytest

from benchmarks import report
from benchmarks.data import Synthetic
from benchmarks.isolate import run_isolated
from benchmarks.libraries import PEERS
from benchmarks.measure import Run
from benchmarks.race import Result
from benchmarks.suites import Case

GOOD = Run("gpusvm", fit=1.0, predict=0.1, answer=0.9, gap_over_tol=1.0)
SCIKIT_LEARN = PEERS[-1]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"answer": 0.901}, None),
        ({"answer": 0.902}, "off by 0.002"),
        ({"answer": float("nan")}, "off by nan"),
        ({"gap_over_tol": 2.1}, "2.1 times tol"),
        ({"fault": "a bound is broken"}, "a bound is broken"),
        ({"note": "crashed"}, "crashed"),
    ],
)
def test_verdict(change, fault):
    result = Result("case", (1, 1), replace(GOOD, **change), [], reference=0.9)
    assert (fault or "answer and gap ok") in report.against_peers([result])
    assert bool(result.faults) == bool(fault)


def test_a_search_must_match_a_peer_on_every_candidate():
    ours, peer = replace(GOOD, answer=[0.9, 0.5]), Run("peer", answer=[0.9, 0.503])
    assert Result("case", (1, 1), ours, [peer]).faults == ["the answer is off by 0.003"]


def test_ratios_are_to_the_fastest_peer_of_each_phase():
    def result(fit):
        peers = [Run("a", fit=fit, predict=0.9), Run("b", fit=99, predict=0.3), Run("c", "cut off")]
        return Result("case", (1, 1), GOOD, peers)

    table = report.against_peers([result(2.0), result(8.0)])
    assert "| **geometric mean** |  |  |  | 4.00× |  |  | 3.00× |" in table
    assert "cut off" in table


@pytest.mark.parametrize(
    ("case", "cutoff", "note"),
    [
        (Case(Synthetic(4000, 20)), 0, "fit cut off at 0 s"),
        (Case(Synthetic(50, 2), "Missing"), 60, "has no Missing"),
        (Case(Synthetic(50, 2), params={"C": -1}), 60, "failed: InvalidParameterError"),
    ],
)
def test_a_peer_that_does_not_finish_is_reported(case, cutoff, note):
    data = case.source.load(None)
    run = run_isolated(SCIKIT_LEARN, case, data, repeats=1, limit=60, cutoff=cutoff)
    assert run.note.startswith(note)
    assert run.fit is None
