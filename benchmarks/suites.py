"""What is timed: each case's data, estimator and parameters, and the answer that it must give."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Bundled, Real, Synthetic
from tests.oracle import kernel_matrix


@dataclass(frozen=True)
class Composite:
    """RBF(γ) joined to the linear kernel by `join`, as gpusvm's kernel and as the oracle's."""

    join: Callable[[Any, Any], Any]
    gamma: float = 0.1

    def kernel(self) -> Any:
        from gpusvm.kernels import RBF, Linear

        return self.join(RBF(gamma=self.gamma), Linear())

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self.join(kernel_matrix(A, B, "rbf", self.gamma), kernel_matrix(A, B, "linear"))


@dataclass(frozen=True)
class Case:
    """One thing to time. Parameters that it does not name keep their defaults."""

    source: Real | Bundled | Synthetic
    estimator: str = "SVC"
    params: dict[str, Any] = field(default_factory=dict)
    # scikit-learn 1.9.1's accuracy, RMSE or share of inliers on the test rows.
    answer: float | None = None
    grid: dict[str, list[float]] | None = None
    behind_scaler: bool = False
    one_row: bool = False
    weighted: bool = False
    composite: Composite | None = None

    @property
    def regression(self) -> bool:
        return self.estimator.endswith("SVR")


def _case(source: Any, answer: float | None = None, estimator: str = "SVC", **params: Any) -> Case:
    return Case(source, estimator, params, answer)


standardised = partial(Real, standardise=True)
MAGIC, CADATA, LETTER = standardised("magic04"), standardised("cadata"), standardised("letter")

WORKLOADS = {
    "a9a": _case(Real("a9a"), 0.85087, C=1, gamma=0.05),
    "a9a-hard": _case(Real("a9a"), 0.81488, C=100),
    "w8a": _case(Real("w8a"), 0.99186, C=16, gamma=2**-5),
    "ijcnn1": _case(Real("ijcnn1"), 0.98697, C=32, gamma=2),
    "covtype": _case(standardised("covtype100k"), 0.85830, C=1, gamma=1),
    "mnist": _case(Real("mnist"), 0.98530, C=10, gamma=0.02),
    "letter": _case(LETTER, 0.98500, C=16, gamma=0.2),
    "news20": _case(Real("news20"), 0.85369, C=8, gamma=0.5),
    "magic-linear": _case(MAGIC, 0.78970, kernel="linear"),
    "magic-poly": _case(MAGIC, 0.86961, kernel="poly", coef0=1),
    "magic-nu": _case(MAGIC, 0.87119, "NuSVC", nu=0.35, gamma=0.1),
    "cadata": _case(CADATA, 0.52760, "SVR", C=10, gamma=0.5),
    "cadata-nu": _case(CADATA, 0.53890, "NuSVR", nu=0.5, gamma=0.5),
    "ijcnn1-novelty": _case(Real("ijcnn1"), 0.78704, "OneClassSVM", nu=0.1, gamma=2),
}

GRID = {"C": [0.25, 1, 4, 16, 64, 256], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}
SHORT_GRID = {"C": [0.25, 1, 4, 16, 64], "gamma": [0.03, 0.1, 0.3]}
SEARCH = {
    "search-magic": Case(replace(MAGIC, every=3), grid=GRID),
    "search-pipeline": Case(Real("magic04", every=3), grid=SHORT_GRID, behind_scaler=True),
    "search-multiclass": Case(replace(LETTER, every=5), grid=SHORT_GRID),
    "search-svr": Case(replace(CADATA, every=6), "SVR", grid=SHORT_GRID),
}

SMALL = {
    "iris": Case(Bundled("iris")),
    "breast-cancer": Case(Bundled("breast_cancer")),
    "digits": Case(Bundled("digits")),
    "1000-rows": Case(Synthetic(1000, 20)),
    "one-row": Case(Bundled("breast_cancer"), one_row=True),
}

SHAPES = {
    "3-features": Case(Synthetic(20_000, 3)),
    "30-features-f32": Case(Synthetic(15_000, 30, dtype="float32")),
    "300-features": Case(Synthetic(8000, 300)),
    "512-features-f32": Case(Synthetic(20_000, 512, dtype="float32")),
    "3000-features-f32": Case(Synthetic(3000, 3000, dtype="float32")),
    "256-features-svr": Case(Synthetic(8000, 256, dtype="float32"), "SVR"),
    "10-classes-f32": Case(Synthetic(10_000, 50, classes=10, dtype="float32")),
    "100-classes": Case(Synthetic(4000, 20, classes=100)),
    "sparse-1000-f32": Case(Synthetic(8000, 1000, dtype="float32", words=30)),
    "sparse-100000": Case(Synthetic(5000, 100_000, classes=5, words=100)),
}

PLAIN = _case(MAGIC, gamma=0.1)
FEATURES = {
    "plain": PLAIN,
    "probability": _case(MAGIC, gamma=0.1, probability=True, random_state=0),
    "sample-weights": replace(PLAIN, weighted=True),
    "class-weights": _case(MAGIC, gamma=0.1, class_weight="balanced"),
    "logistic-loss": _case(MAGIC, gamma=0.1, loss="logistic"),
    "exponential-loss": _case(MAGIC, gamma=0.1, loss="exponential"),
    "laplacian": _case(MAGIC, gamma=0.3, kernel="laplacian"),
    "kernel-sum": Case(MAGIC, composite=Composite(operator.add)),
    "kernel-product": Case(MAGIC, composite=Composite(operator.mul)),
}

SUITES = {
    "workloads": WORKLOADS,
    "search": SEARCH,
    "small": SMALL,
    "shapes": SHAPES,
    "features": FEATURES,
}
