"""The five SVMs, with scikit-learn's contract."""

from gpusvm.estimators.classifiers import SVC, NuSVC
from gpusvm.estimators.one_class import OneClassSVM
from gpusvm.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
