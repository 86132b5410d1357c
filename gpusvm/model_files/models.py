"""A whole model as plain data and back: the SVM, the steps before it and the wrappers around it.

A file names each part's type, and the name is looked up here. Nothing is imported by name.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gpusvm.model_files.saved import ModelFileError, Saved
from gpusvm.model_files.svms import SVMS, build_svm, describe_svm

#: Each scaler's documented parameters, then its fitted attributes that have a value per feature.
SCALERS = {
    "StandardScaler": (("with_mean", "with_std"), ("mean", "var", "scale")),
    "MinMaxScaler": (
        ("feature_range", "clip"),
        ("min", "scale", "data_min", "data_max", "data_range"),
    ),
    "MaxAbsScaler": (("clip",), ("scale", "max_abs")),
    "RobustScaler": (
        ("with_centering", "with_scaling", "quantile_range", "unit_variance"),
        ("center", "scale"),
    ),
    "Normalizer": (("norm",), ()),
}
_SCALER_EXTRAS = ("n_features_in", "feature_names_in", "n_samples_seen")


def describe(model: Any) -> dict[str, Any]:
    """A fitted model as plain data and arrays."""
    record = _describe(model)
    if type(last := Saved(model).svm) not in SVMS.values():
        raise ModelFileError(f"a model must end in one of our SVMs; this ends in {last!r}")
    return record


def _describe(part: Any) -> Any:
    if part is None or part == "passthrough":
        return None
    name, package = type(part).__name__, type(part).__module__.partition(".")[0]
    record: dict[str, Any]
    match package, name:
        case "gpusvm", _ if name in SVMS:
            check_is_fitted(part)
            record = describe_svm(part)
        case "gpusvm", "TableEncoder":
            record = {"state": part.to_dict()}
        case "sklearn", _ if name in SCALERS:
            record = _describe_scaler(part, *SCALERS[name])
        case "sklearn", "Pipeline":
            record = {"steps": [[label, _describe(step)] for label, step in part.steps]}
        case "sklearn", "TransformedTargetRegressor":
            check_is_fitted(part)
            record = {
                "regressor": _describe(part.regressor_),
                "transformer": _describe(part.transformer_),
                "target_dimensions": part._training_dim,
            }
        case "sklearn", "FixedThresholdClassifier":
            record = {"estimator": _describe(getattr(part, "estimator_", part.estimator))}
            record |= {x: getattr(part, x) for x in ("threshold", "pos_label", "response_method")}
        case _:
            cure = (
                f"convert it with gpusvm.{name}.from_sklearn"
                if (package == "sklearn" and name in SVMS)
                else f"it holds our SVMs, TableEncoder and scikit-learn's {', '.join(SCALERS)}"
            )
            raise ModelFileError(f"a model file cannot hold {package}'s {name}; {cure}")
    return {"type": name, **record}


def _describe_scaler(
    scaler: Any, parameters: tuple[str, ...], arrays: tuple[str, ...]
) -> dict[str, Any]:
    if arrays:
        check_is_fitted(scaler)
    held = (name for name in (*arrays, *_SCALER_EXTRAS) if hasattr(scaler, f"{name}_"))
    return {
        "parameters": {name: getattr(scaler, name) for name in parameters if hasattr(scaler, name)},
        "fitted": {name: getattr(scaler, f"{name}_") for name in held},
    }


def build(record: Any) -> Any:
    """The model that `describe` described. Only the parts that it has are imported."""
    match name := record["type"]:
        case _ if name in SVMS:
            return build_svm(name, record["parameters"], record["fitted"])
        case _ if name in SCALERS:
            return _build_scaler(name, record["parameters"], record["fitted"])
        case "TableEncoder":
            from gpusvm.data import TableEncoder

            return TableEncoder.from_dict(record["state"])
        case "Pipeline":
            return _build_pipeline(record["steps"])
        case "TransformedTargetRegressor":
            from sklearn.compose import TransformedTargetRegressor

            regressor, transformer = build(record["regressor"]), build(record["transformer"])
            model = TransformedTargetRegressor(clone(regressor), transformer=clone(transformer))
            model.regressor_, model.transformer_ = regressor, transformer
            model._training_dim = record["target_dimensions"]
            return model
        case "FixedThresholdClassifier":
            options = {x: record[x] for x in ("threshold", "pos_label", "response_method")}
            return with_threshold(build(record["estimator"]), **options)
    raise ValueError(f"{name!r} is no part of a model")


def with_threshold(classifier: Any, **options: Any) -> Any:
    """A fitted FixedThresholdClassifier around a fitted classifier."""
    from sklearn.model_selection import FixedThresholdClassifier

    model = FixedThresholdClassifier(clone(classifier), **options)
    model.estimator_ = classifier
    return model


def _build_pipeline(records: list[Any]) -> Any:
    from sklearn.pipeline import Pipeline

    steps: list[Any] = [(label, build(step) if step else "passthrough") for label, step in records]
    for step, following in pairwise(step for _, step in steps if step != "passthrough"):
        if hasattr(following, "feature_names_in_"):
            step.set_output(transform="pandas")
    return Pipeline(steps)


def _build_scaler(name: str, parameters: dict[str, Any], fitted: dict[str, Any]) -> Any:
    import sklearn.preprocessing

    scaler, (known, arrays) = getattr(sklearn.preprocessing, name)(), SCALERS[name]
    for parameter in known:
        value = parameters.get(parameter, False)
        if hasattr(scaler, parameter):
            setattr(scaler, parameter, tuple(value) if isinstance(value, list) else value)
        elif value:
            raise ModelFileError(f"this scikit-learn's {name} has no {parameter!r}; upgrade it")
    for attribute in arrays:
        value = fitted[attribute]
        if value is not None and np.shape(value) != (fitted["n_features_in"],):
            raise ValueError(f"{name}'s {attribute} does not have a value for each feature")
    vars(scaler).update({f"{x}_": fitted[x] for x in (*arrays, *_SCALER_EXTRAS) if x in fitted})
    return scaler
