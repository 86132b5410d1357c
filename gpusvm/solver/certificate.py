"""The certificate: a bound on the true gap, whatever rung the errors were computed on.

Each error has a noise estimate. Those whose noise could hide a violation are recomputed on the
top rung, and what that shows also tests the estimate.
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
    problem, top = state.problem, state.gram.rungs - 1
    found = state.survey()
    allowed = PROMISED_TOLS * tol * found.unit
    estimate = np.maximum(
        state.noise(state.everyone, state.coef, state.rung), state.inherited_noise
    )
    state.inherited_noise, exact = estimate.copy(), np.zeros(estimate.size, bool)

    while True:
        excess = state.excess(state.everyone, state.errors, found.levels)
        doubtful = ~(excess + estimate <= allowed / 2) & ~(estimate <= allowed / 8) & ~exact
        if not exact.any() and not estimate.max() < NEGLIGIBLE_SHARE * allowed:
            doubtful[np.argpartition(-excess, min(SAMPLED, excess.size - 1))[:SAMPLED]] = True
        if not doubtful.any():
            break
        variables = doubtful.nonzero()[0]
        fresh = (problem.linear + state.slopes())[variables]
        fresh += state.product(variables, state.coef, top)
        with np.errstate(divide="ignore", invalid="ignore"):
            shortfall = np.fmax.reduce(
                np.abs(fresh - state.errors[variables]) / estimate[variables]
            )
        state.errors[variables], exact[variables] = fresh, True
        if shortfall > TRUSTED_SHARE:
            estimate = estimate * min(shortfall, 1e100) * SIGMAS
        found = state.survey()

    if exact.any():  # Nothing is more exact than the top rung, so it gets no allowance for chance.
        estimate[exact] = state.noise(exact.nonzero()[0], state.coef, top) / SIGMAS
    return Verdict(found.gap / found.unit, state.survey(estimate).gap / found.unit)
