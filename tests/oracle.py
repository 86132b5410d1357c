"""The optimality of a fitted SVM, recomputed naively in float64 from its public attributes.

Nothing here comes from the package. With signed coefficients c, the error of a row is
(K c) − target, and the gap is the largest error among rows whose c can fall, less the smallest
among rows whose c can rise.
"""

import inspect
import math
from functools import partial
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logit
from sklearn.metrics.pairwise import euclidean_distances

BLOCK = 1024  # Rows a side: 8 MB of kernel values at a time.
AT_BOUND = 1e-12  # Relative: a few roundings away from a bound is on it.
FEASIBLE = 1e-9  # Relative: what millions of float64 pair steps may add to a sum.
# A smooth loss wants α/C = e⁻ᵐ or 1/(1 + eᵐ). Nearer than this to 0 or 1, it counts as a bound.
VANISHED, SATURATED = 1e-14, 1e-9


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def kernel_matrix(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0, expand=False):
    """Return K(A, B). Distances come from direct differences, or from BLAS if `expand`."""
    if not expand:
        A, B = dense(A), dense(B)
    if kernel in ("rbf", "laplacian"):
        squared = euclidean_distances(A, B, squared=True) if expand else cdist(A, B, "sqeuclidean")
        return np.exp(-gamma * (squared if kernel == "rbf" else np.sqrt(squared)))
    dot = dense(A @ B.T)
    if kernel == "linear":
        return dot
    if kernel == "poly":
        return (gamma * dot + coef0) ** degree
    if kernel == "sigmoid":
        return np.tanh(gamma * dot + coef0)
    raise ValueError(f"The oracle has no kernel {kernel!r}; pass kernel=function.")


def kernel_function(kernel, X, weights=None):
    """Return k(A, B) for an object of `gpusvm.kernels`, of which only names and fields are read.

    X and its weights give "scale" and "auto" their values.
    """
    name, weights = type(kernel).__name__, np.ones(X.shape[0]) if weights is None else weights
    if name in ("Sum", "Product"):
        first, second = (kernel_function(part, X, weights) for part in (kernel.k1, kernel.k2))
        combine = np.add if name == "Sum" else np.multiply
        return lambda A, B: combine(first(A, B), second(A, B))
    if name in ("Scaled", "Rescaled"):
        inner = kernel_function(kernel.kernel, X, weights)
        if name == "Scaled":
            return lambda A, B: kernel.weight * inner(A, B)
        return lambda A, B: np.outer(kernel.g(dense(A)), kernel.g(dense(B))) * inner(A, B)
    if name == "Linear":
        return partial(kernel_matrix, kernel="linear")
    params = vars(kernel) | {"kernel": {"Polynomial": "poly"}.get(name, name.lower())}
    gamma = _gamma(params, X, weights)
    if params.get("metric") == "manhattan":
        return lambda A, B: np.exp(-gamma * cdist(dense(A), dense(B), "cityblock"))
    shape = {key: params[key] for key in ("kernel", "degree", "coef0") if key in params}
    return partial(kernel_matrix, gamma=gamma, **shape)


def scale_gamma(X, weights):
    """Return 1 / (features × the variance of all entries), a row counting `weights` times."""
    cells = weights.sum() * X.shape[1]
    mean = weights @ np.asarray(X.sum(axis=1)).ravel() / cells
    if sparse.issparse(X):
        stored = np.repeat(weights, np.diff(X.indptr))
        squares = stored @ (X.data - mean) ** 2 + (cells - stored.sum()) * mean**2
    else:
        squares = sum(weights[rows] @ ((X[rows] - mean) ** 2).sum(axis=1) for rows in _blocks(X))
    return cells / (X.shape[1] * squares) if squares > 0 else 1.0


