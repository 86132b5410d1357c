"""A model of one or two features, drawn over its rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gpusvm.backends.inputs import host_array
from gpusvm.estimators.base import BaseSVM
from gpusvm.model.votes import class_pairs
from gpusvm.plot.canvas import PLAIN, axes, legend
from gpusvm.plot.subjects import Points, altered, unwrap

#: Points along each axis at which the model is asked: about one for every other pixel.
RESOLUTION = 250
#: Room around the rows, as a share of their range.
PADDING = 0.08
#: More colours than this cannot be told apart.
MOST_CLASSES = 20

DOTS = {"s": 20, "edgecolors": "white", "linewidths": 0.4, "zorder": 3}
EDGE = {"linestyle": "-", "linewidth": 1.4}
MARGIN = {"linestyle": "--", "linewidth": 0.8}

Entries = list[tuple[Any, Any]]


def boundary(model: Any, X: Any, y: Any = None, ax: Any = None) -> Any:
    """Draw a model's boundary, margins and support vectors over the rows of X.

    A class's margin encloses where it beats every other class by a score of 1. A regression is
    drawn as a curve (with SVR's ε tube) or, for two features, as a coloured surface.

    Parameters
    ----------
    model : fitted estimator
        A gpusvm SVM, a Pipeline or TransformedTargetRegressor that ends in one, or a search.
    X : array or data frame of shape (rows, 1) or (rows, 2)
        As the model takes it. Support vectors are ringed if these are the training rows.
    y : array of shape (rows,)
        The labels or targets. A one-class model needs none.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from gpusvm import SVC, plot
    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], ["no", "no", "yes", "yes"]
    >>> ax = plot.boundary(SVC().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['no', 'yes', 'boundary', 'margin', 'support vector']
    """
    model, svm = unwrap(model)
    if isinstance(svm.kernel_, str):
        raise ValueError("A precomputed kernel has no features to draw. Fit with a kernel object.")
    points, target = Points(X), getattr(y, "name", None)
    if is_classifier(svm) or is_regressor(svm):
        y = None if y is None else np.ravel(host_array(y))
        if y is None or y.size != len(points.values):
            raise ValueError(
                f"y must have a value for each of the {len(points.values)} rows of X; got "
                f"{None if y is None else y.size}."
            )
    predicted = model.predict(points.like_given(points.values.copy()))  # Refuses other columns.
    if is_regressor(svm):
        draw = _curve if points.width == 1 else _surface
        ax = axes(ax)
        places, entries = draw(ax, model, svm, points, y.astype(float), str(target or "target"))
    else:
        classes = svm.classes_.tolist() if is_classifier(svm) else [1, -1]
        labels = (y if is_classifier(svm) else predicted).tolist()
        names = list(dict.fromkeys(classes + labels))
        if len(names) > MOST_CLASSES:
            raise ValueError(
                f"boundary draws at most {MOST_CLASSES} classes; the model and y have "
                f"{len(names)}. Fit a model to some of them."
            )
        ax = axes(ax)
        places, entries = _regions(ax, model, svm, points, names, labels)
    # Under a smooth loss every row is a support vector, which rings would only obscure.
    if _has_hinge(svm) and (support := points.support(model)).size:
        ring = {"s": 60, "facecolors": "none", "edgecolors": "black", "linewidths": 0.6}
        entries.append((ax.scatter(*places[support].T, zorder=4, **ring), "support vector"))
    ax.set_xlabel(str(points.names[0]), **PLAIN)
    if points.width == 2:
        ax.set_ylabel(str(points.names[1]), **PLAIN)
    if entries:
        legend(ax, entries)
    return ax


def _has_hinge(svm: BaseSVM) -> bool:
    return getattr(svm, "loss", "hinge") == "hinge"


def _span(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    padding = PADDING * ((high - low) or abs(high) or 1)
    return np.linspace(low - padding, high + padding, RESOLUTION)


def _regions(
    ax: Any, model: Any, svm: BaseSVM, points: Points, names: list[Any], labels: list[Any]
) -> tuple[np.ndarray, Entries]:
    """Shade each class's region. With one feature, each class's rows get a line of their own."""
    from matplotlib import colormaps, colors

    def numbers(some: list[Any]) -> np.ndarray:
        return np.array([names.index(label) for label in some])

    shown = names if is_classifier(svm) else ["inside", "outside"]
    places, own = points.values, numbers(labels)
    if points.width == 1:
        places = np.column_stack([places, own])
        mesh = np.meshgrid(_span(places[:, 0]), [-0.5, len(names) - 0.5])
        ax.set_yticks(range(len(names)), map(str, shown), **PLAIN)
    else:
        mesh = np.meshgrid(*map(_span, places.T))

    def grid() -> Any:  # A new one each time, because a step may work in place.
        return points.like_given(np.column_stack([side.ravel() for side in mesh[: points.width]]))

    palette = np.array(colormaps["tab10" if len(names) <= 10 else "tab20"](range(len(names))))
    winners = numbers(model.predict(grid()).tolist()).reshape(mesh[0].shape)
    tints = colors.ListedColormap(0.8 + 0.2 * palette)
    ax.pcolormesh(*mesh, winners, cmap=tints, vmin=-0.5, vmax=len(names) - 0.5, rasterized=True)
    ax.set(xlim=mesh[0][0, [0, -1]], ylim=mesh[1][[0, -1], 0])
    entries = [
        (ax.scatter(*places[own == number].T, color=palette[number], **DOTS), name)
        for number, name in enumerate(shown)
    ]
    leads = _leads(altered(model, decision_function_shape="ovo").decision_function(grid()), svm)
    entries += _contours(ax, mesh, leads if len(leads) > 2 else leads[:1], 0, EDGE, "boundary")
    if is_classifier(svm) and _has_hinge(svm):
        entries += _contours(ax, mesh, leads, 1, MARGIN, "margin")
    return places, entries


def _leads(scores: np.ndarray, svm: BaseSVM) -> list[np.ndarray]:
    """For each class, its least score against any other."""
    if scores.ndim == 1:
        return [-scores, scores]
    first, second = class_pairs(svm.classes_.size)
    return [
        np.hstack([scores[:, first == number], -scores[:, second == number]]).min(axis=1)
        for number in range(svm.classes_.size)
    ]


def _contours(
    ax: Any, mesh: Any, leads: list[np.ndarray], level: float, style: dict[str, Any], name: str
) -> Entries:
    """Draw where each lead crosses `level`. The legend gets an entry if any does."""
    from matplotlib.lines import Line2D

    crossing = [lead.reshape(mesh[0].shape) for lead in leads if lead.min() < level < lead.max()]
    plural = {f"{key}s": value for key, value in style.items()}
    for lead in crossing:
        ax.contour(*mesh, lead, [level], colors="black", **plural).set_gid(name)
    return [(Line2D([], [], color="black", **style), name)] if crossing else []


def _curve(
    ax: Any, model: Any, svm: BaseSVM, points: Points, y: np.ndarray, target: str
) -> tuple[np.ndarray, Entries]:
    places, x = np.column_stack([points.values, y]), _span(points.values)

    def curve(shift: float) -> np.ndarray:
        # The intercept is shifted, because ε is in the units of the target as the SVM sees it.
        shifted = altered(model, intercept_=svm.intercept_ + shift)
        return np.ravel(shifted.predict(points.like_given(x[:, np.newaxis].copy())))

    ax.scatter(*places.T, color="tab:blue", **DOTS)
    entries = [(ax.plot(x, curve(0), color="black", zorder=5, **EDGE)[0], "prediction")]
    if epsilon := getattr(svm, "epsilon", 0):
        tube = ax.fill_between(x, curve(-epsilon), curve(epsilon), color="tab:blue", alpha=0.2)
        entries.append((tube, "ε tube"))
    ax.set_xlim(x[0], x[-1])
    ax.set_ylabel(target, **PLAIN)
    return places, entries


def _surface(
    ax: Any, model: Any, svm: BaseSVM, points: Points, y: np.ndarray, target: str
) -> tuple[np.ndarray, Entries]:
    """Rows and surface share one colour scale, so a row stands out as far as it is missed."""
    mesh = np.meshgrid(*map(_span, points.values.T))
    values = model.predict(points.like_given(np.column_stack([side.ravel() for side in mesh])))
    limits = {"vmin": min(values.min(), y.min()), "vmax": max(values.max(), y.max())}
    surface = ax.pcolormesh(*mesh, values.reshape(mesh[0].shape), rasterized=True, **limits)
    ax.scatter(*points.values.T, c=y, norm=surface.norm, **DOTS)
    ax.figure.colorbar(surface, ax=ax).set_label(target, **PLAIN)
    return points.values, []
