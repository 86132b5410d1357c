"""The parts of the estimators' docstrings that they have in common."""

_SECTIONS = {
    "classifier_parameters": """probability : bool, default=False
        Calibrate `predict_proba` on three held-out folds. It does not change `predict`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        A score for each class, or for each pair of classes.
    break_ties : bool, default=False
        Settle equal votes by the scores, rather than for the first class.
    random_state : int or RandomState, optional
        Chooses the folds of `probability`. Nothing else is random.""",
    "regressor_parameters": """probability : bool, default=False
        Estimate `laplace_scale_` on three held-out folds. It does not change `predict`.""",
    "regressor_attributes": """laplace_scale_ : float
        With `probability`: the σ of the density exp(−|z|/σ)/2σ of a new row's error z.""",
    "parameters": """kernel : str, kernel object or callable, default="rbf"
        "linear", "poly", "rbf", "laplacian", "sigmoid" or "precomputed"; an object of
        `gpusvm.kernels`, which carries its own parameters; or a function of two blocks of rows.
    degree : int, default=3
    gamma : float, "scale" or "auto", default="scale"
    coef0 : float, default=0
        The parameters of a kernel that is given by name.
    tol : float, default=1e-3
        The gap at which to stop. A fit that does not warn has a true gap of at most 2·tol.
    shrinking : bool, default=True
        Leave settled rows out of the error updates until the end.
    cache_size : float, optional
        The most MB of kernel values to store. By default, 40% of the free memory.
    verbose : bool, default=False
        Show the gap, support vectors and time while fitting.
    max_iter : int, default=-1
        The most pair steps for each problem; -1 for no limit.
    max_time : float, optional
        The most seconds to spend on rounds. Either limit gives a usable model and a warning.
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        "auto" takes a working GPU unless the problem is too small to gain.
    kernel_matrix : "auto", "full" or "blocked", default="auto"
        Store the whole Gram matrix, or none of it. "auto" may also cache some rows.
    pair_selection : "second_order" or "max_error_gap", default="second_order"
        The rule of Fan, Chen and Lin, or Platt's.
    precision : "auto" or "float64", default="auto"
        "auto" computes kernel values in float32 wherever that keeps the promise of `tol`.
    warm_start : bool, default=False
        Start from the last fit's solution.
    checkpoint : path, optional
        Save the fit there once a minute and when it ends; resume from it if it exists.""",
    "attributes": """support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_
        As in scikit-learn.
    kernel_ : kernel object
        The kernel that was used, with the value of γ.
    device_ : str
        Where the model was fitted.
    margin_, kkt_gap_, dual_objective_, converged_ : arrays
        For each decision function: 2/‖w‖, the gap, the dual's minimum, and whether it was reached.
    history_ : list of structured arrays
        For each decision function, the `steps`, `gap` and `objective` before each round.""",
}


def with_shared_sections[Estimator: type](estimator: Estimator) -> Estimator:
    """Fill `{parameters}` and the like in a class's docstring."""
    doc = estimator.__doc__ or ""
    indented = "\n    Parameters" in doc  # Python 3.13 strips a docstring's indentation.
    sections = {
        name: text if indented else text.replace("\n    ", "\n") for name, text in _SECTIONS.items()
    }
    estimator.__doc__ = doc.format(**sections)
    return estimator
