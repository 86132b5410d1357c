"""The certificate: a bound on the true gap, whatever precision the errors were computed in.

Each error has a noise estimate. Those whose noise could hide a violation are recomputed in a
higher precision, and what that shows also tests the estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.gram.rounding import SIGMAS, alignment
from gpusvm.gram.scores import CHANCE_SHARE, probed
from gpusvm.solver.audit import checked_errors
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


def are_quiet(
    state: State, units: np.ndarray, candidates: np.ndarray, tol: float, updated: bool = False
) -> np.ndarray:
    """Which `candidates` have so little noise that a computed gap of `tol` keeps the promise.

    This certifies many problems at once, by the noise of their worst row. Some errors are computed
    again to test that noise: if it could be too much were all terms to round alike, or if it is not
    negligible and the errors have been `updated` round after round.
    """
    gram, problems, allowed = state.gram, state.problems, (PROMISED_TOLS - 1) * tol * units / 2
    noise = gram.worst_noise(state.coef, problems.ends, state.precision)
    if state.carried_coef is not None:
        carried = gram.worst_noise(state.carried_coef, problems.ends, state.precision)
        noise = np.maximum(noise, carried)
    quiet = candidates & (noise <= allowed)
    higher = min(state.precision + 1, gram.precisions - 1)
    if updated:
        at_risk = noise > NEGLIGIBLE_SHARE * allowed
    elif higher > state.precision:
        at_risk = noise * alignment(problems.sums(state.coef != 0)) > allowed
    else:
        return quiet
    if (numbers := (quiet & at_risk).nonzero()[0]).size:
        tried = probed(np.diff(problems.ends)[numbers]) + problems.ends[numbers, np.newaxis]
        variables = np.unique(tried)
        errors = state.errors[variables]
        exact = checked_errors(state, variables, errors, higher, tol * units)
        off = np.abs(exact - errors)[variables.searchsorted(tried)].max(axis=1)
        quiet[numbers] = off <= CHANCE_SHARE * noise[numbers]
    return quiet


def certify_easy(state: State, candidates: np.ndarray, tol: float) -> np.ndarray:
    """Which `candidates`, at the end of their rounds, `are_quiet` and so need no `certify`."""
    problems = state.problems
    if problems.separable is not None or not candidates.any():
        return np.zeros_like(candidates)
    found, largest = state.optimality(), state.gram.worst_rounding(state.precision)[0] ** 2
    allowed = tol * found["unit"]
    drift = np.abs(problems.sums(state.coef - problems.start)) * largest
    easy = candidates & (found["gap"] <= allowed) & (drift <= allowed / 100) & ~state.doubted
    return are_quiet(state, found["unit"], easy, tol, updated=True)


def certify(state: State, tol: float) -> Verdict:
    """Make exact, in one problem's `state.errors`, those that matter, and bound the true gap."""
    problem, found = state.problems, state.optimality()[0]
    allowed, tolerances = PROMISED_TOLS * tol * found["unit"], np.array([tol * found["unit"]])
    unbalanced = _rebalance(state, allowed / 100)
    state.doubted[:] = True
    estimate = state.certified_noise[:] = state.error_noise(state.everyone)
    exact = np.zeros(estimate.size, bool)
    left, fixed = np.zeros(estimate.size), problem.lower == problem.upper

    while True:
        excess = state.excess(state.everyone, state.errors, found["thresholds"])
        doubtful = ~(excess + estimate <= allowed / 2) & ~(estimate <= allowed / 8) & ~exact
        doubtful |= fixed & ~(estimate <= allowed / 2) & ~exact
        if not exact.any() and not estimate.max() < NEGLIGIBLE_SHARE * allowed:
            doubtful[np.argpartition(-excess, min(SAMPLED, excess.size - 1))[:SAMPLED]] = True
        if not doubtful.any():
            break
        variables = doubtful.nonzero()[0]
        precision, rest = _exact_precision(state, variables, allowed / 8)
        fresh = checked_errors(state, variables, state.errors[variables], precision, tolerances)
        with np.errstate(divide="ignore", invalid="ignore"):
            shortfall = np.fmax.reduce(
                np.abs(fresh - state.errors[variables]) / estimate[variables]
            )
        state.errors[variables], exact[variables], left[variables] = fresh, True, rest
        if shortfall > TRUSTED_SHARE:
            estimate = estimate * min(shortfall, 1e100) * SIGMAS
        found = state.optimality()[0]

    bound = state.optimality(np.where(exact, left, estimate) + unbalanced)["gap"][0]
    return Verdict(found["gap"] / found["unit"], bound / found["unit"])


def _rebalance(state: State, negligible: float) -> np.ndarray | float:
    """Take from Σβ = 0 what rounding has added. Return what the rest may do to each error."""
    problem, coef = state.problems, state.coef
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
        state.errors += state.product(state.everyone, change, state.precision)
    return abs(math.fsum(coef[coef != 0])) * magnitudes * typical


def _exact_precision(
    state: State, variables: np.ndarray, negligible: float
) -> tuple[int, np.ndarray]:
    """The first higher precision whose noise is negligible, or else the highest; and that noise."""
    top = state.gram.precisions - 1
    for precision in range(state.precision + 1, top):
        if (noise := state.noise(variables, state.coef, precision)).max() <= negligible:
            return precision, noise
    # Nothing can check the highest precision, so its estimate is taken at three standard deviations
    # instead of six. Where the bound on kernel values is too loose, their real sizes are used.
    noise = state.noise(variables, state.coef, top) / 2
    loud, support = np.flatnonzero(~(noise <= negligible)), state.coef.nonzero()[0]
    rows, weights = state.problems.rows, np.abs(state.coef[support])
    for part in np.array_split(loud, 1 + loud.size * support.size // 2**20) if loud.size else []:
        values = state.gram.host_block(rows[variables[part]], rows[support], top)
        sizes = (np.abs(values) * weights).sum(axis=1)
        noise[part] = np.fmin(noise[part], TERM_ROUNDING * sizes)
    return top, noise
