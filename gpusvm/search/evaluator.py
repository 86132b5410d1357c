"""Running groups of chains in one process, on all of its threads and within its memory."""

import copy
import functools
import itertools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sklearn import config_context, get_config
from sklearn.base import clone

from gpusvm.backends.base import Backend, DeviceFault
from gpusvm.estimators.base import BaseSVM
from gpusvm.gram.computed import starts_in_float32
from gpusvm.gram.plan import budget_bytes
from gpusvm.gram.sources import Source, host_budget_bytes
from gpusvm.host.pool import parallel_map, stop_if_abandoned
from gpusvm.host.resources import thread_count
from gpusvm.search import wrappers
from gpusvm.search.chains import Chain, Group
from gpusvm.search.trial import Outcome, Trial
from gpusvm.search.view import View
from gpusvm.search.warm import WarmFitter
from gpusvm.solver.workspace import Workspace

logger = logging.getLogger("gpusvm")

#: Chains of several kernels run side by side, so that threads seldom wait for a slow one. They
#: are started once there are this many for each thread...
CHAINS_PER_THREAD = 16
#: ... or once they hold this share of the memory budget, which leaves memory for the next kernel.
HELD_SHARE = 0.25
#: The chains that run at once. Each has an equal part of the budget that is left, for its blocks.
#: More would only wait for the interpreter; further threads help within a chain.
MOST_RUNNING = 16

Report = Callable[[Outcome], None]


class _Ready(NamedTuple):
    """A chain that can run on shared values."""

    chain: Chain
    fitter: WarmFitter
    source: Source
    #: Every link has the same rows, so this much of their blocks is kept from one to the next.
    kept_bytes: float


