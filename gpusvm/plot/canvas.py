"""The Axes to draw on, and writing users' text on it."""

from typing import Any

#: A label such as "$5 to $10" must be read neither as mathtext nor as TeX.
PLAIN = {"parse_math": False, "usetex": False}


def axes(ax: Any) -> Any:
    """`ax`, or those of a new figure. Only the latter needs pyplot and its backend."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            f"gpusvm.plot needs matplotlib ({error}). Install it: pip install 'gpusvm[plot]'"
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def legend(ax: Any, entries: list[tuple[Any, Any]]) -> None:
    """A legend of (artist, label) pairs."""
    # The labels are set afterwards, because matplotlib drops one that starts with an underscore.
    box = ax.legend([artist for artist, _ in entries], [" "] * len(entries), fontsize="small")
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=str(label), **PLAIN)
