"""The candidates of a search that was given none: a coarse grid, then steps around the best."""

import copy
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gpusvm.estimators import checks
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.parameters import check_parameters, named_kernel
from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import RBF, Kernel, Laplacian, Linear
from gpusvm.kernels.scale import DataScale
from gpusvm.search import wrappers
from gpusvm.training.nu import largest_feasible

#: Each refinement moves one step, so the search ends at most this far beyond the coarse grid.
MOST_REFINEMENTS = 4
#: ν stays below this share of its limit, which a fold's class shares may lower a little.
NU_HEADROOM = 0.8


class Axis(NamedTuple):
    """The values unit·2^exponent: the coarse grid's exponents, and the refinement's step."""

    unit: float
    coarse: tuple[float, ...]
    step: float = 1
    highest: float = math.inf

    def value(self, exponent: float) -> float:
        return self.unit * 2.0**exponent


class Ranges:
    """Proposes each point of its axes at most once."""

    def __init__(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        prefix, svm = wrappers.innermost(model)
        if type(svm) not in wrappers.SVMS:
            raise ValueError(
                f"Without a param_grid, the estimator must be a gpusvm SVM or end in one; got "
                f"{type(svm).__name__}. Pass a param_grid."
            )
        check_parameters(svm)
        if wrappers.earlier_steps(model):
            X = copy.deepcopy(X)  # A step may work in place.
        seen = wrappers.fit_wrappers(model, X, y, fit_params)[1]
        self.axes = {prefix + name: axis for name, axis in _axes(copy.copy(svm), seen).items()}
        self._points: list[tuple[float, ...]] = []

    def coarse(self) -> list[dict[str, float]]:
        return self._propose([axis.coarse for axis in self.axes.values()])

    def around(self, number: int) -> list[dict[str, float]]:
        """The untried neighbours of the `number`-th candidate that was proposed."""
        return self._propose(
            [
                [near for near in (at - axis.step, at, at + axis.step) if near <= axis.highest]
                for at, axis in zip(self._points[number], self.axes.values(), strict=True)
            ]
        )

    def _propose(self, exponents: list[Any]) -> list[dict[str, float]]:
        points = [point for point in itertools.product(*exponents) if point not in self._points]
        self._points += points
        return [
            {
                name: axis.value(at)
                for (name, axis), at in zip(self.axes.items(), point, strict=True)
            }
            for point in points
        ]


def _axes(svm: BaseSVM, seen: wrappers.Recorder) -> dict[str, Axis]:
    kernel = named_kernel(svm)
    data = TrainingRows(checks.features(svm, seen.X, kernel, fitting=True), kernel)
    weights = checks.weights(seen.sample_weight, data.count)
    targets = checks.targets(svm, seen.y, weights)
    scale, y_unit, axes = DataScale(data.layout, weights) if data.has_features else None, 1.0, {}
    if is_regressor(svm):  # C and ε are in the units of y.
        deviations = targets.values - np.average(targets.values, weights=weights)
        y_unit = math.sqrt(np.average(deviations**2, weights=weights))
    if hasattr(svm, "C"):
        # C multiplies kernel values, which are about 1 unless they are the data's own products.
        inverse = _gamma(RBF(), scale) if isinstance(kernel, Linear) else 1.0
        coarse = (-2, 0, 2, 4, 6) if is_regressor(svm) else (-2, 0, 2, 4, 6, 8)
        axes["C"] = Axis(
            _power_of_two(y_unit * inverse / float(weights[weights > 0].mean())), coarse
        )
    if hasattr(svm, "epsilon"):
        axes["epsilon"] = Axis(_power_of_two(y_unit), (-3,), highest=0)
    if hasattr(svm, "nu"):
        limit = 1.0
        if is_classifier(svm):
            totals = np.bincount(targets.values, targets.weighted(weights))
            limit = largest_feasible(totals[totals > 0])
        coarse_nu = (-1,) if is_regressor(svm) else (-3, -2, -1, 0)
        axes["nu"] = Axis(float(f"{NU_HEADROOM * limit:.2g}"), coarse_nu, step=0.5, highest=0)
    if scale and hasattr(kernel, "gamma") and getattr(kernel, "sigma", None) is None:
        name, unit = (
            "gamma" if isinstance(svm.kernel, str) else "kernel__gamma",
            _gamma(kernel, scale),
        )
        if isinstance(kernel, RBF | Laplacian):
            axes[name] = Axis(_power_of_two(unit), (-6, -4, -2, 0, 2))
        else:  # A polynomial's values explode with γ, and a sigmoid's saturate.
            axes[name] = Axis(_power_of_two(unit), (-4, -2, 0), highest=1)
    return axes


def _gamma(kernel: Kernel, scale: Any) -> float:
    """What `gamma="scale"` would be."""
    return float(copy.copy(kernel).set_params(gamma="scale").resolved(scale).gamma)


def _power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value)) if 0 < value < math.inf else 1.0
