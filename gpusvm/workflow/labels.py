"""Labels as people type them: "+1", "1" and "1.0" are one class, and so are "Yes" and "yes"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusvm.data import cells
from gpusvm.data.result import quote


def _key(label: Any) -> float | str:
    text = cells.to_text(label).strip()
    return float(text) if cells.plain_numbers([text or "?"]) is not None else cells.word_key(text)


def positions(labels: Sequence[Any], classes: Sequence[Any]) -> list[int]:
    """Each label's position among the classes, or −1."""
    alike = {_key(label): at for at, label in enumerate(classes)}
    exact = {cells.to_text(label): at for at, label in enumerate(classes)}
    return [exact.get(cells.to_text(label), alike.get(_key(label), -1)) for label in labels]


def find_class(text: str, classes: np.ndarray, role: str) -> Any:
    """The class that the user means by `text`."""
    known = classes.tolist()
    (at,) = positions([text], known)
    if at < 0:
        raise ValueError(f"{role} {quote(text)} is not among the classes {quote(known)}")
    return known[at]


def choose_positive(text: str | None, classes: np.ndarray | None, default: Any = None) -> Any:
    """The class of interest, if there are two."""
    if classes is None or len(classes) != 2:
        if text is not None:
            found = "no" if classes is None else len(classes)
            raise ValueError(f"a positive class needs two classes, and there are {found} classes")
        return None
    if text is not None:
        return find_class(text, classes, "the positive class")
    return classes.tolist()[1] if default is None else default
