"""Seeded random fits: each ends, is feasible, and keeps the precision promise.

For a long campaign, set GPUSVM_PROPERTY_COUNT and GPUSVM_PROPERTY_SEED (the first seed).
"""

import itertools
import os
import warnings

import numpy as np
import pytest
import sklearn.svm
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning

from gpusvm import SVC, NuSVC, OneClassSVM
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid
from tests import oracle
from tests.estimators.examples import FIVE, labels, scores, signal

FIRST = int(os.environ.get("GPUSVM_PROPERTY_SEED", 0))
COUNT = int(os.environ.get("GPUSVM_PROPERTY_COUNT", 60))
#: Seeds at which long campaigns found faults, one of each kind.
FOUND = [1448, 1702, 2550, 3139, 3367, 3839, 4075, 4245, 4324, 7764]
#: A fit that needs more pair steps counts as endless.
MOST_STEPS = 5_000_000
#: Float64 owes us the promise while tol is this many roundings of the largest Σ|coef·k|.
RESOLVABLE = 100


def pick(random, *options):
    return options[random.integers(len(options))]


def draw_rows(random):
    """Standard rows, and the X that is made of them."""
    count, width = int(np.exp(random.uniform(2.5, 7.5))), pick(random, 2, 3, 10, 40, 150)
    rows = random.normal(size=(count, width))
    rows *= random.random(rows.shape) < pick(random, 1, 1, 0.5, 0.15)
    if random.random() < 0.2:
        rows = rows[random.integers(count, size=count)]
    X = rows * 10 ** (random.uniform(-3, 3) + pick(random, 0, 0, 1) * random.normal(size=width))
    X += pick(random, 0, 0, 0, 3, 1000) * X.std()
    if random.random() < 0.15:
        X[random.integers(count, size=2)] *= 30
    return rows, X.astype(pick(random, np.float64, np.float32))


def draw_kernel(random, X):
    gamma = 10 ** random.uniform(-2, 1.5) / X.var(axis=0, dtype=float).sum()
    unit = 1 / np.square(X, dtype=float).sum(axis=1).mean()
    return pick(
        random,
        RBF(gamma),
        RBF(),
        Linear(),
        Polynomial(pick(random, 2, 3, 5), unit, pick(random, 0, 1)),
        Sigmoid(unit, pick(random, 0, -1)),
        Laplacian(gamma**0.5),
        Laplacian(metric="manhattan"),
        2 * RBF(gamma) + unit * Linear(),
        RBF(gamma) * Polynomial(2, unit, 1),
    )


def draw_case(seed):
    """A model, X, y and sample weights."""
    random = np.random.default_rng(seed)
    rows, X = draw_rows(random)
    model = pick(random, SVC, SVC, *FIVE)(kernel=draw_kernel(random, X), max_iter=MOST_STEPS)
    options = {
        "C": 10 ** random.uniform(-4, 6),
        "nu": random.uniform(0.02, 0.9),
        "epsilon": pick(random, 0, 0.1, 1),
        "loss": pick(random, "hinge", "hinge", "hinge", "logistic", "exponential"),
        "tol": pick(random, 1e-3, 1e-3, 1e-2, 1e-5),
        "shrinking": pick(random, True, True, False),
        "cache_size": pick(random, None, 0.01, 3),
        "kernel_matrix": pick(random, "auto", "auto", "blocked"),
        "pair_selection": pick(random, "second_order", "second_order", "max_error_gap"),
        "precision": pick(random, "auto", "auto", "float64"),
    }
    model.set_params(**{name: options[name] for name in options.keys() & model.get_params()})
    if isinstance(model.kernel, Sigmoid) and options["loss"] == "exponential":
        vars(model).update(
            loss="logistic"
        )  # With no bound on α, an indefinite dual has no minimum.
    noise, y = pick(random, 0, 0.5, 3), None
    if is_classifier(model):
        y = labels(rows, pick(random, 2, 2, 3, 4), noise)
    elif is_regressor(model):
        y = signal(rows, noise) + pick(random, 0, 1e4)
    count = len(X)
    weights = pick(
        random, None, None, random.integers(4, size=count), random.lognormal(0, 2, count)
    )
    if weights is not None and is_classifier(model):
        weights[np.unique(y, return_index=True)[1]] += 1
    return model, pick(random, np.asarray, np.asarray, sparse.csr_array)(X), y, weights


