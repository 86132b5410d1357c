"""Handing groups of chains to this process, to its GPUs, or to joblib's workers."""

import pickle
import queue
import warnings
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from gpusvm.backends import select
from gpusvm.search.chains import Group, cut
from gpusvm.search.evaluator import Evaluator, Report
from gpusvm.search.trial import Outcome, Trial
from gpusvm.search.wrappers import SVMS, innermost


class Workers:
    """Whoever fits a search's candidates, in all of its rounds.

    A joblib worker reports only when its task ends. With `often`, each has just one kernel.
    """

    def __init__(
        self, trial: Trial, n_jobs: int | None, pre_dispatch: int | str, often: bool
    ) -> None:
        self.evaluator, self.n_jobs, self.pre_dispatch = Evaluator(trial), n_jobs, pre_dispatch
        self.often = often
        self._on_cluster: Any = None

    def run(self, groups: list[Group], report: Report) -> None:
        """Report each outcome in this process, as soon as it arrives."""
        if not groups:
            return
        backend = get_active_backend()[0]
        client, count = getattr(backend, "client", None), joblib.effective_n_jobs(self.n_jobs)
        cards = [] if client else self._cards(groups)
        if len(cards) > 1:
            self._run_on_cards(cut(groups, len(cards)), report, cards)
        elif count == 1:
            self.evaluator.run(groups, report)
        else:
            evaluator = self._send(client) if client else self.evaluator
            form = "generator_unordered" if backend.supports_return_generator else "list"
            parallel = Parallel(count, return_as=form, batch_size=1, pre_dispatch=self.pre_dispatch)
            parts = cut(groups, count, finely=self.often)
            for outcomes in parallel(delayed(_run)(evaluator, part) for part in parts):
                for outcome in outcomes:
                    report(outcome)

    def _cards(self, groups: list[Group]) -> list[str]:
        """The GPUs, if the search wants one and does not say which."""
        finals = [innermost(chain.links[0][1])[1] for group in groups for chain in group.chains]
        devices = {str(svm.device) for svm in finals if type(svm) in SVMS} & {"auto", "cuda"}
        # At about a nanosecond a kernel value. A small search must not wait for CUDA to start.
        work = float(self.evaluator.trial.splits[0][0].size) ** 2
        if all(select.choose_backend(name, work, insist=False) is select.CPU for name in devices):
            return []
        return select.usable_gpus()

    def _run_on_cards(self, groups: list[Group], report: Report, cards: list[str]) -> None:
        idle: queue.SimpleQueue[str] = queue.SimpleQueue()
        for card in cards:
            idle.put(card)

        def run(group: Group) -> None:
            card = idle.get()
            try:
                self.evaluator.run([group], report, card)
            finally:
                idle.put(card)

        Parallel(len(cards), backend="threading")(delayed(run)(group) for group in groups)

    def _send(self, client: Any) -> Any:
        """The evaluator as a Dask future, which each worker fetches once.

        Data that joblib scatters is lost with the worker that holds it. A task's result is not.
        """
        import cloudpickle

        if self._on_cluster is None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                packed = cloudpickle.dumps(self.evaluator)
                self._on_cluster = client.submit(pickle.loads, packed, pure=False)
        return self._on_cluster


def _run(evaluator: Evaluator, group: Group) -> list[Outcome]:
    outcomes: list[Outcome] = []
    evaluator.run([group], outcomes.append)
    return outcomes
