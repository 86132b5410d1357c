"""Checkpoints."""

import errno
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from gpusvm import SVC, SearchCV
from gpusvm.search.trial import Trial

GRID = {"C": [1, 2, 4], "gamma": [0.1, 0.3]}

SEARCH = """
import numpy as np, pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from gpusvm import SVC, SearchCV

X, y = make_classification(200, 6, flip_y=0.1, random_state=0)
X, y = pd.DataFrame(X, columns=list("abcdef")), pd.Series(np.where(y, "yes", "no"))
model = make_pipeline(FunctionTransformer(lambda X: X / 2), SVC(tol=1e-6))
scoring = make_scorer(roc_auc_score, response_method="decision_function")
grid = {"svc__C": [1, 2, 4], "svc__gamma": [0.1, 0.3]}
search = SearchCV(model, grid, scoring=scoring, cv=3, checkpoint="search.db")
"""
DIE = """
import os
from gpusvm.search.ledger import Ledger

def add_then_die(self, outcome, add=Ledger.add):
    add(self, outcome)
    if len(self.records) == 7:
        os._exit(9)

Ledger.add, os.environ["GPUSVM_NUM_THREADS"] = add_then_die, "1"
search.fit(X, y)
"""


def test_a_killed_search_goes_on(tmp_path, monkeypatch, spy):
    monkeypatch.chdir(tmp_path)
    assert subprocess.run([sys.executable, "-c", SEARCH + DIE]).returncode == 9
    exec(SEARCH, names := {})
    search, X, y, judged = names["search"], names["X"], names["y"], spy(Trial, "judge")
    results, scores = search.fit(X, y).cv_results_, search.best_oof_scores_
    assert len(judged) == 18 - 7
    search.set_params(checkpoint=None).fit(X, y)
    assert_allclose(results["mean_test_score"], search.cv_results_["mean_test_score"], atol=1e-6)
    assert_allclose(scores, search.best_oof_scores_, atol=1e-4)


def test_keeps_unseeded_folds_and_takes_more_candidates(tmp_path, binary, spy):
    options = {"cv": KFold(3, shuffle=True), "checkpoint": tmp_path / "search.db"}
    first = SearchCV(SVC(), {"C": [1, 4]}, **options).fit(*binary)
    judged = spy(Trial, "judge")
    again = SearchCV(SVC(device="cpu"), {"C": np.array([1, 1.0001, 4], object)}, **options)
    scores = again.fit(*binary).cv_results_["split0_test_score"]
    assert len(judged) == 3
    assert_array_equal(scores, first.cv_results_["split0_test_score"][[0, 0, 1]])


def test_an_automatic_search_is_recalled_whole(tmp_path, binary, spy):
    search = SearchCV(SVC(), cv=2, checkpoint=tmp_path / "search.db")
    first, judged = search.fit(*binary).cv_results_, spy(Trial, "judge")
    pd.testing.assert_frame_equal(
        pd.DataFrame(search.fit(*binary).cv_results_), pd.DataFrame(first)
    )
    assert not judged


def test_refuses_another_searchs_file(tmp_path, binary):
    (X, y), path = binary, tmp_path / "search.db"

    def search(step=lambda X: X + 1, tol=1e-3, X=X, weights=None, **options):
        model = make_pipeline(FunctionTransformer(step), SVC(tol=tol))
        found = SearchCV(model, {"svc__C": [1]}, checkpoint=path, **options)
        found.fit(X, y, sample_weight=weights)

    search()
    before = path.read_bytes()
    for change, named in [
        ({"X": X + 1e-9}, "data"),
        ({"weights": y + 1}, "weights"),
        ({"tol": 0.1}, "estimator"),
        ({"step": lambda X: X + 2}, "estimator"),
        ({"cv": 4}, "cv"),
        ({"scoring": make_scorer(f1_score)}, "scoring"),
    ]:
        with pytest.raises(ValueError, match=f"differs in its {named}"):
            search(**change)
    assert path.read_bytes() == before


def test_leaves_other_files_alone(tmp_path, binary):
    text, database, cut = tmp_path / "data.csv", tmp_path / "other.db", tmp_path / "cut.db"
    text.write_text("a,b\n1,2\n")
    with closing(sqlite3.connect(database)) as other:
        other.execute("CREATE TABLE fits (x)")
    SearchCV(SVC(), GRID, cv=2, checkpoint=cut).fit(*binary)
    cut.write_bytes(cut.read_bytes()[:-6000])
    for path in (text, database, cut):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="Choose another path"):
            SearchCV(SVC(), GRID, cv=2, checkpoint=path).fit(*binary)
        assert path.read_bytes() == before
    with pytest.raises(FileNotFoundError, match="absent"):
        SearchCV(SVC(), GRID, checkpoint=tmp_path / "absent" / "search.db").fit(*binary)


@pytest.mark.parametrize(("pages", "kept"), [(1, False), (8, False), (16, True)])
def test_a_full_disk_is_named_and_loses_nothing(pages, kept, tmp_path, binary, monkeypatch, spy):
    """It fills while the tables, the folds or a fit are written."""
    connect = sqlite3.connect

    def connect_to_small_disk(*args, **kwargs):
        database = connect(*args, **kwargs)
        database.execute(f"PRAGMA max_page_count = {pages}")
        return database

    search = SearchCV(SVC(), GRID, cv=5, checkpoint=tmp_path / "search.db")
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_to_small_disk)
        with pytest.raises(OSError, match=r"the disk is full.*search\.db") as caught:
            search.fit(*binary)
        with pytest.raises(OSError, match=r"the disk is full.*TMPDIR"):
            SearchCV(SVC(), GRID, cv=2 * pages).fit(*binary)
    assert caught.value.errno == errno.ENOSPC
    judged = spy(Trial, "judge")
    scores = search.fit(*binary).cv_results_["mean_test_score"]
    assert (len(judged) < 30) == kept
    search.set_params(checkpoint=None).fit(*binary)
    assert_array_equal(scores, search.cv_results_["mean_test_score"])
