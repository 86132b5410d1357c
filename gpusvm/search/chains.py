"""Sorting a search's fits into warm-start chains, and those into groups that share their rows.

Chains are fixed here, before any work is handed out, and no chain's answers depend on another's.
So the results are the same however the groups are cut and wherever they run.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gpusvm.estimators.parameters import named_kernel
from gpusvm.kernels import Kernel
from gpusvm.search.trial import Trial
from gpusvm.search.wrappers import SVMS, configured, earlier_steps, innermost

#: A chain runs along the first of these that varies, the way in which the coefficients grow.
DIRECTIONS = {"C": 1, "nu": 1, "epsilon": -1}
#: The parameters that decide the kernel values, and where and how they are held.
GRAM_PARAMETERS = (
    *("kernel", "degree", "gamma", "coef0"),
    *("precision", "device", "kernel_matrix", "cache_size"),
)
#: Tasks differ in length, so one each would leave workers idle. More would share less.
TASKS_PER_WORKER = 2

#: A candidate's number and its unfitted model.
Link = tuple[int, Any]


class _Line(NamedTuple):
    """What the candidates of a chain all set: in the wrappers, in the kernel, and otherwise."""

    setting: Hashable
    kernel: Hashable
    along: str | None
    rest: Hashable


@dataclass(frozen=True)
class Chain:
    """Candidates that differ in one parameter, to be fitted in turn on one fold."""

    fold: int
    links: list[Link]
    #: The parameter that they differ in, if there are several.
    along: str | None
    #: Equal for the chains of a group that name the same kernel.
    kernel: Hashable


@dataclass(frozen=True)
class Group:
    """Chains whose SVMs all see the same rows. Those of one kernel stand together."""

    #: Names the setting of the wrappers. None if the fits can share nothing.
    setting: Hashable
    #: The fold whose own rows these are, or None for the rows of X.
    fold: int | None
    chains: list[Chain]


def plan(
    trial: Trial,
    estimator: Any,
    candidates: dict[int, dict[str, Any]],
    done: Container[tuple[int, int]],
) -> list[Group]:
    """Group every fit of the numbered `candidates`, but for the (number, fold) that are `done`."""
    on_all_rows = [_can_use_all_rows(trial, *split) for split in trial.splits]
    groups: dict[Any, dict[Hashable, list[Chain]]] = defaultdict(lambda: defaultdict(list))
    for (setting, kernel, along, _), line in _lines(estimator, candidates).items():
        model = line[0][1]
        sees_x = not earlier_steps(model) and is_classifier(model) == trial.classifying
        for fold, whole in enumerate(on_all_rows):
            if links := [link for link in line if (link[0], fold) not in done]:
                place = setting, None if whole and sees_x else fold
                groups[place][kernel].append(Chain(fold, links, along, kernel))
    return [
        Group(setting, fold, list(itertools.chain(*kernels.values())))
        for (setting, fold), kernels in groups.items()
    ]


def _lines(estimator: Any, candidates: dict[int, dict[str, Any]]) -> dict[_Line, list[Link]]:
    """The candidates that make one chain on each fold, in their order."""
    models = {number: configured(estimator, params) for number, params in candidates.items()}
    svms = {number: innermost(model)[1] for number, model in models.items() if _can_share(model)}
    varied = [
        name
        for name in DIRECTIONS
        if len({_key(getattr(svm, name)) for svm in svms.values() if hasattr(svm, name)}) > 1
    ]
    lines: dict[_Line, list[Link]] = defaultdict(list)
    for number, model in models.items():
        line = _Line(None, number, None, None)
        if number in svms:
            numeric = (
                name for name in varied if isinstance(getattr(svms[number], name, None), Real)
            )
            line = _line(candidates[number], innermost(model)[0], next(numeric, None))
        lines[line].append((number, model))
    for line, links in lines.items():
        if name := line.along:
            links.sort(key=lambda link: DIRECTIONS[name] * float(getattr(svms[link[0]], name)))
    return lines


def _can_share(model: Any) -> bool:
    svm = innermost(model)[1]
    return type(svm) in SVMS and isinstance(named_kernel(svm), Kernel)


def _key(value: Any) -> Hashable:
    """Equal only for values that surely mean the same, which 1 and 1.0 need not."""
    return repr(value) if isinstance(value, str | Real | None) else f"at {id(value)}"


def _line(params: dict[str, Any], prefix: str, along: str | None) -> _Line:
    setting, kernel, rest = [prefix], [prefix], [prefix]
    for name, value in sorted(params.items()):
        own = name.removeprefix(prefix).partition("__")[0]
        if not name.startswith(prefix):
            setting.append(f"{name}={_key(value)}")
        elif own != along:
            (kernel if own in GRAM_PARAMETERS else rest).append(f"{name}={_key(value)}")
    return _Line(tuple(setting), tuple(kernel), along, tuple(rest))


def _can_use_all_rows(trial: Trial, train: np.ndarray, test: np.ndarray) -> bool:
    """Whether giving the other rows of X no weight is the same as leaving them out."""
    if np.unique(train).size < train.size or np.unique(test).size < test.size:
        return False
    labels = trial.labels
    return labels is None or np.unique(labels[train]).size == trial.classes.size


def cut(groups: list[Group], workers: int, finely: bool = False) -> list[Group]:
    """Smaller groups, so that every worker has one. A kernel's folds are parted last.

    Cutting a fold's own group has its earlier steps fitted again, so that is done only for want
    of groups, or `finely`.
    """
    own = all(group.setting and group.fold is not None for group in groups)
    if own and len(groups) >= workers and not finely:
        return groups
    kernels = [
        (group, list(chains))
        for group in groups
        for _, chains in itertools.groupby(group.chains, lambda chain: chain.kernel)
    ]
    parts = math.ceil(TASKS_PER_WORKER * workers / len(kernels))
    return [
        Group(group.setting, group.fold, chains[start::parts])
        for group, chains in kernels
        for start in range(min(parts, len(chains)))
    ]
