"""gpusvm demo, info and warmup: the commands that need no file."""

import time
from typing import Annotated

import typer

from gpusvm.cli import console
from gpusvm.cli.options import Json


def demo(
    rows: Annotated[int, typer.Option(min=100, max=10**7, help="Rows to train on.")] = 20_000,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    json: Json = False,
) -> None:
    """Train on generated data, and print the device, time and accuracy."""
    from sklearn.datasets import make_classification

    from gpusvm import SVC

    X, y = make_classification(
        rows + rows // 4, n_features=20, n_informative=10, n_clusters_per_class=4, random_state=0
    )
    # The first fit also loads or compiles the loops, which is not the solver's time.
    for _ in range(2):
        began = time.perf_counter()
        model = SVC(device=device).fit(X[:rows], y[:rows])
        seconds = time.perf_counter() - began
    accuracy, vectors = model.score(X[rows:], y[rows:]), len(model.support_)
    if json:
        report = {"rows": rows, "device": model.device_, "seconds": seconds, "accuracy": accuracy}
        console.show_json(report | {"support_vectors": vectors})
        return
    print(f"An RBF SVC on {rows:,} generated rows of {X.shape[1]} features")
    print(f"device    {model.device_}")
    print(f"time      {seconds:.2f} s for the second of two fits, {vectors:,} support vectors")
    print(f"accuracy  {accuracy:.1%} on {len(y) - rows:,} other rows")


def info(json: Json = False) -> None:
    """Show versions, threads, and the usable devices, or why not."""
    from gpusvm.backends.select import describe_devices
    from gpusvm.host.resources import thread_count
    from gpusvm.workflow.environment import versions

    facts, devices = versions() | {"threads": thread_count()}, describe_devices()
    if json:
        console.show_json(facts | {"devices": devices})
    else:
        print(*(f"{name:13} {value}" for name, value in facts.items()), *devices, sep="\n")


def warmup() -> None:
    """Compile the CPU's loops now, so that no later run waits for them."""
    began = time.perf_counter()
    from gpusvm.cli.warming import check_loops_were_kept, exercise_loops

    exercise_loops()
    check_loops_were_kept()
    print(f"The loops are ready, after {time.perf_counter() - began:.0f} s.")
