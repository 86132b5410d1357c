"""Calling the training function as a fit does, but on the CPU and with no storage."""

from gpusvm.backends.select import CPU
from gpusvm.estimators import checks
from gpusvm.estimators.parameters import named_kernel, training_parameters
from gpusvm.gram.sources import TrainingRows
from gpusvm.training.task import pose
from gpusvm.training.train import train


def trained(svm, X, y, weights=None):
    """What `train` returns for an estimator's parameters, and the solver's settings."""
    parameters, data = training_parameters(svm), TrainingRows(X, named_kernel(svm))
    dataset = checks.dataset(svm, data, y, checks.weights(weights, len(X)))
    source, settings = (
        data.source(CPU, dataset.kernel, False, parameters.balanced),
        parameters.settings(),
    )
    return train(pose(dataset, parameters, source.gram), source, settings), settings
