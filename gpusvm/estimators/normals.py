"""For the linear kernel a decision function is w·x + b, and needs no kernel values."""

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import backend_for, host_array, on_gpu
from gpusvm.backends.rows import Matrix, as_sparse, without_unused_features
from gpusvm.backends.select import CPU, with_fallback
from gpusvm.gram import checking
from gpusvm.gram.centring import centred_if_far


def sum_normals(coef: sparse.csr_array, support: Matrix) -> Matrix:
    """`coef @ support`, as sparse as `support`. SciPy's sums have one order, unlike BLAS's."""
    # Coefficients sum to zero only up to rounding, which rows far from the origin would magnify.
    # So w is summed about a centre, unless the sum is a real one.
    support = sparse.csr_array(support) if sparse.issparse(support) else support
    if (np.abs(coef.sum(axis=1)) <= 1e-3 * abs(coef).sum(axis=1)).all():
        support = centred_if_far(CPU, support)[0]
    if not sparse.issparse(support):
        return coef @ support
    # SciPy's product keeps a slot for every feature, so it gets only those in use.
    used, indices = np.unique(support.indices, return_inverse=True)
    rows, width = support.shape
    w = coef @ sparse.csr_array((support.data, indices, support.indptr), (rows, used.size))
    return sparse.csr_array((w.data, used[w.indices], w.indptr), (w.shape[0], width))


def project(X: Matrix, normals: Matrix, device: str = "auto") -> np.ndarray:
    """`X @ normals.T` as a host array."""
    if sparse.issparse(normals):
        X, normals = without_unused_features(as_sparse(host_array(X)), normals)
        if X.shape[0] < normals.shape[0]:  # The transposed side is converted, so it is the shorter.
            return (normals @ X.T).T.toarray()
        return (X @ normals.T).toarray()
    if not on_gpu(X):
        return X @ normals.T
    return with_fallback(lambda on: _project_on(on, X, normals), backend_for(X, "auto", 0), device)


def _project_on(backend: Backend, X: Matrix, normals: np.ndarray) -> np.ndarray:
    """For rows on a GPU. Some are multiplied on the host too."""
    if backend is CPU:
        return host_array(X) @ normals.T
    some = checking.sample_of(len(X), checking.rows_to_check(len(X)))
    with backend.active():
        scores, rows = backend.to_host(X @ backend.to_device(normals.T)), backend.to_host(X[some])
    allowed = checking.DRIFT * (np.abs(rows) @ np.abs(normals.T)).ravel()
    off = np.abs(scores[some] - rows @ normals.T).ravel()
    checking.require_agreement(backend, "its scores differ from the host's", off, allowed)
    return scores
