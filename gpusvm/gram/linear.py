"""For the linear kernel a decision function is w·x + b, and needs no kernel values."""

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import backend_for, host_array, on_gpu
from gpusvm.backends.rows import Matrix, as_sparse, without_unused_features
from gpusvm.backends.select import CPU, with_fallback
from gpusvm.gram import checking
from gpusvm.gram.centring import centred_on_host


def weight_vectors(coef: sparse.csr_array, support: Matrix) -> Matrix:
    """`coef @ support`, as sparse as `support`. SciPy's sums have one order, unlike BLAS's."""
    # Coefficients sum to zero only up to rounding, which rows far from the origin would magnify.
    # So the rows are centred first, unless the coefficients' sum is not meant to be zero.
    support = sparse.csr_array(support) if sparse.issparse(support) else support
    if (np.abs(coef.sum(axis=1)) <= 1e-3 * abs(coef).sum(axis=1)).all():
        support = centred_on_host(support)
    if not sparse.issparse(support):
        return coef @ support
    # SciPy's product keeps a slot for every feature, so it gets only those in use.
    used, indices = np.unique(support.indices, return_inverse=True)
    rows, width = support.shape
    w = coef @ sparse.csr_array((support.data, indices, support.indptr), (rows, used.size))
    return sparse.csr_array((w.data, used[w.indices], w.indptr), (w.shape[0], width))


def project(X: Matrix, weights: Matrix, device: str = "auto") -> np.ndarray:
    """`X @ weights.T` as a host array."""
    if sparse.issparse(weights):
        X, weights = without_unused_features(as_sparse(host_array(X)), weights)
        if X.shape[0] < weights.shape[0]:  # SciPy converts the transposed side: the shorter.
            return (weights @ X.T).T.toarray()
        return (X @ weights.T).toarray()
    if not on_gpu(X):
        return X @ weights.T
    return with_fallback(lambda on: _project_on(on, X, weights), backend_for(X, "auto", 0), device)


def _project_on(backend: Backend, X: Matrix, weights: np.ndarray) -> np.ndarray:
    """For rows on a GPU. A sample of them is checked on the host."""
    if backend is CPU:
        return host_array(X) @ weights.T
    some = checking.sample_of(len(X), checking.rows_to_check(len(X)))
    with backend.active():
        scores, rows = backend.to_host(X @ backend.to_device(weights.T)), backend.to_host(X[some])
    allowed = checking.DRIFT * (np.abs(rows) @ np.abs(weights.T)).ravel()
    off = np.abs(scores[some] - rows @ weights.T).ravel()
    checking.require_agreement(backend, "its scores differ from the host's", off, allowed)
    return scores
