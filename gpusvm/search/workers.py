"""Handing groups of chains to this process, to its GPUs, to joblib's workers, or to Dask's."""

import queue

import joblib
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from gpusvm.gram.sources import cards_for
from gpusvm.search.chains import Group, cut
from gpusvm.search.cluster import Cluster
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
        self._cluster: Cluster | None = None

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
            parts = cut(groups, count, finely=self.often)
            if client:
                self._cluster = self._cluster or Cluster(backend, self.evaluator)
                results = self._cluster.results(_run, parts)
            else:
                form = "generator_unordered" if backend.supports_return_generator else "list"
                options = {"return_as": form, "batch_size": 1, "pre_dispatch": self.pre_dispatch}
                tasks = (delayed(_run)(self.evaluator, part) for part in parts)
                results = Parallel(count, **options)(tasks)
            for outcomes in results:
                for outcome in outcomes:
                    report(outcome)

    def _cards(self, groups: list[Group]) -> list[str]:
        """The GPUs, if the search wants one and does not say which."""
        finals = [innermost(chain.links[0][1])[1] for group in groups for chain in group.chains]
        devices = {str(svm.device) for svm in finals if type(svm) in SVMS} & {"auto", "cuda"}
        # At about a nanosecond a kernel value. A small search must not wait for CUDA to start.
        work = float(self.evaluator.trial.splits[0][0].size) ** 2
        return cards_for(devices, work)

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


def _run(evaluator: Evaluator, group: Group) -> list[Outcome]:
    outcomes: list[Outcome] = []
    evaluator.run([group], outcomes.append)
    return outcomes
