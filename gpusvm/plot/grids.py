"""A search's scores over two of its parameters."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpusvm.plot.canvas import PLAIN, axes

#: The parameters to draw, by preference, and their symbols.
SYMBOLS = {"C": "C", "gamma": "γ", "sigma": "σ", "nu": "ν", "epsilon": "ε"}
#: The colours start at this quantile, or a few hopeless corners would flatten the good region.
LOWEST_COLOURED = 0.25
#: With more rows or columns than this, the scores do not fit into their cells.
MOST_WRITTEN = 12
#: Stands for the value of a parameter that a candidate does not set.
UNSET = "–"


def heat_map(search: Any, ax: Any = None, *, scoring: str | None = None) -> Any:
    """Draw the cross-validated score for each C and γ, with a frame around the chosen candidate.

    If one of the two was not varied, another parameter takes its place. A cell has the best score
    over any further parameters, and is blank, as the title says, if it was not tried or failed.

    Parameters
    ----------
    search : fitted SearchCV, or one of scikit-learn's searches
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    scoring : str, optional
        Which of several scorers to draw. By default the one that `refit` names, or the first.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpusvm import SVC, SearchCV, plot
    >>> search = SearchCV(SVC(), {"C": [1, 10], "gamma": [0.1, 1]}).fit(*load_iris(return_X_y=True))
    >>> ax = plot.heat_map(search)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('γ', 'C')
    """
    if not hasattr(search, "refit"):
        raise TypeError(f"heat_map needs a search, such as SearchCV; got {type(search).__name__}.")
    check_is_fitted(search, "cv_results_")
    metric, candidates = _metric(search, scoring), search.cv_results_["params"]
    varied, (down, across) = _parameters(candidates)
    (rows, row_values), (columns, column_values) = (_ticks(candidates, n) for n in (down, across))
    table = np.full((len(row_values), len(column_values)), np.nan)
    np.fmax.at(table, (rows, columns), search.cv_results_[f"mean_test_{metric}"])
    scores = table[np.isfinite(table)]
    if not scores.size:
        raise ValueError(f"No candidate has a finite {metric}. See the search's warnings for why.")

    ax, lowest = axes(ax), np.quantile(scores, LOWEST_COLOURED)
    lowest = lowest if lowest < scores.max() else scores.min()
    image = ax.imshow(table, cmap="viridis", vmin=lowest, origin="lower", aspect="auto")
    bar = ax.figure.colorbar(image, ax=ax, extend="min" if scores.min() < lowest else "neither")
    name = search.scoring if isinstance(search.scoring, str) else metric
    bar.set_label(f"cross-validated {name}", **PLAIN)
    ax.set_xticks(range(len(column_values)), column_values, rotation=45, ha="right", **PLAIN)
    ax.set_yticks(range(len(row_values)), row_values, **PLAIN)
    ax.set_xlabel(_symbol(across, varied), **PLAIN)
    ax.set_ylabel(_symbol(down, varied), **PLAIN)
    others = [_symbol(name, varied) for name in varied if name not in (down, across)]
    remarks = [f"best over {', '.join(others)}"] if others else []
    tried = len(set(zip(rows, columns, strict=True)))
    causes = ["not tried"] * (tried < table.size) + ["failed"] * (scores.size < tried)
    remarks += [f"blank cells: {' or '.join(causes)}"] if causes else []
    ax.set_title("; ".join(remarks), fontsize="medium", **PLAIN)
    if max(table.shape) <= MOST_WRITTEN:
        for row, column in sorted(set(zip(rows, columns, strict=True))):
            score = table[row, column]
            dark = np.isfinite(score) and image.norm(score) < 0.6
            words = (
                "failed" if np.isnan(score) else f"{score:{'.3f' if abs(score) < 10 else '.4g'}}"
            )
            colour = "white" if dark else "black"
            ax.text(column, row, words, ha="center", va="center", size="x-small", color=colour)
    if hasattr(search, "best_index_"):
        from matplotlib.patches import Rectangle

        corner = columns[search.best_index_] - 0.5, rows[search.best_index_] - 0.5
        ax.add_patch(
            Rectangle(corner, 1, 1, fill=False, color="red", lw=2, clip_on=False, zorder=3)
        )
    return ax


def _metric(search: Any, scoring: str | None) -> str:
    prefix = "mean_test_"
    metrics = [key.removeprefix(prefix) for key in search.cv_results_ if key.startswith(prefix)]
    if scoring is None or scoring == search.scoring:
        return search.refit if search.refit in metrics else metrics[0]
    if scoring not in metrics:
        raise ValueError(f"scoring must be one of the search's, {metrics}; got {scoring!r}.")
    return scoring


def _own(name: str) -> str:
    """A parameter's name without the prefixes of Pipelines and kernels."""
    return name.rpartition("__")[2]


def _symbol(name: str, varied: list[str]) -> str:
    """The short name, unless another parameter has it too."""
    shared = any(other != name and _own(other) == _own(name) for other in varied)
    return name if shared else SYMBOLS.get(_own(name), _own(name))


def _parameters(candidates: list[dict[str, Any]]) -> tuple[list[str], list[str]]:
    """The parameters that vary, and those of the rows and of the columns ("" for none)."""
    names = sorted(set().union(*candidates))
    varied = [name for name in names if len(_ticks(candidates, name)[1]) > 1]
    ranks = {own: rank for rank, own in enumerate(SYMBOLS)}
    names.sort(key=lambda name: (name not in varied, ranks.get(_own(name), len(ranks))))
    chosen = ["", "", *names[:2]][-2:]
    return varied, sorted(chosen, key=lambda name: _own(name) in ("gamma", "sigma"))


def _ticks(candidates: list[dict[str, Any]], name: str) -> tuple[list[int], list[str]]:
    """Each candidate's place along an axis, and the axis's labels: numbers in order, then text."""
    values = [candidate.get(name, UNSET if name else "") for candidate in candidates]
    keys: list[tuple[bool, Any]] = [
        (False, value)
        if isinstance(value, Real) and not isinstance(value, bool)
        else (True, str(value))
        for value in values
    ]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    for digits in range(3, 18):  # As few as tell the values apart.
        labels = [value if text else _rounded(value, digits) for text, value in places]
        if len(set(labels)) == len(labels):
            break
    return [places[key] for key in keys], labels


def _rounded(value: float, digits: int) -> str:
    """Up to a million, no whole digit is rounded away: 1024, not 1.02e+03."""
    whole = len(f"{abs(value):.0f}") if abs(value) < 1e6 else 0
    return f"{value:.{max(digits, whole)}g}"