def true_gap(model, X, y=None, sample_weight=None, kernel=None, expand=False):
    """Return the KKT gap, one entry a class pair, asserting feasibility and a fitting intercept.

    The gap is in the units of the decision function, and never below 0. One-class divides it by
    min(1, ν·Σweights), so for every estimator the promise reads `true_gap(...) <= 2 * tol`.
    `kernel`, a function of two dense blocks of rows, replaces the model's. `expand` is for
    large, wide, well-scaled data: see `kernel_matrix`.
    """
    params = model.get_params(deep=False)
    X = sparse.csr_matrix(X, dtype=float, copy=True) if sparse.issparse(X) else dense(X)
    if sparse.issparse(X):
        X.sum_duplicates()
    weights = np.ones(X.shape[0]) * (1.0 if sample_weight is None else dense(sample_weight))
    one_class = not hasattr(model, "classes_") and "C" not in params
    support = np.asarray(model.support_, dtype=int)
    assert len(np.unique(support)) == len(support), "support_ repeats a row"
    assert (weights[support] > 0).all(), "a row of weight 0 is a support vector"

    fit = _Fit(model, X, weights, kernel, expand, centre=not one_class)
    if hasattr(model, "classes_"):
        gaps = list(_classifier_gaps(fit, np.ravel(y), model))
    elif one_class:
        gaps = [_one_class_gap(fit)]
    else:
        gaps = [_regressor_gap(fit, dense(y).ravel())]
    assert not np.isnan(gaps).any(), "the gap is NaN"
    return np.maximum(gaps, 0.0)


class _Fit:
    """A model's numbers, and products with its kernel."""

    def __init__(self, model, X, weights, kernel, expand, centre):
        self.params = params = model.get_params()
        self.X, self.weights = X, weights
        self.support = np.asarray(model.support_, dtype=int)
        self.coef, self.intercept = dense(model.dual_coef_), np.ravel(model.intercept_)
        assert np.isfinite(self.coef).all(), "dual_coef_ is not finite"
        # What centring takes from each kernel column, and so from the intercept.
        self.lift = np.zeros(len(self.support))
        # What it takes from each kernel row, which counts as far as Σc is not quite 0.
        self.tilt, self.squared_mean = np.zeros(X.shape[0]), 0.0

        if kernel is None:
            kernel = params["kernel"]
            if type(kernel).__module__.startswith("gpusvm.kernels"):
                linear = type(kernel).__name__ == "Linear"
                kernel = "linear" if linear else kernel_function(kernel, X, weights)
            elif not (isinstance(kernel, str) or inspect.isfunction(kernel)):
                raise ValueError(f"The oracle does not trust {kernel!r}; pass kernel=function.")
        if callable(kernel):
            self.block = lambda i, j: dense(kernel(dense(X[i]), dense(X[j])))
        elif kernel == "precomputed":
            self.block = lambda i, j: dense(X[i][:, j])
        elif kernel == "linear" and centre and not expand:
            # x·z = (x − m)·(z − m) + m·(z − m) + (x − m)·m + m·m, which is free of cancellation.
            mean = X.T @ weights / weights.sum()
            self.block = lambda i, j: (dense(X[i]) - mean) @ (dense(X[j]) - mean).T
            self.tilt = np.concatenate([(dense(X[part]) - mean) @ mean for part in _blocks(X)])
            self.lift, self.squared_mean = self.tilt[self.support], mean @ mean
        else:
            formula = partial(
                kernel_matrix,
                kernel=kernel,
                gamma=_gamma(params, X, weights),
                degree=params["degree"],
                coef0=params["coef0"],
                expand=expand,
            )
            used = X[:, np.union1d(X.indices, [0])] if sparse.issparse(X) else X
            self.block = lambda i, j: formula(used[i], used[j])

    def times(self, rows, coef):
        """Return K[rows, support] @ coef."""
        total = np.multiply.outer(self.tilt[rows], np.apply_along_axis(math.fsum, 0, coef))
        for i in _blocks(rows):
            for j in _blocks(self.support):
                total[i] += self.block(rows[i], self.support[j]) @ coef[j]
        return total

    def spread(self, coef, rows):
        """Return the coefficients of `rows`, 0 for those that are no support vectors."""
        full = np.zeros(len(self.weights))
        full[self.support] = coef
        return full[rows]

    def check_intercept(self, pair, coef, falling, rising, unit=1.0):
        """Assert that −b lies between the two ends of the gap, give or take the gap or tol."""
        intercept = self.intercept[pair] + self.lift @ coef
        slack = max(falling - rising, self.params["tol"] * unit)
        slack += AT_BOUND * (abs(self.intercept[pair]) + np.abs(self.lift) @ np.abs(coef))
        slack += np.finfo(float).eps * self.squared_mean * np.abs(coef).sum()
        low, high = sorted([-falling, -rising])
        assert low - slack <= intercept <= high + slack, (
            f"intercept {intercept} of pair {pair} is outside [{low}, {high}]"
        )


