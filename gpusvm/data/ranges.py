"""The range file that ``svm-scale -s`` writes, and the scaling that ``svm-scale -r`` does by it.

y                  This part is there only if the labels were scaled:
LOWER UPPER        their new range,
MIN MAX            and their old one.
x
LOWER UPPER        Every feature's new range.
INDEX MIN MAX      A line for each feature that varied. The others become 0.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpusvm.data.matrix import MAX_FEATURES, compact, whole_if_possible
from gpusvm.data.result import DataError, quote


@dataclass(frozen=True)
class Ranges:
    """What a range file says."""

    #: The features' new range.
    bounds: list[float]
    #: A row for each feature: its index, least and greatest value.
    features: np.ndarray
    #: The labels' new range and their old one, if they are scaled.
    labels: list[list[float]] | None

    @classmethod
    def read(cls, path: Path) -> Self:
        text = path.read_text("utf-8-sig", errors="replace")
        lines = [(at, line.split()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]

        def refusal(at: int, wanted: str) -> DataError:
            where, found = f"{path}", "the file ends"
            if at < len(lines):
                where, found = (
                    f"{path}, line {lines[at][0]}",
                    f"found {quote(' '.join(lines[at][1]))}",
                )
            return DataError(f"expected {wanted}, but {found}; give a file of svm-scale -s", where)

        def numbers(at: int, count: int) -> list[float]:
            try:
                values = [float(word) for word in lines[at][1]]
            except (IndexError, ValueError):
                values = []
            if len(values) != count or not all(map(math.isfinite, values)):
                raise refusal(at, f"{count} numbers")
            return values

        labels = [numbers(1, 2), numbers(2, 2)] if lines and lines[0][1] == ["y"] else None
        start = 3 if labels else 0
        if start >= len(lines) or lines[start][1] != ["x"]:
            raise refusal(start, "the line 'x'")
        bounds, rows = numbers(start + 1, 2), range(start + 2, len(lines))
        features = np.array([numbers(at, 3) for at in rows]).reshape(-1, 3)
        indices = features[:, 0]
        valid = (np.diff(indices, prepend=0) > 0) & (indices % 1 == 0) & (indices <= MAX_FEATURES)
        if not valid.all():
            raise refusal(rows[valid.argmin()], f"a rising index from 1 to {MAX_FEATURES:,}")
        return cls(bounds, features, labels)

    def scale_features(self, matrix: Any, first_index: int) -> Any:
        """The scaled rows. The matrix's first column has the index `first_index`."""
        indices, least, greatest = self.features[self.features[:, 1] != self.features[:, 2]].T
        (lower, upper), columns = self.bounds, indices.astype(np.int64) - first_index
        slopes, matrix = (upper - lower) / (greatest - least), sparse.csr_array(matrix, copy=True)
        matrix.resize(matrix.shape[0], max(matrix.shape[1], columns.max(initial=0) + 1))
        # Only a feature whose zeros move is filled in, so with -l 0 sparse data stays sparse.
        moves = lower - slopes * least != 0
        listed = matrix[:, columns]
        filled = lower + slopes[moves] * (listed[:, moves].toarray() - least[moves])
        stretched = listed[:, ~moves] * slopes[~moves]
        parts = sparse.hstack([sparse.csr_array(filled), stretched], "csr")
        places = np.append(columns[moves], columns[~moves])[parts.indices]
        scaled = sparse.csr_matrix((parts.data, places, parts.indptr), matrix.shape)
        return compact(scaled.sorted_indices())

    def scale_labels(self, labels: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return labels
        (lower, upper), (least, greatest) = self.labels
        scaled = lower + (upper - lower) * (labels - least) / (greatest - least or 1)
        scaled = np.where(labels == least, lower, np.where(labels == greatest, upper, scaled))
        return whole_if_possible(scaled)
