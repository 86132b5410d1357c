"""LIBSVM's model format: a header, then a line of coefficients and features for each vector.

Its decision function is Σ coef·k − ρ, positive for the first of a pair of labels.
"""

import io
from itertools import chain, pairwise
from typing import Any, BinaryIO, cast

import numpy as np
from scipy import sparse

from gpusvm.data import Layout
from gpusvm.data.libsvm import read_libsvm
from gpusvm.data.result import Request, quote
from gpusvm.model import SvmType
from gpusvm.model_files.models import describe
from gpusvm.model_files.saved import ModelFileError, Saved
from gpusvm.model_files.svms import SVM_TYPES, build_svm

#: Each kernel's class and parameters.
KERNEL_TYPES = {
    "linear": ("Linear", ()),
    "polynomial": ("Polynomial", ("degree", "gamma", "coef0")),
    "rbf": ("RBF", ("gamma",)),
    "sigmoid": ("Sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}


def _cannot_hold(what: str, cure: str) -> ModelFileError:
    return ModelFileError(f"LIBSVM's format cannot hold {what}; {cure}")


def write(saved: Saved, file: BinaryIO) -> None:
    """Write an SVM so that svm-predict gives its predictions."""
    name, fitted = _bare_svm(describe(saved.model))
    kernel, coef, rho = fitted["kernel"], fitted["dual_coef"], -fitted["intercept"]
    kind = kernel if kernel == "precomputed" else kernel["type"]
    kernel_type = next((word for word, (x, _) in KERNEL_TYPES.items() if x == kind), None)
    if kernel_type is None:
        raise _cannot_hold(f"the {kind} kernel", f"it has {', '.join(KERNEL_TYPES)}")
    if len(fitted.get("classes", ())) == 2:
        coef, rho = -coef, -rho
    header = {
        "svm_type": next(word for word, x in SVM_TYPES.items() if x == name),
        "kernel_type": kernel_type,
        **{parameter: kernel[parameter] for parameter in KERNEL_TYPES[kernel_type][1]},
        "nr_class": len(coef) + 1,
        "total_sv": coef.shape[1],
        "rho": rho,
    }
    if "classes" in fitted:
        header |= {"label": _whole_labels(fitted["classes"])}
        header |= {x: fitted[x] for x in ("probA", "probB") if fitted[x].size == rho.size}
        header |= {"nr_sv": fitted["n_support"]}
    if "laplace_scale" in fitted:
        header["probA"] = fitted["laplace_scale"]
    if "density_marks" in fitted:
        header["prob_density_marks"] = fitted["density_marks"]
    if kernel == "precomputed":
        vectors, first_index = sparse.csr_array(fitted["support"][:, np.newaxis] + 1), 0
    else:
        vectors = sparse.csr_array(fitted["support_vectors"]).sorted_indices()
        first_index = saved.layout.first_index if saved.layout else 1

    for key, values in header.items():
        file.write(f"{key} {' '.join(map(str, np.ravel(values).tolist()))}\n".encode())
    file.write(b"SV\n")
    for weights, (start, end) in zip(coef.T, pairwise(vectors.indptr), strict=True):
        indices, values = vectors.indices[start:end] + first_index, vectors.data[start:end]
        pairs = map("{}:{:.17g}".format, indices.tolist(), values.tolist())
        file.write(f"{' '.join(chain(map(str, weights.tolist()), pairs))}\n".encode())


def _bare_svm(record: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The SVM's type and state, with a threshold on its scores moved into the intercept."""
    if record["type"] in SVM_TYPES.values():
        return record["type"], record["fitted"]
    if record.get("response_method") == "decision_function":
        name, fitted = _bare_svm(record["estimator"])
        shift = 0.0 if record["threshold"] == "auto" else record["threshold"]
        shift *= -1 if record["pos_label"] == fitted["classes"][0] else 1
        moved = fitted["intercept"] - shift, fitted["probB"] - fitted["probA"] * shift
        return name, fitted | dict(zip(("intercept", "probB"), moved, strict=True))
    steps = [step for _, step in record.get("steps", ()) if step]
    if len(steps) == 1:
        return _bare_svm(steps[0])
    raise _cannot_hold(
        f"a {(steps[0] if steps else record)['type']}, without which the predictions are wrong",
        "train an SVM alone on a matrix that is already scaled",
    )


def _whole_labels(classes: np.ndarray) -> list[int]:
    for label in classes.tolist():
        if not isinstance(label, int | float) or label != int(label) or abs(label) >= 2**31:
            raise _cannot_hold(f"the label {quote(label)}", "use whole numbers below 2³¹")
    return [int(label) for label in classes]


def read(file: BinaryIO) -> Saved:
    """Read a model that svm-train wrote."""
    with io.TextIOWrapper(file, "utf-8-sig") as text:
        lines = text.readlines()
    if not lines[-1].endswith("\n"):
        raise ValueError(f"line {len(lines)} lacks its line ending, so it may be cut off")
    end = next((at for at, line in enumerate(lines) if line.split() == ["SV"]), None)
    if end is None:
        raise ValueError("the line 'SV' is missing")
    header = {words[0]: words[1:] for words in map(str.split, lines[:end]) if words}
    for key, known in (("svm_type", SVM_TYPES), ("kernel_type", KERNEL_TYPES)):
        if header[key][0] not in known:
            raise ModelFileError(f"{key} is {quote(header[key][0])}, not one of {', '.join(known)}")
    name, kernel_type = SVM_TYPES[cast(SvmType, header["svm_type"][0])], header["kernel_type"][0]
    kind, numbers = KERNEL_TYPES[kernel_type]
    parameters = {x: (int if x == "degree" else float)(header[x][0]) for x in numbers}
    coef, vectors, first_index = _read_vectors(lines, end + 1, int(header["nr_class"][0]) - 1)
    if len(coef) != int(header["total_sv"][0]):
        raise ValueError(f"total_sv is {header['total_sv'][0]}, but {len(coef)} vectors follow")

    fitted = {
        "kernel": kind if kind == "precomputed" else {"type": kind, **parameters},
        "n_features_in": vectors.shape[1],
        "n_support": np.array([len(coef)]),
        "intercept": -np.array(header["rho"], float),
    }
    fitted["dual_coef"] = np.ascontiguousarray(coef.T)
    if name.endswith("SVC"):
        fitted |= _read_classes(header)
        if len(fitted["classes"]) == 2:  # Of two classes, our scores are positive for the second.
            fitted |= {part: -fitted[part] for part in ("dual_coef", "intercept")}
    elif name.endswith("SVR") and "probA" in header:
        fitted["laplace_scale"] = float(header["probA"][0])
    elif name == "OneClassSVM" and "prob_density_marks" in header:
        fitted["density_marks"] = np.array(header["prob_density_marks"], float)
    if kind == "precomputed":
        serials = sparse.csr_array(vectors)[:, [0]].toarray().ravel().astype(np.int64)
        fitted |= {"support": serials - 1, "n_features_in": int(serials.max(initial=1))}
        layout = Layout(first_index=0)
    else:
        fitted |= {"support": np.arange(len(coef)), "support_vectors": vectors}
        layout = Layout(n_features=vectors.shape[1], first_index=first_index)
    if "probA" in header or "density_marks" in fitted:
        parameters["probability"] = True
    given = {"kernel": "poly" if kind == "Polynomial" else kernel_type, **parameters}
    return Saved(build_svm(name, given, fitted), layout)


def _read_vectors(lines: list[str], start: int, columns: int) -> tuple[np.ndarray, Any, int]:
    """Each vector's coefficients, the vectors, and the index of their first feature."""
    coef, rows = [], [""] * len(lines)
    for at in range(start, len(lines)):
        if words := lines[at].split(maxsplit=columns):
            try:
                coef.append([float(words[column]) for column in range(columns)])
            except (ValueError, IndexError):
                raise ValueError(f"line {at + 1} must start with {columns} numbers") from None
            # With a label for its coefficients, it is a line of a data file.
            rows[at] = " ".join(["0", *words[columns:]])
    weights = np.array(coef).reshape(len(coef), columns)
    if all(row in ("", "0") for row in rows):
        return weights, np.zeros((len(coef), 1)), 1
    data = read_libsvm(rows, Request())
    return weights, data.features, data.layout.first_index


def _read_classes(header: dict[str, list[str]]) -> dict[str, np.ndarray]:
    """What a classifier has for each class or pair, in the file's order."""
    classes = np.array(header["label"], np.int64)
    if len(set(classes)) != len(classes):
        raise ValueError("a label is given twice")
    if header.get("probA") == [] and len(classes) > 1:
        raise ValueError("probA has no values")
    return {
        "classes": classes,
        "n_support": np.array(header["nr_sv"], np.int64),
        "has_weight": np.ones(len(classes), bool),
        **{part: np.array(header.get(part, []), float) for part in ("probA", "probB")},
    }
