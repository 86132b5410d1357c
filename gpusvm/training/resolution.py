"""Solving until the gap is small beside the scores, however small those are.

A label is a score's sign. If all scores lie within `tol` of 0, a gap of `tol` settles none of them.
So where a problem's scores reach 0 and their range is under its unit, the range becomes the unit.
The range is known only from a solution, so solving then continues from that solution.
"""

import dataclasses

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment
from gpusvm.gram.scores import Sums
from gpusvm.solver import Problems, Round, Settings, Solutions, Status, solve
from gpusvm.solver.solve import Observer
from gpusvm.solver.workspace import Workspace
from gpusvm.training.formulations import Formulation

#: No gap is sought below this share of the size of an error's terms: float64 could not certify it.
FINEST_GAP = 1e-13
#: A pass may find the range smaller than the last one did. Seldom is a third needed.
MAX_PASSES = 20


def solve_to_scale(
    gram: Gram,
    formulation: Formulation,
    starts: Problems,
    settings: Settings,
    observer: Observer | None = None,
    workspace: Workspace | None = None,
) -> Solutions:
    """`solve` the formulation's problems from `starts`, each in the unit that its scores need."""
    out = solve(gram, starts, settings, observer, workspace)
    if formulation.lowered_C:
        _check_lowered_bounds(formulation.problems, out)
    if not formulation.gives_labels:
        return out
    summary = out.summary
    for _ in range(MAX_PASSES):
        ranges = _score_ranges(gram, formulation, out, settings.tol)
        tiny = (ranges < summary["unit"]) & (summary["status"] == Status.CONVERGED)
        if not tiny.any():
            break
        terms = starts.sums(out.coef != 0)
        noise = gram.worst_noise(out.coef, starts.ends, 0) * alignment(terms)
        gaps, allowed = summary["gap"] * summary["unit"], settings.tol * ranges
        noisy = tiny & (noise > allowed / 2)
        again = noisy | (tiny & (gaps > allowed))
        if starts.separable is None and not formulation.encloses:
            # The hinge has free rows only at scores of ±1. With none, only b can be in doubt.
            tiny, again = tiny & (gaps == 0), np.zeros_like(tiny)
            for number in (noisy & tiny).nonzero()[0].tolist():
                _recompute_threshold(gram, starts, number, allowed[number] / 2, out)
        done = tiny & ~again
        summary["gap"][done], summary["unit"][done] = gaps[done] / ranges[done], ranges[done]
        # Problems that are solved together share a unit, so units are powers of two.
        units = np.ldexp(0.25, np.frexp(ranges)[1])
        for unit in np.unique(units[again]).tolist():
            numbers = (again & (units == unit)).nonzero()[0]
            _continue_in_unit(gram, starts, numbers, unit, settings, observer, out)
        if not (again | (noisy & tiny)).any():
            break
    return out


def _score_ranges(
    gram: Gram, formulation: Formulation, solved: Solutions, tol: float
) -> np.ndarray:
    """The range of each problem's training scores; infinite if they are all clear of 0."""
    problems, (coef, errors, summary, _) = formulation.problems, solved
    firsts, intercept = problems.ends[:-1], formulation.scaling(solved)[1]
    products = errors - problems.linear
    lowest, highest = np.minimum.reduceat(products, firsts), np.maximum.reduceat(products, firsts)
    doubt, ranges = 2 * tol * summary["unit"], highest - lowest
    deciding = (lowest + intercept <= doubt) & (highest + intercept >= -doubt)
    if not (deciding & (ranges < summary["unit"])).any():
        return np.full(ranges.size, np.inf)

    diagonal = np.square(gram.rounding(0)[0].magnitude[problems.rows])
    sizes = problems.sums(np.abs(coef) * diagonal)
    if formulation.encloses:
        # Every training row may lie on the boundary, as with a large γ. A new row's score still
        # differs by about one support vector's term: its β, times the variance in feature space.
        total = coef.sum()
        variance = sizes / total - summary["squared_norm"] / total / total
        ranges = np.maximum(ranges, variance * (np.square(coef).sum() / total))
    # The hinge's errors hold Kβ beside a linear term of 1, and a smooth loss adds its own.
    finest = FINEST_GAP * (sizes + (not formulation.encloses)) / tol
    return np.where(deciding & (finest > 0), np.maximum(ranges, finest), np.inf)


def _recompute_threshold(
    gram: Gram, problems: Problems, number: int, tolerance: float, out: Solutions
) -> None:
    """For a problem with no free variable: its errors within `tolerance`, and its threshold."""
    span = problems.span(number)
    rows, coef = problems.rows[span], out.coef[span]
    support = coef.nonzero()[0]
    weights, edges = coef[np.newaxis, support], np.array([0, support.size])
    products = Sums(gram, rows[support], weights, edges, tolerance).accurate(rows).ravel()
    out.errors[span] = errors = products + problems.linear[span]
    lowest = errors[coef < problems.upper[span]].min()
    out.summary["thresholds"][number] = (lowest + errors[coef > problems.lower[span]].max()) / 2


def _continue_in_unit(
    gram: Gram,
    problems: Problems,
    numbers: np.ndarray,
    unit: float,
    settings: Settings,
    observer: Observer | None,
    out: Solutions,
) -> None:
    """Continue some problems from their solutions in `out`, with the gap in a new unit."""
    variables, steps = problems.variables_of(numbers), out.summary["steps"][numbers]
    start = out.coef[variables].copy()
    some = dataclasses.replace(
        problems.take(numbers), start=start, unit=unit, known=None, variants=1
    )

    def observe(number: int, latest: Round, coef: np.ndarray) -> None:
        if observer:
            observer(int(numbers[number]), latest, coef)

    rest = dataclasses.replace(settings, max_steps=max(0, settings.max_steps - steps.max()))
    found = solve(gram, some, rest, observe)
    found.summary["steps"] += steps
    for number, rounds, earlier_steps in zip(numbers.tolist(), found.history, steps, strict=True):
        earlier = out.history[number][:-1].copy()  # Its last round is the first of the new ones.
        earlier["gap"] *= out.summary["unit"][number] / unit
        rounds["steps"] += earlier_steps
        out.history[number] = np.append(earlier, rounds)
    out.coef[variables], out.errors[variables] = found.coef, found.errors
    out.summary[numbers] = found.summary


def _check_lowered_bounds(problems: Problems, out: Solutions) -> None:
    """Mark a regression unfinished if its lowered C, or ν's share of that, limits its solution.

    If neither did, its solution is also that of the C that was asked for.
    """
    half, summary = out.coef.size // 2, out.summary[0]
    net, allowance = np.abs(out.coef[:half] + out.coef[half:]), np.abs(problems.start).sum()
    held_back = (net > 0.999 * problems.upper[:half]).any() or 0 < 0.999 * allowance < net.sum()
    if held_back and summary["status"] == Status.CONVERGED:
        # With the true C these variables would be free, and should share one error.
        errors = out.errors[out.coef != 0]
        summary["status"], summary["gap"] = Status.PRECISION_LIMIT, np.ptp(errors) / summary["unit"]