class Evaluator:
    """Is sent to each worker, where it keeps the latest view for the next task."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._latest: dict[Any, View | None] = {}
        self._judging = threading.Lock()  # Scorers and earlier steps need not be safe for threads.

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.trial,)

    def run(self, groups: list[Group], report: Report, card: str | None = None) -> None:
        """Report the outcome of every fit. `card` is the GPU for those that leave it open."""
        waiting: list[_Ready] = []
        workspaces: dict[Backend, Workspace] = {}
        held, config = 0.0, get_config()

        def follow(ready: _Ready) -> None:
            keeping = workspaces[ready.source.gram.backend].keeping(ready.kept_bytes)
            # scikit-learn's settings belong to a thread.
            with config_context(**config), keeping as workspace:
                for number, model in ready.chain.links:
                    fit = functools.partial(self._fit_warm, ready, workspace, model)
                    report(self._try(fit, number, ready.chain.fold, ready.fitter.seen))

        def run_waiting() -> None:
            backends = {ready.source.gram.backend for ready in waiting}
            workspaces.update((backend, Workspace()) for backend in backends)
            try:
                # A narrow kernel has most support vectors, and must not be left to run alone.
                waiting.sort(key=lambda ready: -_gamma(ready.fitter.dataset.kernel))
                parallel_map(follow, waiting, most=MOST_RUNNING)
            finally:
                waiting.clear()
                workspaces.clear()

        for group in groups:
            for chains in self._by_kernel(group, report, card):
                held += self._share(chains, waiting, report, card)
                if held > HELD_SHARE or len(waiting) >= CHAINS_PER_THREAD * thread_count():
                    run_waiting()
                    held = 0.0
        run_waiting()

    def _by_kernel(
        self, group: Group, report: Report, card: str | None
    ) -> Iterator[list[tuple[Chain, WarmFitter]]]:
        """Yield the chains of each resolved kernel, and fit alone those that cannot be prepared."""
        view = self._view(group, card)
        for _, chains in itertools.groupby(group.chains, lambda chain: chain.kernel):
            kernels = defaultdict(list)
            for chain in chains:
                if fitter := view and self._fitter(view, chain):
                    kernels[fitter.dataset.kernel].append((chain, fitter))
                else:
                    self._fit_alone(chain, report, card)
            yield from kernels.values()

    # Whatever goes wrong in preparing to share may be the fault of one fold's or candidate's rows
    # or parameters. Fitting alone then gives each its own result, or its own error.

    def _view(self, group: Group, card: str | None) -> View | None:
        owner = card or threading.get_ident()
        view = self._latest.get(owner)
        if view is None or view.place != (group.setting, group.fold):
            self._latest[owner] = view = None
            if group.setting is not None:
                self._latest[owner] = view = _unless_failing(lambda: View(self.trial, group))
        return view

    def _fitter(self, view: View, chain: Chain) -> WarmFitter | None:
        svm = self._for_fold(wrappers.innermost(chain.links[0][1])[1])
        return _unless_failing(lambda: WarmFitter(view, chain.fold, svm, chain.along))

    def _share(
        self,
        chains: list[tuple[Chain, WarmFitter]],
        waiting: list[_Ready],
        report: Report,
        card: str | None,
    ) -> float:
        """Add one kernel's chains to `waiting`. Return the share of the budget that they hold."""
        first = chains[0][1]
        source = _unless_failing(lambda: _source(first, card))
        if source is None:
            for chain, _ in chains:
                self._fit_alone(chain, report, card)
            return 0.0
        size = first.view.nbytes + first.view.values.bytes_for(source.gram)
        budget = max(1, budget_bytes(source.gram.backend, first.svm.cache_size))
        left = min((1 - HELD_SHARE) * budget - size, host_budget_bytes(first.svm.cache_size))
        kept = 0 if first.svm.kernel_matrix == "blocked" else max(0, left) / MOST_RUNNING
        waiting.extend(
            _Ready(chain, fitter, source, kept if chain.along else 0) for chain, fitter in chains
        )
        return size / budget

    def _fit_warm(self, ready: _Ready, workspace: Workspace, model: Any) -> Any:
        if not ready.source.gram.backend.fault:
            with suppress(DeviceFault):
                return ready.fitter.fit(ready.source, workspace, wrappers.innermost(model)[1])
        # The model's own `device` says whether a faulty card is an error or gives way to the CPU.
        return self._fit_afresh(model, ready.chain.fold, None)

    def _fit_alone(self, chain: Chain, report: Report, card: str | None) -> None:
        for number, model in chain.links:
            fit = functools.partial(self._fit_afresh, model, chain.fold, card)
            report(self._try(fit, number, chain.fold))

    def _fit_afresh(self, model: Any, fold: int, card: str | None) -> Any:
        """Fit as GridSearchCV does. `card` is the GPU for an SVM that leaves that open."""
        fresh = clone(model)
        if type(final := wrappers.innermost(fresh)[1]) in wrappers.SVMS:
            final = self._for_fold(final)
            final.device = card if card and _leaves_card_open(final) else final.device
            fresh = wrappers.with_final(fresh, final)
        try:
            return wrappers.fit(fresh, *self.trial.training_part(fresh, fold))
        except DeviceFault:
            if card is None:
                raise
        return self._fit_afresh(model, fold, None)

    def _for_fold(self, svm: BaseSVM) -> BaseSVM:
        """A copy without its own bar and checkpoint, or a calibration that nobody reads."""
        svm = copy.copy(svm)
        svm.verbose, svm.checkpoint = False, None
        if svm.probability is True and not self.trial.needs_probabilities:
            svm.probability = False
        return svm

    def _try(self, fit: Callable[[], Any], number: int, fold: int, seen: Any = None) -> Outcome:
        stop_if_abandoned()
        began = time.perf_counter()
        try:
            model = fit()
        except Exception as error:
            return self.trial.failure(error, number, fold, time.perf_counter() - began)
        seconds = time.perf_counter() - began
        with self._judging:
            outcome = self.trial.judge(model, number, fold, seconds, seen)
        stop_if_abandoned()  # A scorer that was cut off has not failed.
        return outcome


def _unless_failing(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except Exception:
        logger.debug("These fits cannot share their work.", exc_info=True)
        return None


def _gamma(kernel: Any) -> float:
    return getattr(kernel, "gamma", 0.0)


def _leaves_card_open(svm: BaseSVM) -> bool:
    return svm.device in ("auto", "cuda")


def _source(fitter: WarmFitter, card: str | None) -> Source:
    """The Gram matrix over a view. Nothing here may depend on which chains are to use it."""
    svm, data, values = fitter.svm, fitter.view.data, fitter.view.values
    backend = data.backend(svm.device, values.sizes, card if _leaves_card_open(svm) else None)
    single = starts_in_float32(svm.precision, data.work(values.sizes[:1]))
    with backend.active():
        source = data.source(backend, fitter.dataset.kernel, single, fitter.parameters.balanced)
        return source._replace(gram=values.hold(source.gram, svm.kernel_matrix, svm.cache_size))
