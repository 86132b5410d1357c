"""The course of a run: read, split, search or fit, choose a threshold, and judge."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpusvm.data import Layout
from gpusvm.estimators import checks
from gpusvm.estimators.base import BaseSVM
from gpusvm.model_files import Saved
from gpusvm.model_files.svms import renumber_columns
from gpusvm.workflow import drift, fitting, metrics, pipeline, summary, thresholds
from gpusvm.workflow.examples import Examples, gram_columns, hold_out, own_columns, read_training
from gpusvm.workflow.fitting import Grid
from gpusvm.workflow.labels import check_not_amounts, choose_positive
from gpusvm.workflow.predictions import Predictions, from_scores, predict, read_like
from gpusvm.workflow.recipe import Recipe


class Trial(NamedTuple):
    """Predictions for rows that their model did not train on."""

    examples: Examples
    predictions: Predictions


@dataclass
class Outcome:
    """A run's model, its report as plain data, its trials by name, and its search if it had one."""

    saved: Saved
    report: dict[str, Any]
    search: Any = None
    trials: dict[str, Trial] = field(default_factory=dict)


def train(
    path: Path,
    recipe: Recipe,
    grid: Grid | None = None,
    tell: Callable[[str], None] = lambda note: None,
    progress: bool = False,
    like: Layout | None = None,
) -> Outcome:
    """Carry out a recipe on a data file. Notes are passed to `tell` before the fit starts.

    With `like`, a table's columns are read as in an earlier run, whatever their cells suggest.
    """
    notes: list[str] = []
    _check(recipe, grid)
    svm = pipeline.make_svm(recipe, notes)
    examples, layout, reading_notes = read_training(path, recipe, like)
    scaled = recipe.scale or svm.kernel == "precomputed"
    notes[:0] = [note for note in reading_notes if not (scaled and "scaling may help" in note)]
    if recipe.type is None and examples.labels is not None:
        check_not_amounts(examples.labels, layout.target, notes)
    columns = own_columns(examples.features, layout) if svm.kernel == "precomputed" else None
    examples, test = _split(examples, layout, recipe, svm, notes)
    if columns is not None:
        examples = replace(examples, features=examples.features[:, columns])
    classes = None
    if recipe.task == "classification":
        classes, _ = checks.labels(svm, examples.labels, len(examples.numbers))
        if recipe.class_weight:
            svm.class_weight = pipeline.class_weights(recipe.class_weight, classes)
    positive = choose_positive(recipe.positive, classes)
    threshold, threshold_on = _read_threshold(recipe, svm, positive)
    if test is not None and recipe.test:
        drift.check_labels(test.labels, classes, recipe.test)
    differences = {} if test is None else _compare(examples, test, layout, recipe)
    assembly = pipeline.assemble(svm, recipe, examples.features, layout, notes)
    for note in notes:
        tell(note)

    began, search, scores = time.perf_counter(), None, None
    if grid is not None or recipe.folds is not None or recipe.scoring or isinstance(threshold, str):
        search = fitting.search(assembly, examples, recipe, grid, positive, progress)
        saved = Saved(search.best_estimator_, layout, positive)
        scores = fitting.out_of_fold_scores(search, assembly.prefix, examples)
    else:
        saved = Saved(fitting.fit(assembly, examples, recipe, progress), layout, positive)
    if columns is not None:
        renumber_columns(saved.svm, columns, layout.n_features - 1)
    report: dict[str, Any] = {
        "data": summary.of_data(saved, len(examples.numbers), examples.labels),
        "model": summary.of_svm(saved),
        "seconds": time.perf_counter() - began,
        "notes": notes,
    }
    if search is not None:
        report["search"] = summary.of_search(search, assembly.prefix, recipe)
    if threshold is not None:
        saved, report["threshold"] = _cut(saved, threshold, threshold_on, scores, examples)

    outcome = Outcome(saved, report, search)
    if scores is not None:
        outcome.trials["cross_validation"] = Trial(examples, from_scores(saved, scores))
    if test is not None:
        outcome.trials["test"] = Trial(test, predict(saved, test.features, probabilities=True))
    for name, (rows, predictions) in outcome.trials.items():
        report[name] = metrics.measure(predictions, rows.labels)
    if test is not None:
        report["test"] |= differences
    return outcome