def _blocks(array):
    return [slice(start, start + BLOCK) for start in range(0, array.shape[0], BLOCK)]


def _gamma(params, X, weights):
    laplacian = params["kernel"] == "laplacian"
    if params.get("sigma") is not None:
        return 1 / params["sigma"] if laplacian else 1 / (2 * params["sigma"] ** 2)
    if params["gamma"] == "scale":
        gamma = scale_gamma(X, weights)
        if params.get("metric") == "manhattan":
            return np.sqrt(gamma / X.shape[1])
        return np.sqrt(gamma) if laplacian else gamma
    return 1 / X.shape[1] if params["gamma"] == "auto" else params["gamma"]


def _ends(errors, coef, lower, upper):
    """Return the largest error that can fall and the smallest that can rise."""
    assert (coef >= lower * (1 + FEASIBLE)).all(), "a coefficient is below its bound"
    assert (coef <= upper * (1 + FEASIBLE)).all(), "a coefficient is above its bound"
    falls, rises = coef > lower * (1 - AT_BOUND), coef < upper * (1 - AT_BOUND)
    return errors[falls].max(initial=-np.inf), errors[rises].min(initial=np.inf)


def _check_sum(coef, wanted, slack=0.0):
    assert abs(coef.sum() - wanted) <= FEASIBLE * np.abs(coef).sum() + slack, (
        f"the coefficients sum to {coef.sum()}, not {wanted}"
    )


def _classifier_gaps(fit, y, model):
    count = len(model.classes_)
    label = np.full(len(y), -1)
    for index, name in enumerate(model.classes_):
        label[y == name] = index
    assert (label[fit.weights > 0] >= 0).all(), "a class is missing from classes_"
    weights = fit.weights * np.asarray(model.class_weight_)[label]
    members = [np.flatnonzero((label == index) & (weights > 0)) for index in range(count)]
    owner = label[fit.support]

    def pair_coef(a, b):
        # A support vector's column lists its opponents in order, skipping its own class.
        a, b = sorted([a, b])
        return fit.coef[b - 1] * (owner == a) + fit.coef[a] * (owner == b)

    scores = {}
    for a in range(count):
        others = [b for b in range(count) if b != a]
        columns = fit.times(members[a], np.column_stack([pair_coef(a, b) for b in others]))
        scores.update({(a, b): column for b, column in zip(others, columns.T, strict=True)})

    for pair, (a, b) in enumerate(combinations(range(count), 2)):
        rows = np.concatenate([members[a], members[b]])
        # The first class of a pair is the positive one, unless there are only two.
        sign = np.where(label[rows] == (b if count == 2 else a), 1.0, -1.0)
        sums = np.concatenate([scores[a, b], scores[b, a]])
        coef = fit.spread(pair_coef(a, b), rows)
        _check_sum(coef, 0.0)
        if "nu" in fit.params:
            bound = weights[rows] * _implied_cost(coef, weights[rows], fit.params["nu"])
            groups = [sign > 0, sign < 0]
        else:
            bound = weights[rows] * fit.params["C"]
            groups = [slice(None)]
        lower, upper = np.where(sign > 0, 0.0, -bound), np.where(sign > 0, bound, 0.0)
        if fit.params.get("loss", "hinge") == "hinge":
            ends = [_ends((sums - sign)[g], coef[g], lower[g], upper[g]) for g in groups]
        else:
            ends = [_smooth_ends(fit, rows, sums, coef, sign * bound)]
        for falling, rising in ends:
            fit.check_intercept(pair, pair_coef(a, b), falling, rising)
        yield max(falling - rising for falling, rising in ends)


