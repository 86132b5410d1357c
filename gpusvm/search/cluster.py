"""Running a search's tasks on the Dask cluster of joblib's active backend.

They go to its client directly. joblib's backend never reports a task that the scheduler has given
up on, so a search would wait for it for ever.
"""

import functools
import pickle
import queue
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib
from sklearn import get_config
from sklearn.utils.parallel import delayed

#: The least time for which a cluster may have no worker. A nanny needs seconds to restart one.
SECONDS_WITHOUT_WORKERS = 60.0
SECONDS_BETWEEN_CHECKS = 1.0

_ADVICE = (
    "Workers most often die of their memory limit, or of a crash in the estimator or the scorer; "
    "their logs say which. Give them more memory, or lower cache_size."
)


class Cluster:
    """Tasks that all take one large argument, `shared`, which each worker fetches once."""

    def __init__(self, backend: Any, shared: Any) -> None:
        import cloudpickle

        self._backend, self._client = backend, backend.client
        # Scattered data is lost with the worker that holds it. A task's result is made again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = self._client.submit(pickle.loads, cloudpickle.dumps(shared), pure=False)

    def results(self, function: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Yield `function(shared, item)` for each item, in the order in which they end."""
        from distributed import KilledWorker

        settings = get_config(), list(warnings.filters)
        configured = delayed(function)()[0].with_config_and_warning_filters(*settings)
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running, options = set(), self._backend.submit_kwargs | {"pure": False}
        try:
            for item in items:
                task = functools.partial(_search_task, configured, item)
                running.add(future := self._client.submit(task, self._shared, **options))
                future.add_done_callback(ended.put)
            while running:
                # A search that is itself a task gives up its thread while it waits.
                with self._backend.retrieval_context():
                    running.remove(future := self._next(ended))
                yield future.result()
        except KilledWorker as error:
            raise RuntimeError(
                "A task of the search killed every Dask worker that ran it, the last at "
                f"{error.last_worker.address}. {_ADVICE}"
            ) from error
        finally:
            for future in running:
                future.release()

    def _next(self, ended: queue.SimpleQueue[Any]) -> Any:
        """Wait for a task to end. With no worker left, the scheduler would keep it waiting."""
        patience, staffed = self._backend.wait_for_workers_timeout, time.monotonic()
        while True:
            try:
                return ended.get(timeout=SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                pass
            if not patience or self._client.nthreads():
                staffed = time.monotonic()
            elif (waited := time.monotonic() - staffed) > max(patience, SECONDS_WITHOUT_WORKERS):
                raise RuntimeError(
                    f"Every Dask worker has died or left, and none came in {waited:.0f} s. "
                    f"{_ADVICE} To wait longer, give parallel_config a wait_for_workers_timeout."
                )


def _search_task(function: Callable[[Any, Any], Any], item: Any, shared: Any) -> Any:
    with joblib.parallel_config(backend="dask"):  # For an estimator with an n_jobs of its own.
        return function(shared, item)
