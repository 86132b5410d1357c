"""Labels as people type them: "+1", "1" and "1.0" are one class, and so are "Yes" and "yes"."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusvm.data import cells
from gpusvm.data.result import quote

#: Up to this many whole numbers are usual as classes: grades, digits, ratings.
FEW_CLASSES = 20
#: Up to this many are usual as classes even with gaps between them: -1 and 1, or 0, 50 and 100.
FEW_CODES = 4


def _key(label: Any) -> float | str:
    text = cells.trimmed(cells.to_text(label))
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


def check_not_amounts(labels: np.ndarray, target: str | None, notes: list[str]) -> None:
    """Refuse whole numbers that are spread like prices, and note those that may be measurements."""
    if labels.dtype.kind not in "iu":
        return
    classes, counts = np.unique(labels, return_counts=True)
    many, rare = len(classes) > FEW_CLASSES, np.mean(counts <= 2)
    has_gaps = int(classes[-1]) - int(classes[0]) >= 1.5 * len(classes)
    found = (
        f"the target{f' {quote(target)}' if target else ''} has {len(classes):,} distinct numbers "
        f"from {classes[0]:,} to {classes[-1]:,} in {len(labels):,} rows"
    )
    if (many and has_gaps and rare > 0.25) or len(classes) > max(len(labels) / 2, FEW_CLASSES / 2):
        raise ValueError(f"{found}; give -s 3 for a regression, or -s 0 if they are classes")
    if (many and rare) or (has_gaps and len(classes) > FEW_CODES):
        notes.append(f"{found}; they are taken as classes, and -s 3 would fit a regression")
