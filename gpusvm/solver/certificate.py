"""The certificate: a bound on the true gap, whatever rung the errors were computed on.

Each error has a noise estimate. Those whose noise could hide a violation are recomputed on a
higher rung, and what that shows also tests the estimate.
"""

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


class Verdict(NamedTuple):
    """In the problem's unit: the gap as computed, and the most that the true one can be."""

    gap: float
    bound: float


def certify(state: State, tol: float) -> Verdict:
    """Make exact, in `state.errors`, the errors that matter, and bound the true gap."""
    problem = state.problem
    found = state.survey()
    allowed = PROMISED_TOLS * tol * found.unit
    estimate = np.maximum(
        state.noise(state.everyone, state.coef, state.rung), state.inherited_noise
    )
    state.inherited_noise, exact = estimate.copy(), np.zeros(estimate.size, bool)
    left = np.zeros(estimate.size)

    while True:
        excess = state.excess(state.everyone, state.errors, found.levels)
        doubtful = ~(excess + estimate <= allowed / 2) & ~(estimate <= allowed / 8) & ~exact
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

    bound = state.survey(np.where(exact, left, estimate)).gap
    return Verdict(found.gap / found.unit, bound / found.unit)


def _exact_rung(state: State, variables: np.ndarray, negligible: float) -> tuple[int, np.ndarray]:
    """The first rung above the current one whose noise is negligible, or the top; and that noise."""
    top = state.gram.rungs - 1
    for rung in range(state.rung + 1, top):
        if (noise := state.noise(variables, state.coef, rung)).max() <= negligible:
            return rung, noise
    # Nothing is more exact than the top rung, so it gets no allowance for chance.
    return top, state.noise(variables, state.coef, top) / SIGMAS
