"""The benchmark's mode that needs no card."""

import numpy as np

from benchmarks import dry_run
from benchmarks.data import Synthetic
from benchmarks.suites import Case
from gpusvm import SVC
from tests.standin import cupy


def test_it_prints_checked_counts_and_claims_no_gpu(capsys):
    assert dry_run.main(["10-classes-f32", "--rows", "3000", "--repeats", "1"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("No GPU was used.")
    assert "gap ok" in printed


def test_its_counts_are_those_of_a_fit_whose_kernels_really_run(standin):
    case = Case(Synthetic(1200, 5, classes=4))
    data, standin.attributes = case.source.load(None), dry_run.H100
    model = SVC(device="cuda").fit(data.X, data.y)
    standin.counts.clear()
    expected = model.fit(data.X, data.y).dual_objective_, standin.counts.copy()
    with dry_run.imaginary_h100():
        figures = next(dry_run.dry_fits(case, data, cupy.machine))
    np.testing.assert_allclose(figures.model.dual_objective_, expected[0], rtol=1e-5)
    for name in ("launches", "operations", "uploads", "waits"):
        assert figures.counts[name] == expected[1][name]
