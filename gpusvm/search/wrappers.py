"""Finding the SVM inside Pipelines and TransformedTargetRegressors, and fitting all but it."""

import copy
from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from gpusvm.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gpusvm.estimators.base import BaseSVM

#: Here and for the wrappers, types must be exact: a subclass may fit in a way of its own.
SVMS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)


def configured(estimator: Any, params: dict[str, Any]) -> Any:
    """An unfitted copy with a candidate's parameters, which may themselves be estimators."""
    return clone(estimator).set_params(**clone(params, safe=False))


def innermost(model: Any) -> tuple[str, Any]:
    """The prefix of the final estimator's parameters, and that estimator."""
    if type(model) is Pipeline and model.steps:
        name, inner = model.steps[-1]
    elif type(model) is TransformedTargetRegressor:
        name, inner = "regressor", getattr(model, "regressor_", model.regressor)
    else:
        return "", model
    prefix, final = innermost(inner)
    return f"{name}__{prefix}", final


def answers_as_final(model: Any) -> bool:
    """Whether the wrappers only transform X, and pass on what the final estimator answers."""
    if type(model) is Pipeline:
        return answers_as_final(model.steps[-1][1])
    return type(model) is not TransformedTargetRegressor


def with_final(model: Any, final: Any) -> Any:
    """The same wrappers and earlier steps, fitted or not, around another final estimator."""
    if type(model) is Pipeline:
        model, (name, inner) = copy.copy(model), model.steps[-1]
        model.steps = [*model.steps[:-1], (name, with_final(inner, final))]
    elif type(model) is TransformedTargetRegressor:
        model = copy.copy(model)
        for name in vars(model).keys() & {"regressor", "regressor_"}:
            setattr(model, name, with_final(getattr(model, name), final))
    else:
        return final
    return model


def earlier_steps(model: Any) -> list[Any]:
    """The transformers that X passes through on its way to the final estimator."""
    if type(model) is TransformedTargetRegressor:
        return earlier_steps(getattr(model, "regressor_", model.regressor))
    if type(model) is not Pipeline:
        return []
    *earlier, inner = (step for _, step in model.steps)
    return [step for step in earlier if step not in (None, "passthrough")] + earlier_steps(inner)


def fit(model: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Fit, giving a bare `sample_weight`, which a Pipeline would refuse, to the final step."""
    if "sample_weight" in params and not get_config()["enable_metadata_routing"]:
        params = params.copy()
        params[_weight_name(model)] = params.pop("sample_weight")
    model.fit(*([X] if y is None else [X, y]), **params)
    return model


def _weight_name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_weight_name(model.steps[-1][1])}"
    if isinstance(model, TransformedTargetRegressor):
        return _weight_name(model.regressor)
    return "sample_weight"


class Recorder(BaseEstimator):
    """Takes an SVM's place while its wrappers are fitted, and keeps what they pass on."""

    def __init__(self, svm: BaseSVM) -> None:
        self.svm = svm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.X, self.y, self.sample_weight = X, y, sample_weight
        return self

    def predict(self, X: Any) -> Any:
        """Is only looked for, by a wrapper that checks its regressor."""
        raise AttributeError("A Recorder stands in for fitting only.")

    def get_metadata_routing(self) -> Any:
        return self.svm.get_metadata_routing()

    def __sklearn_clone__(self) -> Self:
        return self


def fit_wrappers(model: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Recorder]:
    """A copy of `model` with all but the SVM fitted, and what the SVM would be fitted to."""
    recorder = Recorder(innermost(model)[1])
    return fit(clone(with_final(model, recorder)), X, y, params), recorder
