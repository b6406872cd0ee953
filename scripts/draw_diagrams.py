"""Draw notebooks/diagrams/NAME.svg into each cell of the course that shows `attachment:NAME.png`.

JupyterLab shows an SVG attachment as a broken image. This needs Chromium and the `browser` extra.
"""

import base64
import re
import sys
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.browser.lab import CHROMIUM  # noqa: E402

COURSE = ROOT / "notebooks"
SCALE = 1.5  # large enough for a projector


def draw(page, name):
    page.set_content((COURSE / "diagrams" / f"{name}.svg").read_text())
    picture = page.locator("svg").screenshot(omit_background=True)  # so it suits a dark theme too
    return {"image/png": base64.b64encode(picture).decode()}


def attach_diagrams(page, path):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if names := re.findall(r"\(attachment:(\w+)\.png\)", cell.source):
            cell.attachments = {f"{name}.png": draw(page, name) for name in names}
    nbformat.write(notebook, path)


def main():
    if not CHROMIUM:
        sys.exit("Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]) as browser,
    ):
        page = browser.new_page(device_scale_factor=SCALE)
        for path in sorted(COURSE.glob("*.ipynb")):
            attach_diagrams(page, path)


if __name__ == "__main__":
    main()
