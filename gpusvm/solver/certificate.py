"""The certificate: a bound on the true gap, whatever rung the errors were computed on.

Each error has a noise estimate. Those whose noise could hide a violation are recomputed on a
higher rung, and what that shows also tests the estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.gram.rounding import SIGMAS
from gpusvm.solver.state import State

#: The promise is a true gap of at most 2·tol. The rest is left for the bound's own rounding.
PROMISED_TOLS = 1.9
#: The worst few errors are recomputed even if their noise is small, as a sample.
SAMPLED = 12
#: No sample is needed for an estimate that could be this far too low and do no harm.
NEGLIGIBLE_SHARE = 1e-4
#: A real deviation beyond this share of its estimate shows that the estimate is too low.
TRUSTED_SHARE = 0.7
#: What float64 may lose of a sum, relative to the sum of its terms' sizes.
TERM_ROUNDING = 16 * 2.0**-53


class Verdict(NamedTuple):
    """In the problem's unit: the gap as computed, and the most that the true one can be."""

    gap: float
    bound: float


def certify(state: State, tol: float) -> Verdict:
    """Make exact, in `state.errors`, the errors that matter, and bound the true gap."""
    problem = state.problem
    found = state.survey()
    allowed = PROMISED_TOLS * tol * found.unit
    unbalanced = _rebalance(state, allowed / 100)
    estimate = np.maximum(
        state.noise(state.everyone, state.coef, state.rung), state.inherited_noise
    )
    state.inherited_noise, exact = estimate, np.zeros(estimate.size, bool)
    left, fixed = np.zeros(estimate.size), problem.lower == problem.upper

    while True:
        excess = state.excess(state.everyone, state.errors, found.levels)
        doubtful = ~(excess + estimate <= allowed / 2) & ~(estimate <= allowed / 8) & ~exact
        doubtful |= fixed & ~(estimate <= allowed / 2) & ~exact
        if not exact.any() and not estimate.max() < NEGLIGIBLE_SHARE * allowed:
            doubtful[np.argpartition(-excess, min(SAMPLED, excess.size - 1))[:SAMPLED]] = True
        if not doubtful.any():
            break
        variables = doubtful.nonzero()[0]
        rung, rest = _exact_rung(state, variables, allowed / 8)
        fresh = (problem.linear + state.slopes())[variables]
        fresh += state.product(variables, state.coef, rung)
        with np.errstate(divide="ignore", invalid="ignore"):
            shortfall = np.fmax.reduce(
                np.abs(fresh - state.errors[variables]) / estimate[variables]
            )
        state.errors[variables], exact[variables], left[variables] = fresh, True, rest
        if shortfall > TRUSTED_SHARE:
            estimate = estimate * min(shortfall, 1e100) * SIGMAS
        found = state.survey()

    bound = state.survey(np.where(exact, left, estimate) + unbalanced).gap
    return Verdict(found.gap / found.unit, bound / found.unit)


def _rebalance(state: State, negligible: float) -> np.ndarray | float:
    """Take from Σβ = 0 what rounding has added. Return what the rest may do to each error."""
    problem, coef = state.problem, state.coef
    magnitudes = state.magnitudes()
    if abs(problem.start.sum()) > 1e-3 * np.abs(problem.start).sum():
        return 0.0  # The sum is not meant to be zero, and its last digits do not matter.
    if (abs(coef.sum()) + 1e-15 * np.abs(coef).max()) * magnitudes.max() ** 2 <= negligible:
        return 0.0
    drift, typical = math.fsum(coef[coef != 0]), float(np.median(magnitudes))
    mended = coef - drift
    fits = state.free(slice(None)) & (problem.lower < mended) & (mended < problem.upper)
    if problem.separable is not None:  # A small coefficient's own term would feel the change.
        fits &= np.abs(mended - coef) < 1e-9 * np.abs(coef)
    if fits.any():
        # A long row would shake every error, and a large coefficient cannot take all the drift.
        harm = abs(drift) * magnitudes + np.spacing(np.abs(coef)) * typical
        at, change = np.where(fits, harm, np.inf).argmin(), np.zeros(coef.size)
        change[at], coef[at] = mended[at] - coef[at], mended[at]
        state.errors += state.product(state.everyone, change, state.rung)
    return abs(math.fsum(coef[coef != 0])) * magnitudes * typical


def _exact_rung(state: State, variables: np.ndarray, negligible: float) -> tuple[int, np.ndarray]:
    """The first higher rung whose noise is negligible, or else the top; and that noise."""
    top = state.gram.rungs - 1
    for rung in range(state.rung + 1, top):
        if (noise := state.noise(variables, state.coef, rung)).max() <= negligible:
            return rung, noise
    # Nothing is more exact than the top rung, so it gets half the allowance for chance; and where
    # the estimate's bound on kernel values is too loose, their real sizes decide.
    noise = state.noise(variables, state.coef, top) / 2
    loud, support = np.flatnonzero(~(noise <= negligible)), state.coef.nonzero()[0]
    rows, weights = state.problem.rows, state.backend.to_device(np.abs(state.coef[support]))
    for part in np.array_split(loud, 1 + loud.size * support.size // 2**20) if loud.size else []:
        values = state.gram.block(rows[variables[part]], rows[support], top)
        sizes = state.backend.to_host((abs(values) * weights).sum(axis=1))
        noise[part] = np.fmin(noise[part], TERM_ROUNDING * sizes)
    return top, noise
