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
from typing import Any

import numpy as np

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


@dataclass(frozen=True)
class Chain:
    """Candidates that differ in one parameter, to be fitted in turn on one fold."""

    fold: int
    #: Each candidate's number and unfitted model.
    links: list[tuple[int, Any]]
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
    models = {number: configured(estimator, params) for number, params in candidates.items()}
    shared = {number: innermost(model) for number, model in models.items() if _can_share(model)}
    along = next((name for name in DIRECTIONS if _varies(name, shared)), None)

    lines = defaultdict(list)
    for number, params in candidates.items():
        key: tuple[Hashable, ...] = (None, number, None)
        if number in shared:
            prefix, svm = shared[number]
            free = along if along and isinstance(getattr(svm, along, None), Real) else None
            key = _keys(params, prefix, free)
        lines[key].append(number)

    on_all_rows = [_can_use_all_rows(trial, *split) for split in trial.splits]
    groups: dict[Any, dict[Hashable, list[Chain]]] = defaultdict(lambda: defaultdict(list))
    for (setting, kernel, _), numbers in lines.items():
        if along and len(numbers) > 1 and hasattr(shared[numbers[0]][1], along):
            numbers.sort(key=lambda at: DIRECTIONS[along] * float(getattr(shared[at][1], along)))
        transformed = setting is not None and earlier_steps(models[numbers[0]])
        for fold, whole in enumerate(on_all_rows):
            if links := [(at, models[at]) for at in numbers if (at, fold) not in done]:
                place = setting, None if whole and not transformed else fold
                varied = along if hasattr(innermost(links[0][1])[1], along or "") else None
                groups[place][kernel].append(Chain(fold, links, varied, kernel))
    return [
        Group(*place, list(itertools.chain(*kernels.values()))) for place, kernels in groups.items()
    ]


def _can_share(model: Any) -> bool:
    svm = innermost(model)[1]
    return type(svm) in SVMS and isinstance(named_kernel(svm), Kernel)


def _varies(name: str, shared: dict[int, tuple[str, Any]]) -> bool:
    return len({_key(getattr(svm, name)) for _, svm in shared.values() if hasattr(svm, name)}) > 1


def _key(value: Any) -> Hashable:
    """Equal only for values that surely mean the same, which 1 and 1.0 need not."""
    return repr(value) if isinstance(value, str | Real | None) else f"at {id(value)}"


def _keys(params: dict[str, Any], prefix: str, free: str | None) -> tuple[Hashable, ...]:
    """What a candidate sets in the wrappers, in the kernel, and elsewhere in the SVM."""
    setting, kernel, rest = [prefix], [], []
    for name, value in sorted(params.items()):
        own = name.removeprefix(prefix).partition("__")[0]
        if not name.startswith(prefix):
            setting.append(f"{name}={_key(value)}")
        elif own != free:
            (kernel if own in GRAM_PARAMETERS else rest).append(f"{name}={_key(value)}")
    return tuple(setting), tuple(kernel), tuple(rest)


def _can_use_all_rows(trial: Trial, train: np.ndarray, test: np.ndarray) -> bool:
    """Whether giving the other rows of X no weight is the same as leaving them out."""
    if np.unique(train).size < train.size or np.unique(test).size < test.size:
        return False
    labels = trial.labels
    return labels is None or np.unique(labels[train]).size == trial.classes.size


def cut(groups: list[Group], workers: int) -> list[Group]:
    """Smaller groups, so that every worker has one. A kernel's folds are parted last."""
    # Cutting a fold's own group would have its earlier steps fitted more than once.
    if len(groups) >= workers and all(group.setting and group.fold is not None for group in groups):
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
