"""What the five estimators share: the course of a fit, and scoring new rows."""

import functools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import float64_rows, host_array
from gpusvm.backends.select import with_fallback
from gpusvm.estimators import checks, diagnosis, interop, pilot
from gpusvm.estimators.checkpoint import Checkpoint
from gpusvm.estimators.expansion import Election, Expansion
from gpusvm.estimators.formulations import Formulation
from gpusvm.estimators.job import Job, assemble
from gpusvm.estimators.normals import project
from gpusvm.estimators.parameters import check_parameters, named_kernel
from gpusvm.estimators.resolution import sampled_spread, solve_to_scale
from gpusvm.estimators.sample import Sample
from gpusvm.estimators.training import Source, TrainingRows
from gpusvm.estimators.warm_start import EarlierFit
from gpusvm.estimators.watching import ProgressBar, watching
from gpusvm.gram import plan
from gpusvm.gram.base import Gram
from gpusvm.gram.computed import starts_in_float32
from gpusvm.gram.given import take_rows
from gpusvm.host.jit import read_only
from gpusvm.kernels import Kernel, Linear
from gpusvm.kernels.scale import DataScale
from gpusvm.solver import Problems, Settings, Solutions
from gpusvm.solver.solve import Observer


class BaseSVM(BaseEstimator, ABC):
    """A subclass says what its targets are, and which problems they make."""

    kernel: Any
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool | int
    max_iter: int
    device: str
    kernel_matrix: str
    pair_selection: str
    precision: str
    max_time: float | None
    warm_start: bool
    checkpoint: Any

    #: Whether each decision function's coefficients sum to zero.
    _balanced = True

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update((name, value) for name, value in parameters.items() if name != "self")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            On the host or a GPU. For `kernel="precomputed"`, the (rows, rows) Gram matrix.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A row's weight counts as that many copies of it.
        """
        check_parameters(self)
        settings, earlier = self._settings(), vars(self).copy()
        try:
            self._fit(X, y, sample_weight, settings)
        except BaseException:
            self.__dict__ = earlier
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, settings: Settings) -> None:
        earlier = EarlierFit(self) if self.warm_start and hasattr(self, "_expansion") else None
        kernel = named_kernel(self)
        X = checks.features(self, X, kernel, fitting=True)
        data = TrainingRows(X if self.checkpoint is None else host_array(X), kernel)
        job = self._prepare(data, y, checks.weights(sample_weight, data.count))
        backend = data.backend(self.device, job.sizes)
        with_fallback(lambda on: self._train(on, job, earlier, settings), backend, self.device)

    def _train(
        self, backend: Backend, job: Job, earlier: EarlierFit | None, settings: Settings
    ) -> None:
        single = starts_in_float32(self.precision, job.data.work(job.sizes))
        with backend.active():
            source = job.data.source(backend, job.kernel, single, self._balanced)
            formulation = self._formulate(job, source.gram)
            problems = formulation.problems
            checkpoint = Checkpoint(self, job, problems) if self.checkpoint is not None else None
            if earlier:
                problems = earlier.restart(self, job, problems)
            if checkpoint:
                problems = checkpoint.start(problems)
            support_reaches = functools.partial(pilot.support_reaches, self, job, source.gram)
            storage = self.kernel_matrix, self.cache_size
            gram = plan.hold(source.gram, job.row_sets, job.sizes, *storage, support_reaches)
            bar = ProgressBar(self, problems, backend.name) if self.verbose else None
            with watching(bar, checkpoint) as observer:
                solutions = self._solve(job, gram, formulation, problems, settings, observer)
            self._adopt(job, source._replace(gram=gram), formulation, solutions, settings)

    def _settings(self) -> Settings:
        return Settings(
            tol=float(self.tol),
            shrinking=bool(self.shrinking),
            second_order=self.pair_selection == "second_order",
            max_steps=math.inf if self.max_iter == -1 else self.max_iter,
            deadline=time.monotonic() + (self.max_time or math.inf),
        )

    def _is_limited(self) -> bool:
        """Whether a fit may be cut short."""
        return self.max_iter != -1 or self.max_time is not None

    def _prepare(self, data: TrainingRows, y: Any, weights: np.ndarray) -> Job:
        """Everything about a fit that needs no kernel value. A row of zero weight is left out."""
        targets, class_weights = self._read_targets(y, weights)
        kernel = named_kernel(self)
        if isinstance(kernel, Kernel):
            kernel = kernel.resolved(DataScale(data.layout, weights))
        sample = Sample(weights * class_weights, data.first_equal(targets))
        return Job(data, kernel, targets, sample, *self._group(sample, targets))

    @abstractmethod
    def _read_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Check y. Return it as numbers, and each row's class weight."""

    def _group(
        self, sample: Sample, targets: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The job's `row_sets`, `functions` and `parts`."""
        return [sample.rows], np.array([0]), np.array([[0]])

    @abstractmethod
    def _formulate(self, job: Job, gram: Gram) -> Formulation:
        """The problem of each of the job's parts."""

    def _solve(
        self,
        job: Job,
        gram: Gram,
        formulation: Formulation,
        starts: Problems,
        settings: Settings,
        observer: Observer | None,
    ) -> Solutions:
        return solve_to_scale(gram, formulation, starts, settings, observer)

    def _adopt(
        self,
        job: Job,
        source: Source,
        formulation: Formulation,
        solutions: Solutions,
        settings: Settings,
    ) -> None:
        """Set the fitted attributes."""
        machines = formulation.machines(solutions)
        layout = assemble(job, machines)
        X, kernel = job.data.X, job.kernel
        if job.data.has_features:
            vectors = float64_rows(X, layout.support)
        else:
            vectors = (
                take_rows(host_array(X), layout.support) if callable(kernel) else layout.support
            )
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self._set_model(kernel, vectors, *layout)
        if source.origin is not None:
            self.intercept_ -= project(sparse.csr_array(source.origin), self._expansion.normals())[
                0
            ]
        self.device_ = source.gram.backend.name
        self._score_unit = float(machines.unit.min())
        self._fitted_C = getattr(self, "C", None)
        diagnosis.record(self, job.functions, machines, solutions)

    def _set_model(
        self,
        kernel: Any,
        vectors: Any,
        support: np.ndarray,
        n_support: np.ndarray,
        dual_coef: np.ndarray,
        intercept: np.ndarray,
    ) -> None:
        """Set all that prediction needs, but for the classes. `kernel` is resolved."""
        self._expansion = Expansion(kernel, vectors, dual_coef, n_support)
        self.kernel_, self.intercept_ = kernel, intercept
        self.support_, self.n_support_ = support.astype(np.int32), n_support.astype(np.int32)
        self.support_vectors_, self.dual_coef_ = vectors, dual_coef
        if not isinstance(kernel, Kernel):
            self.support_vectors_ = np.empty((0, 0))
        elif sparse.issparse(vectors):
            self.support_vectors_, self.dual_coef_ = (
                _as_users_sparse(vectors),
                _as_users_sparse(dual_coef),
            )

    def _scores(
        self, X: Any, finish: Callable[[np.ndarray], np.ndarray], winners_only: bool = False
    ) -> np.ndarray:
        """Each decision function's value for the rows of X, passed by chunks through `finish`."""
        if not hasattr(self, "_expansion"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        X = checks.features(self, X, self.kernel_, fitting=False)
        if not self.intercept_.size:  # LIBSVM's model of a single label has no decision function.
            return finish(np.empty((X.shape[0], 0)))
        expansion = self._expansion
        if isinstance(self.kernel_, Kernel) and X.shape[1] > self.n_features_in_:
            vectors = padded(expansion.support, X.shape[1])
            expansion = Expansion(self.kernel_, vectors, expansion.coef, self.n_support_)
        tolerance, election = self._score_tolerance(), self._election() if winners_only else None
        chunks = expansion.scores(X, self.device, self.precision, tolerance, election)
        results = [finish(chunk + self.intercept_) for chunk in chunks]
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _election(self) -> Election:
        # A model from another library has no record of its margins.
        narrowest = float(self.margin_.min()) if hasattr(self, "margin_") else 0.0
        return Election(self.intercept_, 2 / narrowest if narrowest else math.inf)

    def _score_tolerance(self) -> float:
        """`tol`, in the unit of the fit's gap."""
        if not hasattr(self, "_score_unit"):  # A model from another library has no record of it.
            self._score_unit = min(1.0, sampled_spread(self._expansion))
        return self.tol * self._score_unit

    @property
    def coef_(self) -> Any:
        """For the linear kernel, the weights w of each decision function w·x + b."""
        if not isinstance(getattr(self, "kernel_", None), Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        normals = self._expansion.normals()
        if not sparse.issparse(normals):
            return read_only(normals)
        normals = _as_users_sparse(normals.sorted_indices())
        normals.data.flags.writeable = False
        return normals

    def to_sklearn(self) -> Any:
        """The same fitted model as an estimator of `sklearn.svm`, for tools that want that class.

        Linear support vectors so far from the origin that LIBSVM would lose the scores to rounding
        are moved next to it, which changes neither w nor b.

        Examples
        --------
        >>> from gpusvm import SVC
        >>> SVC().fit([[0], [1]], ["no", "yes"]).to_sklearn().predict([[0.9]])
        array(['yes'], dtype='<U3')
        """
        return interop.to_sklearn(self)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """The fitted `model` of `sklearn.svm`'s class of this name, ready to predict here.

        Examples
        --------
        >>> import sklearn.svm
        >>> from gpusvm import SVC
        >>> SVC.from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [3, 7])).predict([[0.9]])
        array([7])
        """
        return interop.from_sklearn(cls, model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_expansion")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def padded(vectors: Any, width: int) -> sparse.csr_array:
    """Support vectors with zeros for further features."""
    wider = sparse.csr_array(vectors, copy=True)
    wider.resize(wider.shape[0], width)
    return wider


def _as_users_sparse(matrix: Any) -> Any:
    """CSR in the class that scikit-learn is set to return."""
    arrays = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array(matrix) if arrays else sparse.csr_matrix(matrix)
