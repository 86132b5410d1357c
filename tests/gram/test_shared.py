import numpy as np
import pytest
from scipy import sparse

from gpusvm.backends.select import choose_backend
from gpusvm.gram.shared import SharedValues
from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import RBF, Laplacian


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    "kernel", [RBF(1e-7), RBF(1e-3), RBF(5), Laplacian(0.01), Laplacian(1e-3, metric="manhattan")]
)
def test_mapped_values_round_no_more_than_estimated(kernel, compressed, device):
    X = np.random.default_rng(0).normal(size=(200, 400))
    data, backend = (
        TrainingRows(sparse.csr_array(X) if compressed else X, kernel),
        choose_backend(device, 0),
    )
    rows = np.arange(200)
    with backend.active():
        source = data.source(backend, kernel, single=True, balanced=True).gram
        gram = SharedValues([rows[1::2], rows[::2]]).hold(source, "full", None)
        deviations = backend.to_host(gram.block(rows, rows, 0)) - kernel(X)
    relative = gram.rounding(0)[0].relative
    assert np.sqrt(np.mean(np.square(deviations / np.add.outer(relative, relative)))) < 1
