"""What each parameter may be, and the parameters in the form that training takes."""

import math
import os
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusvm.kernels import RBF, Kernel, Laplacian, Linear, Polynomial, Sigmoid
from gpusvm.training.parameters import Parameters

if TYPE_CHECKING:
    from gpusvm.estimators.base import BaseSVM

Rule = tuple[Callable[[Any], bool], str]

KERNELS: dict[str, Callable[["BaseSVM"], Kernel]] = {
    "linear": lambda svm: Linear(),
    "poly": lambda svm: Polynomial(svm.degree, svm.gamma, svm.coef0),
    "polynomial": lambda svm: Polynomial(svm.degree, svm.gamma, svm.coef0),
    "rbf": lambda svm: RBF(svm.gamma),
    "laplacian": lambda svm: Laplacian(svm.gamma),
    "sigmoid": lambda svm: Sigmoid(svm.gamma, svm.coef0),
}


def _one_of(*names: str) -> Rule:
    return lambda value: isinstance(value, str) and value in names, " or ".join(map(repr, names))


def _number(test: Callable[[Any], bool], words: str) -> Rule:
    return lambda value: isinstance(value, float | int | Real) and test(value), words


def _whole(lowest: int, words: str) -> Rule:
    return lambda value: isinstance(value, int | Integral) and int(value) >= lowest, words


def _instance(kinds: Any, words: str) -> Rule:
    return lambda value: isinstance(value, kinds), words


def _either(first: Rule, second: Rule) -> Rule:
    return lambda value: first[0](value) or second[0](value), f"{first[1]} or {second[1]}"


_NONE = _instance(type(None), "None")
_FLAG = _instance(bool | np.bool_, "True or False")
_POSITIVE = _number(lambda value: value > 0, "a number above 0")
_NOT_NEGATIVE = _number(lambda value: 0 <= value < math.inf, "a finite number of 0 or more")

RULES: dict[str, Rule] = {
    "C": _POSITIVE,
    "nu": _number(lambda value: 0 < value <= 1, "a number above 0 and at most 1"),
    "epsilon": _NOT_NEGATIVE,
    "loss": _one_of("hinge", "logistic", "exponential"),
    "kernel": _either(
        _one_of(*KERNELS, "precomputed"), (callable, "a kernel object or a function")
    ),
    "degree": _whole(0, "a whole number of 0 or more"),
    "gamma": _either(_one_of("scale", "auto"), _NOT_NEGATIVE),
    "coef0": _number(math.isfinite, "a finite number"),
    "tol": _number(lambda value: 0 < value < math.inf, "a finite number above 0"),
    "shrinking": _FLAG,
    # scikit-learn's default is the word "deprecated", which means False.
    "probability": (_either(_FLAG, _one_of("deprecated"))[0], _FLAG[1]),
    "break_ties": _FLAG,
    "warm_start": _FLAG,
    "cache_size": _either(_NONE, _POSITIVE),
    "class_weight": _either(_either(_NONE, _one_of("balanced")), _instance(Mapping, "a dict")),
    "verbose": _either(_FLAG, _whole(0, "a whole number of 0 or more")),
    "max_iter": _whole(-1, "a number of pair steps, or -1 for no limit"),
    "max_time": _either(_NONE, _POSITIVE),
    "decision_function_shape": _one_of("ovr", "ovo"),
    "random_state": _either(
        _either(_NONE, _whole(0, "a seed of 0 or more")),
        _instance(np.random.RandomState, "a RandomState"),
    ),
    "device": (
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", value)),
        "'auto', 'cpu', 'cuda' or 'cuda:N'",
    ),
    "kernel_matrix": _one_of("auto", "full", "blocked"),
    "pair_selection": _one_of("second_order", "max_error_gap"),
    "precision": _one_of("auto", "float64"),
    "checkpoint": _either(_NONE, _instance(str | os.PathLike, "a path")),
}


def check_parameters(svm: "BaseSVM") -> None:
    """Refuse the first parameter that is out of range."""
    for name, value in vars(svm).items():
        if name in RULES and not RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(svm).__name__} must be {RULES[name][1]}. "
                f"Got {value!r} instead."
            )


def is_on(probability: Any) -> bool:
    """Whether this value of `probability` asks for probabilities."""
    return not isinstance(probability, str) and bool(probability)


def gives_probabilities(svm: "BaseSVM") -> bool:
    """The condition for `predict_proba`, as `available_if` takes it."""
    if not (is_on(svm.probability) or getattr(svm, "loss", None) == "logistic"):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def named_kernel(svm: "BaseSVM") -> Any:
    """A kernel object for a kernel's name; else the object, function or "precomputed" as given."""
    return (
        KERNELS[svm.kernel](svm)
        if isinstance(svm.kernel, str) and svm.kernel in KERNELS
        else svm.kernel
    )


def training_parameters(svm: "BaseSVM") -> Parameters:
    """The estimator's parameters, which `check_parameters` has passed, as a value."""
    same_names: list[Any] = [getattr(svm, name, None) for name in Parameters._fields[3:]]
    return Parameters(svm._svm_type, type(svm).__name__, is_on(svm.probability), *same_names)
