"""Searches whose checkpoints, written by gpusvm 0.2.0 and cut short, are in checkpoints-1.zip.

`python stored_searches.py FOLDER` writes such files. Those under "3.11/" are from Python 3.11,
NumPy 2.4 and scikit-learn 1.9, and those under "3.15/" from Python 3.15, NumPy 2.5 and
scikit-learn 1.10.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SearchCV, TableEncoder
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Rescaled, Sigmoid

# Whole numbers over 16, which are the same bits on every machine.
X = np.random.RandomState(0).randint(-32, 33, (90, 4)) / 16
TARGET = X[:, 0] + X[:, 1] * X[:, 2] / 2
TWO, THREE = np.where(TARGET > 0, "yes", "no"), np.digitize(TARGET, [-0.7, 0.7])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "p", "q")})
C, PIPED_C = {"C": [1, 4]}, {"svc__C": [1, 4]}


def quadratic(A, B):
    return (A @ B.T / 4 + 1) ** 2


def hits(model, X, y):
    return float(np.sum(model.predict(X) == y))


def support_vectors(model, X, y):
    return len(model.support_)


def searches():
    """By name: the search, its X and y, and the other arguments of `fit`."""

    def case(model, grid, X, y, scoring=None, cv=3, **fit):
        return SearchCV(model, grid, scoring=scoring, cv=cv), X, y, fit

    def piped(step):
        return case(make_pipeline(step, SVC()), PIPED_C, X, THREE)

    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    scaled = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    kernel = RBF(gamma=0.2) + 0.1 * Linear() * Laplacian() + 0.1 * Polynomial() + 0 * Sigmoid()
    steps = {"standardscaler": [StandardScaler(), make_pipeline(PCA(3))]}
    weighted = {"sample_weight": np.arange(90) % 3 + 1.0, "groups": np.arange(90) % 9}
    trees = SelectFromModel(ExtraTreesClassifier(5, random_state=0), threshold="median")
    return {
        "plain": case(SVC(), {"C": np.array([1.0, 4.0]), "gamma": [0.1, "scale"]}, X, THREE),
        "sparse": case(
            NuSVC(), {"nu": [0.3, 0.5]}, sparse.csr_matrix(X, dtype="f4"), TWO, "f1_macro"
        ),
        "weighted": case(NuSVR(), C, X, TARGET, cv=GroupKFold(3), **weighted),
        "one-class": case(OneClassSVM(), {"nu": [0.2, 0.4]}, X, np.sign(TARGET + 1.01), "roc_auc"),
        "unseeded": case(SVR(), C, X, TARGET, cv=KFold(3, shuffle=True)),
        "kernel-objects": case(SVC(kernel=kernel), C, X, TWO),
        "frame": case(make_pipeline(encode, SVC()), PIPED_C, FRAME, pd.Series(TWO)),
        "table": case(make_pipeline(TableEncoder(), SVC()), PIPED_C, FRAME, TWO),
        "scaled-target": case(scaled, {"regressor__C": [1, 4]}, X, 1000 * TARGET),
        "steps-in-grid": case(make_pipeline(StandardScaler(), SVC()), steps, X, TWO),
        "kernel-function": case(SVC(kernel=quadratic), C, X, TWO),
        "row-function": case(SVR(kernel=Rescaled(RBF(), lambda X: X[:, 0] + 3)), C, X, TARGET),
        "step-function": piped(FunctionTransformer(lambda X: X**3)),
        "library-function": piped(SelectKBest(k=3)),
        "new-parameter": piped(trees),
        "made-scorer": case(SVC(), C, X, TWO, make_scorer(f1_score, pos_label="yes")),
        "scorer-function": case(SVC(), C, X, THREE, hits),
        "scorer-of-the-model": case(SVC(), C, X, TWO, support_vectors),
    }


if __name__ == "__main__":
    for name, (search, rows, y, fit) in searches().items():
        path = Path(sys.argv[1], f"{name}.db")
        search.set_params(checkpoint=path).fit(rows, y, **fit)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("DELETE FROM fits WHERE fold = 2")
