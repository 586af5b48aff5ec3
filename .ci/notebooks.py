"""Runs notebooks as Colab does: in a kernel that has already imported NumPy and Matplotlib.

python .ci/notebooks.py NOTEBOOK...
"""

import importlib.metadata
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError


def run(path: Path) -> str:
    """Runs all cells in a new kernel, and returns what they printed."""
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import matplotlib.pyplot, numpy"))
    try:
        NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    except (CellExecutionError, DeadKernelError):
        if "the kernel restarts" not in printed(notebook):
            raise
    return printed(notebook)


def printed(notebook: nbformat.NotebookNode) -> str:
    return "".join(x.get("text", "") for cell in notebook.cells for x in cell.get("outputs", []))


def main() -> None:
    paths = list(map(Path, sys.argv[1:]))
    assert "the kernel restarts" in run(paths[0]), "NumPy was replaced under a running kernel."
    names = [x.name.replace("_", "-") for x in importlib.metadata.distributions()]
    assert "jax-cuda13-plugin" not in names, "The plugin of another jax was left behind."
    for path in paths:
        assert "Running on" in run(path), f"{path} does not name its device."


if __name__ == "__main__":
    main()
