"""How a fit's gap fell."""

from typing import Any

import numpy as np

from gpusvm.estimators.base import BaseSVM
from gpusvm.model.votes import class_pairs
from gpusvm.plot.canvas import axes, legend
from gpusvm.plot.subjects import unwrap

#: The pairs of five classes, and the colours of matplotlib's cycle. More are drawn as one bundle.
MOST_NAMED = 10
#: The axis ends at this share of the tolerance, or one exact solution would flatten the rest.
LOWEST_SHOWN = 0.1


def convergence(model: Any, ax: Any = None) -> Any:
    """Draw the gap before each round against the pair steps so far, for each decision function.

    The gap may rise where shrunk rows come back. Each dot is a measurement, and a fit
    that has only its first and last is drawn without a line.

    Parameters
    ----------
    model : fitted estimator
        A gpusvm SVM, a Pipeline or TransformedTargetRegressor that ends in one, or a search.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from gpusvm import SVC, plot
    >>> plot.convergence(SVC().fit([[0], [1], [3]], [0, 0, 1])).get_xlabel()
    'pair steps'
    """
    svm = unwrap(model)[1]
    histories = getattr(svm, "history_", [])
    if not any(history.size for history in histories):
        raise ValueError(
            "This model has no history_, because gpusvm did not train it. Fit it again to see one."
        )
    ax = axes(ax)
    tolerance = ax.axhline(svm.tol, color="black", linestyle="--", linewidth=0.8)
    ax.set(xlabel="pair steps", ylabel="gap", yscale="log")
    if len(histories) > MOST_NAMED:
        longest = max(histories, key=len)
        steps, gaps = (  # NaN lifts the pen between two pairs.
            np.concatenate([np.append(history[field], np.nan) for history in histories])
            for field in ("steps", "gap")
        )
        bundle = ax.plot(steps, gaps, linewidth=0.6, alpha=0.6, markersize=2, **_style(longest))[0]
        entries = [(bundle, f"{len(histories):,} pairs of classes")]
    else:
        entries = [
            (ax.plot(history["steps"], history["gap"], **_style(history))[0], name)
            for history, name in zip(histories, _names(svm), strict=True)
            if history.size
        ]
    ax.set_ylim(bottom=LOWEST_SHOWN * svm.tol)
    legend(ax, [*entries, (tolerance, f"tol = {svm.tol:g}")])
    return ax


def _style(history: np.ndarray) -> dict[str, str]:
    """A line between only two measurements would show a steady fall that nobody saw."""
    return {"marker": ".", "linestyle": "-" if history.size > 2 else "none"}


def _names(svm: BaseSVM) -> list[str]:
    if not hasattr(svm, "classes_"):
        return [type(svm).__name__]
    first, second = (svm.classes_[side] for side in class_pairs(svm.classes_.size))
    return [f"{a} against {b}" for a, b in zip(first, second, strict=True)]
