"""Every setting of a training run, declared once for the command line and for experiment files.

`gpusvm --help` reads this, so it imports nothing heavy. None means the library's default.
"""

# ruff: noqa: RUF009 (`_setting` returns a field, not a shared default)

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

#: In the order of LIBSVM's numbers for -s and -t.
TYPES = {
    "svc": "SVC",
    "nu-svc": "NuSVC",
    "one-class": "OneClassSVM",
    "svr": "SVR",
    "nu-svr": "NuSVR",
}
NUMBERED_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")


def _setting(section: str, help: str, default: Any = None, short: str | None = None) -> Any:
    return field(default=default, metadata={"section": section, "help": help, "short": short})


@dataclass(frozen=True)
class Reading:
    """What a data file cannot say of itself."""

    target: str | None = _setting("data", "The label column. In training, by default the last.")
    header: bool | None = _setting("data", "Whether the first row holds names, if that is unclear.")
    decimal: Literal[".", ","] | None = _setting("data", "The decimal mark, if that is unclear.")
    dash: Literal["zero", "missing"] | None = _setting("data", "What - among numbers means.")
    day_first: bool | None = _setting(
        "data", "Whether 01/02/2024 is in February, if that is unclear."
    )
    numeric: list[str] | None = _setting(
        "data", "A column to read as numbers, whose other cells are missing. May be repeated."
    )
    totals: Literal["skip", "keep"] | None = _setting(
        "data", "What to do with a row that holds the others' sums or means."
    )
    sheet: str | None = _setting("data", "The sheet of a workbook that has several.")
    encoding: str = _setting("data", "The encoding of a text file.", "utf-8-sig")
    allow: list[str] | None = _setting(
        "data", "A column that may be wholly unlike training's, or '*' for all. May be repeated."
    )


@dataclass(frozen=True)
class Recipe(Reading):
    """How to make and judge a model. Each setting's `section` is its table in an experiment."""

    drop: list[str] | None = _setting("data", "A column to leave out. May be repeated.")
    categorical: list[str] | None = _setting("data", "A column of numbers to read as categories.")
    time: list[str] | None = _setting("data", "A column of dates to read as time.")
    ignore_case: bool | None = _setting("data", "Whether codes such as ca and CA are the same.")
    weight: str | None = _setting("data", "The column that holds each row's weight.")
    group: str | None = _setting("data", "A column whose equal rows no fold or holdout separates.")

    scale: Literal["standard", "minmax"] | None = _setting(
        "preprocessing", "Scale to mean 0 and deviation 1, as a table's numbers are, or to -1...1."
    )
    scale_target: bool | None = _setting(
        "preprocessing", "Standardise a regression's target. By default, in tables only."
    )

    type: str | None = _setting(
        "model", "0 svc (default), 1 nu-svc, 2 one-class, 3 svr or 4 nu-svr.", short="-s"
    )
    kernel: str | None = _setting(
        "model",
        "0 linear, 1 poly, 2 rbf (default), 3 sigmoid, 4 precomputed, laplacian, "
        "or a formula such as '2*RBF(gamma=1)+Linear()'.",
        short="-t",
    )
    C: float | None = _setting("model", "The price of an error: 1 by default, or inf.", short="-c")
    gamma: str | None = _setting(
        "model", "A number, scale (default), or auto (LIBSVM's 1/features).", short="-g"
    )
    degree: int | None = _setting("model", "The polynomial's degree (default 3).", short="-d")
    coef0: float | None = _setting("model", "The kernel's constant (default 0).", short="-r")
    nu: float | None = _setting("model", "The share of support vectors (default 0.5).", short="-n")
    epsilon: float | None = _setting("model", "SVR's free error (default 0.1).", short="-p")
    loss: Literal["hinge", "logistic", "exponential"] | None = _setting("model", "SVC's loss.")
    class_weight: list[str] | None = _setting(
        "model", "balanced, or LABEL=WEIGHT, which may be repeated. Also -wLABEL WEIGHT."
    )
    probability: bool | None = _setting("model", "Calibrate probabilities. Also -b 1.")
    break_ties: bool | None = _setting("model", "Settle equal votes by the scores.")
    tol: float | None = _setting("model", "The gap at which to stop (default 0.001).", short="-e")
    cache_size: float | None = _setting("model", "MB for kernel values.", short="-m")
    shrinking: bool | None = _setting("model", "Set settled rows aside (default). Also -h 1, -h 0.")
    max_iter: int | None = _setting("model", "The most pair steps for each problem.")
    max_time: float | None = _setting("model", "The most seconds for each fit.")
    device: str | None = _setting("model", "auto (default), cpu, cuda or cuda:N.")
    kernel_matrix: Literal["auto", "full", "blocked"] | None = _setting(
        "model", "Store the whole Gram matrix, or none of it."
    )
    pair_selection: Literal["second_order", "max_error_gap"] | None = _setting(
        "model", "The rule that picks a pair."
    )
    precision: Literal["auto", "float64"] | None = _setting("model", "That of kernel values.")

    test: Path | None = _setting("split", "A labelled file to report on.")
    holdout: float | None = _setting("split", "The share of rows to set aside and report on.")
    folds: int | None = _setting("split", "Cross-validate in this many folds.", short="-v")
    seed: int = _setting("split", "Chooses the holdout and the folds.", 0)

    scoring: str | None = _setting(
        "evaluation", "A scorer of scikit-learn's: accuracy, f1, roc_auc, r2, ..."
    )
    positive: str | None = _setting("evaluation", "The class of interest. By default the second.")
    threshold: str | None = _setting(
        "evaluation",
        "Predict the positive class from this value on: a number, or the one that is best out of "
        "fold for f1, accuracy, balanced_accuracy or matthews_corrcoef. auto follows --scoring.",
    )
    threshold_on: Literal["probability", "score"] | None = _setting(
        "evaluation", "What the threshold is. By default a probability, if the model gives them."
    )

    jobs: int | None = _setting("resources", "Worker processes for folds and searches.")
    scheduler: str | None = _setting("resources", "A Dask scheduler's address, to work there.")
    checkpoint: Path | None = _setting("resources", "Save progress there, and resume from it.")

    @property
    def estimator(self) -> str:
        """The name of the estimator's class."""
        names = TYPES | {str(number): name for number, name in enumerate(TYPES.values())}
        name = "svc" if self.type is None else self.type.lower()
        if name not in names:
            raise ValueError(f"the type is {self.type!r}; use 0 to 4, or one of {', '.join(TYPES)}")
        return names[name]

    @property
    def task(self) -> Literal["classification", "regression", "novelty"]:
        return task_of(self.estimator)


def task_of(estimator: str) -> Literal["classification", "regression", "novelty"]:
    """What the estimator of this name is for."""
    if estimator.endswith("SVC"):
        return "classification"
    return "regression" if estimator.endswith("SVR") else "novelty"