def _smooth_ends(fit, rows, sums, coef, cost):
    """Return `_ends` for a smooth loss, where a row's target is the score that its α implies."""
    # Equal rows of one class may share their coefficient in any way.
    keys = np.column_stack([dense(fit.X[rows]), cost > 0])
    which = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    share = (np.bincount(which, coef) / np.bincount(which, cost))[which]
    logistic = fit.params["loss"] == "logistic"
    assert (share > 0).all(), "a coefficient is below its bound"
    assert not logistic or (share <= 1).all(), "a coefficient is above its bound"
    grows, shrinks = (share < 1 - SATURATED) | (not logistic), share > VANISHED
    margin = -logit(share.clip(max=1 - SATURATED / 100)) if logistic else -np.log(share)
    errors = sums - np.sign(cost) * margin
    falls, rises = np.where(cost > 0, shrinks, grows), np.where(cost > 0, grows, shrinks)
    return errors[falls].max(initial=-np.inf), errors[rises].min(initial=np.inf)


def _implied_cost(coef, weights, nu):
    """Return NuSVC's bound 1/ρ from Σ|c| = ν·Σweights/ρ, or from a coefficient that is on it."""
    cost = np.abs(coef).sum() / (nu * weights.sum())
    largest = (np.abs(coef) / weights).max()
    assert cost > 0, "every coefficient is 0"
    return largest if abs(largest - cost) <= FEASIBLE * cost else cost


def _regressor_gap(fit, y):
    rows = np.flatnonzero(fit.weights > 0)
    coef, bound = fit.spread(fit.coef[0], rows), fit.weights[rows] * fit.params["C"]
    errors = fit.times(rows, fit.coef[0]) - y[rows]
    # What ν leaves unspent lies in both α and α*, and c is their rounded difference.
    _check_sum(coef, 0.0, 1e-15 * bound.sum() if "nu" in fit.params else 0.0)
    zero = np.zeros(len(rows))
    above = np.array(_ends(errors, np.maximum(coef, 0), zero, bound))
    below = np.array(_ends(errors, np.minimum(coef, 0), -bound, zero))

    if "nu" in fit.params:
        spent = np.abs(coef).sum() / (fit.params["nu"] * bound.sum())
        assert spent <= 1 + FEASIBLE, f"Σ|c| is {spent} times what ν allows"
        if spent >= 1 - FEASIBLE:
            # The two groups' errors are −b − ε and −b + ε, whatever ε is.
            low, high = (np.sort(above) + np.sort(below)) / 2
            fit.check_intercept(0, fit.coef[0], low, high)
            return max(above[0] - above[1], below[0] - below[1])
    # ν leaves some of its allowance unspent only where the tube has no width.
    epsilon = 0.0 if "nu" in fit.params else fit.params["epsilon"]
    falling = max(above[0] + epsilon, below[0] - epsilon)
    rising = min(above[1] + epsilon, below[1] - epsilon)
    fit.check_intercept(0, fit.coef[0], falling, rising)
    return falling - rising


def _one_class_gap(fit):
    rows = np.flatnonzero(fit.weights > 0)
    coef, total = fit.spread(fit.coef[0], rows), fit.params["nu"] * fit.weights.sum()
    _check_sum(coef, total)
    errors = fit.times(rows, fit.coef[0])
    falling, rising = _ends(errors, coef, np.zeros(len(rows)), fit.weights[rows])
    unit = min(1.0, total)
    fit.check_intercept(0, fit.coef[0], falling, rising, unit)
    return (falling - rising) / unit