def rounding(model, X, centre):
    """One float64 rounding of the largest Σ|coef·k|, which the oracle cannot see below."""
    kernel = oracle.kernel_function(model.kernel_, X)
    if centre and isinstance(model.kernel_, Linear) and not isinstance(model, OneClassSVM):
        X = oracle.dense(X) - oracle.dense(X).mean(axis=0)
    sums = np.abs(kernel(X, X[model.support_])) @ np.abs(oracle.dense(model.dual_coef_)).T
    return np.finfo(float).eps * sums.max(initial=0)


def has_clear_margin(K, positive, weights, nu):
    """Whether LIBSVM's w proves that ν leaves a margin, well above the rounding of the scores.

    It does if the lowest-scoring ν/2 of the weight among the positive rows has a higher mean score
    than the highest-scoring ν/2 among the negative rows.
    """
    peer = sklearn.svm.NuSVC(nu=nu, kernel="precomputed", tol=1e-6, max_iter=10**5)
    try:
        peer.fit(K / np.abs(K).max(), positive, weights / weights.mean())
    except ValueError:  # Its ρ is 0, so its coefficients are not finite.
        return False
    values, coef = K[:, peer.support_], peer.dual_coef_[0]
    margins, wanted, separation = (values @ coef) * (2 * positive - 1), nu * weights.sum() / 2, 0
    for side in (positive, ~positive):
        order = margins[side].argsort()
        taken = np.diff(np.minimum(weights[side][order].cumsum(), wanted), prepend=0)
        separation += taken @ margins[side][order] / wanted
    return separation > 1e-9 * (np.abs(values) @ np.abs(coef)).max()


def check_refusal(message, model, X, y, weights):
    """A ν may be refused only if it is infeasible, or if some pair of classes has no margin."""
    weights = np.ones(y.size) if weights is None else weights.astype(float)
    totals = [weights[y == label].sum() for label in np.unique(y)]
    if model.nu > 2 * min(totals) / (min(totals) + max(totals)):
        assert "infeasible" in message
        return
    assert "too small" in message
    if isinstance(model.kernel, Sigmoid):  # An indefinite dual has many optima, of any margin.
        return
    K, margins = oracle.kernel_function(model.kernel, X, weights)(X, X), []
    for first, second in itertools.combinations(np.unique(y), 2):
        rows = np.flatnonzero(np.isin(y, [first, second]) & (weights > 0))
        pair = K[np.ix_(rows, rows)], y[rows] == first, weights[rows]
        margins.append(has_clear_margin(*pair, model.nu))
    assert not all(margins), message


@pytest.mark.parametrize("message", ["infeasible", "too small"])
def test_a_wrong_refusal_would_be_noticed(message):
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(AssertionError):
        check_refusal(message, NuSVC(kernel=RBF(1)), X, labels(X), None)


@pytest.mark.large
@pytest.mark.parametrize("seed", [*range(FIRST, FIRST + COUNT), *FOUND])
def test_a_random_fit_keeps_the_promise(seed, device, request):
    if seed % 2:
        request.getfixturevalue("small_rounds")
    model, X, y, weights = draw_case(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            model.set_params(device=device).fit(X, y, sample_weight=weights)
        except ValueError as error:
            if not isinstance(model, NuSVC):
                raise
            check_refusal(str(error), model, X, y, weights)
            return
    assert bool(caught) == (not model.converged_.all())
    assert np.isfinite(scores(model, X)).all()
    if caught:
        assert np.max(model.n_iter_) < MOST_STEPS, caught[0].message
        assert RESOLVABLE * rounding(model, X, centre=True) > model.tol, caught[0].message
    else:
        blur = 4 * rounding(model, X, centre=False)
        assert oracle.true_gap(model, X, y, weights).max() <= 2 * model.tol + blur


def test_steps_below_a_coefficients_last_digit_end_with_a_warning():
    model, X, y, weights = draw_case(10952)
    with pytest.warns(ConvergenceWarning, match="float64 resolves"):
        model.set_params(device="cpu", max_time=60).fit(X, y, sample_weight=weights)
