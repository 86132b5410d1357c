"""A fit on its own: choose a backend, a start and a way to store kernel values, then train."""

import functools

from gpusvm.backends.base import Backend
from gpusvm.gram import plan
from gpusvm.gram.computed import starts_in_float32
from gpusvm.model import Model
from gpusvm.solver import Settings
from gpusvm.training import nu, pilot
from gpusvm.training.calibration import calibrated
from gpusvm.training.checkpoint import Checkpoint
from gpusvm.training.dataset import Dataset
from gpusvm.training.parameters import Parameters
from gpusvm.training.progress import ProgressBar, watching
from gpusvm.training.results import Record
from gpusvm.training.task import pose
from gpusvm.training.train import train
from gpusvm.training.warm_start import start_from


def fit(
    dataset: Dataset, parameters: Parameters, settings: Settings, earlier: Model | None = None
) -> tuple[Model, Record]:
    """The model of a data set. It starts from a checkpoint if there is one, or from `earlier`."""
    data, sizes = dataset.data, dataset.sizes
    single = starts_in_float32(parameters.precision, data.work(sizes))

    def fit_on(backend: Backend) -> tuple[Model, Record]:
        with backend.active():
            source = data.source(backend, dataset.kernel, single, parameters.balanced)
            task = pose(dataset, parameters, source.gram)
            start = task.formulation.problems if earlier is None else start_from(earlier, task)
            checkpoint = None if parameters.checkpoint is None else Checkpoint(task)
            if checkpoint:
                start = checkpoint.start(start)
            forecast = functools.partial(pilot.support_reaches, task, source.gram)
            storage = parameters.kernel_matrix, parameters.cache_size
            gram = plan.hold(source.gram, dataset.row_sets, sizes, *storage, forecast)
            stored = source._replace(gram=gram)
            bar = ProgressBar(parameters, start, backend.name) if parameters.verbose else None
            try:
                with watching(bar, checkpoint) as observer:
                    trained = train(task, stored, settings, start, observer)
                return calibrated(trained, settings)
            except ValueError as error:
                if parameters.svm_type != "nu_svc" or str(error) != start.no_margin:
                    raise
            raise ValueError(f"{start.no_margin} {nu.advise(task, stored, settings)}")

    return data.run(fit_on, parameters.device, sizes)
