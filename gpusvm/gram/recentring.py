"""Undoing the asymmetry that centring leaves in a float32 Gram matrix.

Centring subtracts means that may be far larger than what is left. So the values are whole multiples
of the means' last digit, their *grain*, and each column keeps the error of its own mean.
"""

import numpy as np

#: Centring rounds a value four times, so it and its mirror image may differ by this many grains.
ROUNDINGS = 8
#: Counts and the like have a grain too. So it is taken for rounding only if it is under the first
#: number, or under the second share of the largest value.
FINEST_COUNT, LARGEST_SHARE = 2.0**-10, 1 / 16


def symmetrised(K: np.ndarray) -> np.ndarray | None:
    """A symmetric matrix with the SVMs of K; None unless centring explains K's asymmetry."""
    if K.dtype != np.float32:
        return None
    grain, row_means = _grain(K[:: len(K) // 64 + 1]), K.mean(axis=1, dtype=float)
    errors = K.mean(axis=0, dtype=float) - row_means
    largest = max(K.max(), -K.min())
    rounding = max(ROUNDINGS * grain, 2.0**-20 * largest)
    is_centred = np.abs(row_means).max() <= rounding and np.abs(errors).max() <= len(K) * rounding
    if not (is_centred and (grain < FINEST_COUNT or grain <= LARGEST_SHARE * largest)):
        return None
    # Coefficients sum to zero, so a constant added to a row changes no score.
    K = K + errors.astype(np.float32)[:, np.newaxis]
    return (K + K.T) / 2 if np.abs(K - K.T).max() <= 2 * rounding else None


def _grain(values: np.ndarray) -> float:
    """The largest power of two that divides all these float32 values."""
    fractions, exponents = np.frexp(values[values != 0])
    digits = np.ldexp(fractions, 24).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(float), exponents - 24).min(initial=np.inf))
