"""A stored classifier with its classes in another order.

LIBSVM keeps labels in the order in which it met them, and that order settles tied votes.
scikit-learn's tools need them sorted. A file has the first order, and an estimator the second.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusvm.model.votes import reordered_pairs


def reordered(fitted: Mapping[str, Any], order: np.ndarray) -> dict[str, Any]:
    """The same `fitted` state, whose k-th class is the one that was at `order[k]`."""
    classes, counts = order.size, fitted["n_support"]
    pairs, signs = reordered_pairs(order)
    starts, blocks, vectors = counts.cumsum() - counts, [], []
    for place, old in enumerate(order.tolist()):
        vectors.append(starts[old] + np.arange(counts[old]))
        # A support vector has a row for each other class. Its sign is positive against later ones.
        others = np.delete(order, place)
        flipped = (others > old) != (np.arange(classes - 1) >= place)
        block = fitted["dual_coef"][np.ix_(others - (others > old), vectors[-1])]
        blocks.append(np.where(flipped[:, np.newaxis], -block, block))

    out = {
        **fitted,
        "dual_coef": np.hstack(blocks),
        "intercept": signs * fitted["intercept"][pairs],
    }
    out |= {name: fitted[name][order] for name in ("classes", "n_support", "has_weight")}
    for name in fitted.keys() & {"support", "support_vectors"}:
        out[name] = fitted[name][np.concatenate(vectors)]
    if fitted["probA"].size:
        out |= {"probA": fitted["probA"][pairs], "probB": signs * fitted["probB"][pairs]}
    return out