def _check(recipe: Recipe, grid: Grid | None) -> None:
    """Refuse settings of which one would have to be ignored."""
    if recipe.test and recipe.holdout is not None:
        raise ValueError("a test file and a holdout were both given; choose one")
    if recipe.threshold == "":
        raise ValueError("the threshold is empty; give a number or auto")
    searched = ["c", "gamma", "nu", "epsilon"] if grid == "auto" else [*map(str.lower, grid or ())]
    for name, value in vars(recipe).items():
        if value is not None and name.lower() in searched:
            raise ValueError(
                f"{name} is both fixed at {value} and searched; leave it out, or give a grid "
                "of only the parameters to search"
            )


def _split(
    examples: Examples, layout: Layout, recipe: Recipe, svm: BaseSVM, notes: list[str]
) -> tuple[Examples, Examples | None]:
    """The rows to fit, as the model takes them, and those to test on, read before a long fit."""
    if svm.kernel == "precomputed":
        if recipe.scale or recipe.holdout is not None:
            raise ValueError("a precomputed kernel takes no scaling or holdout; use a test file")
        examples = replace(examples, features=gram_columns(examples.features, layout))
    elif recipe.scale:
        examples = replace(examples, features=pipeline.dense_if_small(examples.features))
    if recipe.holdout is not None:
        return hold_out(examples, recipe)
    if recipe.test is None:
        return examples, None
    # The layout knows the target by now, and finds it in a file without a header too.
    data = read_like(recipe.test, Saved(svm, layout), replace(recipe, target=None))
    notes += [f"{recipe.test.name}: {note}" for note in data.notes]
    if data.labels is None and recipe.task != "novelty":
        if data.label_gap:
            raise ValueError(f"{recipe.test}, {data.label_gap}; fill it in or remove the row")
        raise ValueError(f"{recipe.test} lacks labels to test against; use predict for such a file")
    return examples, Examples.of(data)


def _compare(examples: Examples, test: Examples, layout: Layout, recipe: Recipe) -> dict[str, Any]:
    """How the test rows differ from the training rows, found before a long fit."""
    encoder = None
    if layout.kinds:
        from gpusvm.data import TableEncoder

        encoder = TableEncoder(layout.kinds).fit(examples.features)
    allowed = recipe.allow or () if recipe.test else [drift.EVERY_COLUMN]
    return drift.compare_columns(encoder, test.features, allowed, recipe.test)


def _read_threshold(recipe: Recipe, svm: BaseSVM, positive: Any) -> tuple[float | str | None, str]:
    """The threshold or its goal, and whether it is a "probability" or a "score"."""
    if recipe.threshold is None:
        return None, "score"
    threshold = thresholds.parse_threshold(recipe.threshold, recipe.scoring)
    if positive is None:
        raise ValueError("a threshold needs two classes; leave it out")
    has_probabilities = hasattr(svm, "predict_proba")
    on = recipe.threshold_on or ("probability" if has_probabilities else "score")
    if on == "probability" and not has_probabilities:
        raise ValueError("a threshold on the probability needs --probability")
    if on == "probability" and isinstance(threshold, float) and not 0 < threshold < 1:
        raise ValueError(
            f"the threshold is {threshold:g}, and with probabilities it is one; "
            "give a number between 0 and 1, or --threshold-on score"
        )
    return threshold, on


def _cut(
    saved: Saved, threshold: float | str, on: str, scores: Any, examples: Examples
) -> tuple[Saved, dict[str, Any]]:
    """The model with a threshold, which a goal chooses from the out-of-fold scores."""
    goal, positive = None, saved.positive
    if isinstance(threshold, str):
        goal, towards_positive = threshold, np.asarray(from_scores(saved, scores).scores)
        threshold = thresholds.best_threshold(towards_positive, examples.labels == positive, goal)
        if on == "probability":
            chances = thresholds.probabilities_of(
                saved.svm, np.append(towards_positive, threshold), positive
            )
            # Where probabilities are flat, or round to 0 or 1, none makes the same cut.
            if np.array_equal(chances[:-1] >= chances[-1], towards_positive >= threshold):
                threshold = float(chances[-1])
            else:
                on = "score"
    report = {"value": threshold, "on": on, "positive": positive, "goal": goal}
    return thresholds.cut(saved, threshold, on), report
