"""Each notebook runs from top to bottom, without a warning, and draws its pictures."""

import json
from pathlib import Path

import pytest

from tests.conftest import lacking

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_is_stored_without_outputs(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@each_notebook
def test_it_runs(path, tmp_path, monkeypatch):
    try:
        import ipykernel  # noqa: F401
        import matplotlib  # noqa: F401
        import nbclient
        import nbformat
    except ImportError as error:
        lacking(f"notebooks need {error.name}", "GPUSVM_EXPECT_NOTEBOOKS")
    monkeypatch.delenv("MPLBACKEND", raising=False)  # It would replace the inline pictures.
    notebook = nbformat.read(path, as_version=4)

    nbclient.execute(notebook, cwd=tmp_path, timeout=300)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if "Warning:" in output.get("text", "")]
    assert not list(tmp_path.iterdir())
