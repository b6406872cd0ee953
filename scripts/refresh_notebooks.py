"""Run notebooks in place, and keep only the output that reads well with no kernel.

python scripts/refresh_notebooks.py notebooks/*.ipynb
"""

import sys

import nbclient
import nbformat

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, record_timing=False, store_widget_state=False).execute()
    notebook.metadata.language_info.pop("version", None)
    for cell in notebook.cells:
        if "nbval-ignore-output" in cell.metadata.get("tags", []):
            cell.outputs = []  # it describes the machine
        elif cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if WIDGET_VIEW not in out.get("data", {})]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        refresh(argument)
