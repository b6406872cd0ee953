"""Run a notebook in JupyterLab, and take a picture of its cells.

With no arguments, it makes the README's picture. It needs Chromium and the `browser` extra.
"""

import argparse
import socket
import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.browser.lab import CHROMIUM, jupyter_lab  # noqa: E402
from tests.helpers import WHO_AM_I  # noqa: E402

README_PICTURE = ROOT / "docs/images/notebook.png"
FIRST_EXAMPLE = [
    "%load_ext nvshmem_lab",
    f"%%cuda_kernel --pes 4 --backend cpu\n{WHO_AM_I.strip()}",
]
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
MARGIN = 12
WITHOUT_CONTROLS = """
    .jp-cell-toolbar, .jp-Collapser, .jp-Notebook-footer, .cm-cursor { visibility: hidden; }
    .jp-Cell { outline: none !important; box-shadow: none !important; }
"""
IS_DRAWN = """() => [...document.querySelectorAll(".jp-OutputArea-output")]
    .every(output => output.textContent !== "Loading widget...")"""
RENAME_HOST = """host => {
    const word = new RegExp(`\\\\b${host}\\\\b`, "g");
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode;
        if (node.data.match(word)) node.data = node.data.replace(word, "localhost");
    }
}"""


def read(path):
    if path:
        notebook = nbformat.read(path, as_version=4)
    else:
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, FIRST_EXAMPLE)])
    notebook.metadata.kernelspec = KERNEL
    return notebook


def run(lab):
    """Every cell, also those after one that fails on purpose."""
    for index in range(lab.cells.count()):
        lab.select(index)
        lab.command("notebook:run-cell")
    lab.page.wait_for_function(IS_DRAWN)


def photograph(lab, width, output):
    page = lab.page
    page.evaluate("jupyterapp.shell.collapseLeft()")
    page.add_style_tag(content=WITHOUT_CONTROLS)
    page.set_viewport_size({"width": width, "height": 1000})
    page.set_viewport_size({"width": width, "height": int(extent(lab)["height"]) + 1000})
    lab.cells.first.scroll_into_view_if_needed()
    page.evaluate(RENAME_HOST, socket.gethostname())
    page.screenshot(path=output, clip=extent(lab), animations="disabled")


def extent(lab):
    lab.cells.last.scroll_into_view_if_needed()  # which waits until the layout is at rest
    first, last = lab.cells.first.bounding_box(), lab.cells.last.bounding_box()
    return {**first, "height": last["y"] + last["height"] - first["y"] + MARGIN}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebook", nargs="?", type=Path, help="by default, the first example")
    parser.add_argument("--dark", action="store_true", help="use the dark theme")
    parser.add_argument("--width", type=int, default=960, help="of the window, in pixels")
    parser.add_argument("--scale", type=float, default=1.5, help="pixels of the image for each")
    parser.add_argument("-o", "--output", type=Path, help="the PNG file to write")
    options = parser.parse_args()
    if not CHROMIUM:
        parser.error("Chromium is not on PATH")
    if not options.output and (options.notebook or options.dark):
        parser.error("give --output, so that the README's picture stays as it is")
    output = options.output or README_PICTURE
    with tempfile.TemporaryDirectory() as folder:
        nbformat.write(read(options.notebook), Path(folder) / "notebook.ipynb")
        with jupyter_lab(folder, options.dark, device_scale_factor=options.scale) as lab:
            lab.open("notebook.ipynb")
            run(lab)
            if not options.notebook and (errors := lab.errors()):
                sys.exit(f"the example failed:\n{errors[0]}")
            photograph(lab, options.width, output)
    print(f"{output}: {output.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
