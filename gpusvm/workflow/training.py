"""The course of a run: read, split, search or fit, choose a threshold, and judge."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpusvm.data import Layout
from gpusvm.estimators import checks
from gpusvm.model_files import Saved
from gpusvm.model_files.models import with_threshold
from gpusvm.workflow import fitting, metrics, pipeline, summary
from gpusvm.workflow.examples import Examples, gram_columns, hold_out, read_training
from gpusvm.workflow.fitting import Grid
from gpusvm.workflow.labels import choose_positive
from gpusvm.workflow.predictions import (
    Predictions,
    from_scores,
    predict,
    read_like,
    unseen_categories,
)
from gpusvm.workflow.recipe import Recipe
from gpusvm.workflow.thresholds import best_threshold, parse_threshold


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
) -> Outcome:
    """Carry out a recipe on a data file. Notes are passed to `tell` before the fit starts."""
    notes: list[str] = []
    _check(recipe, grid)
    svm = pipeline.make_svm(recipe, notes)
    examples, layout, reading_notes = read_training(path, recipe)
    scaled = recipe.scale or svm.kernel == "precomputed"
    notes[:0] = [note for note in reading_notes if not (scaled and "scaling may help" in note)]
    examples, test = _split(examples, layout, recipe, svm, notes)
    classes = None
    if recipe.task == "classification":
        classes, _ = checks.labels(svm, examples.labels, len(examples.numbers))
        if recipe.class_weight:
            svm.class_weight = pipeline.class_weights(recipe.class_weight, classes)
    positive = choose_positive(recipe.positive, classes)
    threshold = recipe.threshold and parse_threshold(recipe.threshold, recipe.scoring)
    if recipe.threshold and positive is None:
        raise ValueError("a threshold needs two classes; leave it out")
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
    report: dict[str, Any] = {
        "data": summary.of_data(saved, len(examples.numbers)),
        "model": summary.of_svm(saved),
        "seconds": time.perf_counter() - began,
        "notes": notes,
    }
    if search is not None:
        report["search"] = summary.of_search(search, assembly.prefix, recipe)
    if threshold is not None:
        saved, report["threshold"] = _cut(saved, threshold, scores, examples)

    outcome = Outcome(saved, report, search)
    if scores is not None:
        outcome.trials["cross_validation"] = Trial(examples, from_scores(saved, scores))
    if test is not None:
        outcome.trials["test"] = Trial(test, predict(saved, test.features, probabilities=True))
    for name, (rows, predictions) in outcome.trials.items():
        report[name] = metrics.measure(predictions, rows.labels)
    if test is not None:
        report["test"]["unseen_categories"] = unseen_categories(saved, test.features)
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
    examples: Examples, layout: Layout, recipe: Recipe, svm: Any, notes: list[str]
) -> tuple[Examples, Examples | None]:
    """The rows to fit, as the model takes them, and those to test on, read before a long fit."""
    if svm.kernel == "precomputed":
        if recipe.scale or recipe.holdout is not None:
            raise ValueError("a precomputed kernel takes no scaling or holdout; use a test file")
        examples = replace(examples, features=gram_columns(examples.features, layout, True))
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
        raise ValueError(f"{recipe.test} lacks labels to test against; use predict for such a file")
    return examples, Examples.of(data)


def _cut(
    saved: Saved, threshold: float | str, scores: Any, examples: Examples
) -> tuple[Saved, dict[str, Any]]:
    """The model with a threshold, which a goal chooses from the out-of-fold scores."""
    goal = None
    if isinstance(threshold, str):
        goal, towards_positive = threshold, np.asarray(from_scores(saved, scores).scores)
        threshold = best_threshold(towards_positive, examples.labels == saved.positive, goal)
    model = with_threshold(
        saved.model,
        threshold=threshold,
        pos_label=saved.positive,
        response_method="decision_function",
    )
    return replace(saved, model=model), {"value": threshold, "goal": goal}
