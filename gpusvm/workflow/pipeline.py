"""The unfitted model that a recipe describes."""

import ast
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from gpusvm import estimators
from gpusvm.data import Layout
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.parameters import check_parameters
from gpusvm.model_files.svms import KERNELS
from gpusvm.workflow.labels import find_class
from gpusvm.workflow.recipe import NUMBERED_KERNELS, Recipe

#: Scaling shifts zeros, so a sparse matrix becomes dense. Past 1 GB, it is only stretched.
MOST_DENSE_CELLS = 2**27
#: LIBSVM's users give these to any type, and those that have no use for them pass them over.
_HARMLESS = ("C", "nu", "epsilon")
#: The SVM's parameters that reach only a kernel that is given by name.
_OF_NAMED = ("gamma", "degree", "coef0")
_PARAMETERS = [
    field.name
    for field in dataclasses.fields(Recipe)
    if field.metadata["section"] == "model" and field.name != "type"
]


def make_svm(recipe: Recipe, notes: list[str]) -> Any:
    """The SVM with its parameters checked, but for class weights, which need the classes."""
    svm = getattr(estimators, recipe.estimator)()
    for name in _PARAMETERS:
        value = getattr(recipe, name)
        if value is None:
            continue
        if not hasattr(svm, name) and name in _HARMLESS:
            notes.append(f"{name} is ignored: {recipe.estimator} has no such parameter")
        elif not hasattr(svm, name) and value is not False:
            raise ValueError(f"{name} does not apply to {recipe.estimator}; leave it out")
        elif hasattr(svm, name) and name != "class_weight":
            setattr(svm, name, parameter(name, value))
    if callable(svm.kernel) and any(getattr(recipe, name) is not None for name in _OF_NAMED):
        raise ValueError("a kernel formula carries its own gamma, degree and coef0; put them in it")
    if hasattr(svm, "random_state"):
        svm.random_state = recipe.seed
    check_parameters(svm)
    return svm


def parameter(name: str, value: Any) -> Any:
    """A parameter's value from what the user wrote for it."""
    if name == "kernel":
        return _kernel(str(value))
    if isinstance(value, str):
        for convert in (int, float, {"none": None, "true": True, "false": False}.__getitem__):
            try:
                value = convert(value.lower())
                break
            except (ValueError, KeyError):
                continue
    return "auto" if name == "gamma" and value == 0 else value  # As in LIBSVM.


def _kernel(text: str) -> Any:
    if "(" not in text:
        return {str(at): name for at, name in enumerate(NUMBERED_KERNELS)}.get(text, text.lower())
    try:
        return _formula(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError) as error:
        raise ValueError(
            f"the kernel {text!r} is no formula such as '2*RBF(gamma=1)+Linear()' ({error})"
        ) from None


def _formula(node: ast.expr) -> Any:
    """Only kernels, constants, + and * have a meaning. Nothing is evaluated as Python."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
            combine = operator.add if isinstance(sign, ast.Add) else operator.mul
            return combine(_formula(left), _formula(right))
        case ast.Call(ast.Name(name), arguments, keywords) if name in KERNELS:
            named = {str(keyword.arg): _formula(keyword.value) for keyword in keywords}
            return KERNELS[name](*map(_formula, arguments), **named)
        case ast.Call(function):
            raise ValueError(f"{ast.unparse(function)} is not one of {', '.join(KERNELS)}")
    return ast.literal_eval(node)


def class_weights(items: list[str], classes: np.ndarray) -> Any:
    """The `class_weight` of "balanced" or of items such as "yes=3"."""
    if items == ["balanced"]:
        return "balanced"
    weights = {}
    for item in items:
        label, equals, weight = item.rpartition("=")
        value = parameter("weight", weight)
        if not equals or not isinstance(value, int | float):
            raise ValueError(f"the class weight is {item!r}; give balanced alone, or LABEL=WEIGHT")
        weights[find_class(label, classes, "the weighted class")] = value
    return weights


class Assembly(NamedTuple):
    """A model and the SVM at its end, whose parameters' names start with `prefix` there."""

    model: Any
    svm: BaseSVM
    prefix: str

    def grid(self, values: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        """A `param_grid` from the SVM's own names."""
        known = {name.lower(): name for name in self.svm.get_params()}
        grid = {}
        for given, choices in values.items():
            name = known.get(given.lower().replace("-", "_"))
            if name is None:
                raise ValueError(
                    f"the grid names {given!r}, which {type(self.svm).__name__} does not have; "
                    f"use {', '.join(known.values())}"
                )
            if callable(self.svm.kernel) and name in _OF_NAMED:
                inner = ", ".join(x for x in known.values() if x.startswith("kernel__"))
                raise ValueError(f"a kernel formula carries its own {name}; search {inner or 'C'}")
            grid[self.prefix + name] = [parameter(name, choice) for choice in choices]
            for value in grid[self.prefix + name]:
                check_parameters(clone(self.svm).set_params(**{name: value}))
        return grid


def assemble(
    svm: BaseSVM, recipe: Recipe, features: Any, layout: Layout, notes: list[str]
) -> Assembly:
    """Put the table step and scalers around the SVM. On its own, it imports none of them."""
    steps, model, prefix = [], svm, ""
    if layout.kinds:
        from gpusvm.data import TableEncoder

        steps.append(("table", TableEncoder(kinds=layout.kinds, dash=layout.dash)))
        if recipe.scale == "minmax":
            features = TableEncoder(kinds=layout.kinds).fit_transform(features)
            steps.append(("scale", _scaler("minmax", sparse.issparse(features), notes)))
    elif recipe.scale:
        steps.append(("scale", _scaler(recipe.scale, sparse.issparse(features), notes)))
    if steps:
        from sklearn.pipeline import Pipeline

        model, prefix = Pipeline([*steps, ("svm", svm)]), "svm__"
    scale_target = bool(layout.kinds) if recipe.scale_target is None else recipe.scale_target
    if recipe.task == "regression" and scale_target:
        from sklearn.compose import TransformedTargetRegressor

        model = TransformedTargetRegressor(model, transformer=_scaler("standard", False, notes))
        prefix = f"regressor__{prefix}"
        notes.append("the target is standardised, so epsilon counts its standard deviations")
    return Assembly(model, svm, prefix)


def _scaler(kind: str, keep_zeros: bool, notes: list[str]) -> Any:
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    if keep_zeros:
        notes.append("the matrix is large and sparse, so its columns are scaled but not shifted")
    if kind == "standard":
        return StandardScaler(with_mean=not keep_zeros)
    return MaxAbsScaler() if keep_zeros else MinMaxScaler((-1, 1))


def dense_if_small(features: Any) -> Any:
    """A sparse matrix as an array, if that can be afforded."""
    small = sparse.issparse(features) and np.prod(features.shape, dtype=float) <= MOST_DENSE_CELLS
    return features.toarray() if small else features
