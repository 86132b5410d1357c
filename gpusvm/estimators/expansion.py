"""Reading pickles of gpusvm 0.2.0, which name this module and its class."""

from typing import Any

from gpusvm import model


class Expansion:
    """Receives the state of the object that held an estimator's support vectors."""

    kernel: Any
    support: Any
    coef: Any


def upgraded(svm_type: model.SvmType, state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's pickled state, with the parameter and the `model_` that 0.2.0 lacked."""
    state = {"probability": False} | state
    if old := state.pop("_expansion", None):
        state["model_"] = model.Model(
            svm_type,
            model.Expansion(old.kernel, old.support, old.coef, state["n_support_"]),
            state["support_"],
            state["intercept_"],
            has_weight=state.pop("_present", None),
            C=state.pop("_fitted_C", None),
            classes=state.get("classes_"),
            probA=state.get("probA_"),
            probB=state.get("probB_"),
            margin=state.get("margin_"),
        )
    return state
