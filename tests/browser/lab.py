"""A real JupyterLab on localhost, in headless Chromium. scripts/screenshot.py uses it too."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.helpers import wait_until

PATIENCE_S = 120  # only a failure waits this long
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
SERVER_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--log-level=WARN",
    "--ip=127.0.0.1",
    "--port=0",
    "--KernelManager.transport=ipc",  # tests/kernel_sockets.py says why
    "--LabApp.expose_app_in_browser=True",
    # Nothing here may ask the internet for anything.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "notebook-extension/tracker": {"windowingMode": "none"},  # keeps every cell in the page
}
PANEL = "jupyterapp.shell.currentWidget"


class Lab:
    """One browser tab, which shows one notebook."""

    expect = staticmethod(expect)

    def __init__(self, page, server):
        self.page, self._server = page, server
        self.cells = page.locator(".jp-Notebook .jp-Cell")

    def open(self, name):
        """Load the page anew, and wait for the notebook's kernel."""
        self.page.goto(f"{self._server['url']}lab/tree/{name}?token={self._server['token']}")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        kernel = f"window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"({kernel})?.status === 'idle' && {PANEL}.isRevealed")
        self.page.evaluate(f"({kernel}).info")

    def command(self, name):
        """Do what a menu item does, and wait until it is done."""
        self.page.evaluate("async name => void await jupyterapp.commands.execute(name)", name)

    def start(self, name):
        self.page.evaluate("name => void jupyterapp.commands.execute(name)", name)

    def select(self, index):
        self.page.evaluate(f"index => {PANEL}.content.activeCellIndex = index", index)
        return self.cells.nth(index)

    def append(self, source):
        """Add a code cell at the end, and select it."""
        index = self.page.evaluate(
            f"""source => {{
                const model = {PANEL}.model.sharedModel;
                model.addCell({{cell_type: "code", source, metadata: {{trusted: true}}}});
                return model.cells.length - 1;
            }}""",
            source,
        )
        return self.select(index)

    def run(self, source):
        cell = self.append(source)
        self.command("notebook:run-cell")
        return cell

    def theme_colour(self, token):
        """The colour that the editor gives a kind of token, as the browser spells it."""
        return self.page.evaluate(
            """token => {
                const sample = document.body.appendChild(document.createElement("span"));
                sample.style.color = `var(--jp-mirror-editor-${token}-color)`;
                return getComputedStyle(sample).color;
            }""",
            token,
        )

    def errors(self):
        """The name and the message of each error that a cell shows."""
        cells = self.page.evaluate(f"{PANEL}.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        return [f"{out['ename']}: {out['evalue']}" for out in outputs if "ename" in out]

    def restart_kernel(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.wait_for_kernel()


@contextlib.contextmanager
def jupyter_lab(folder, dark=False, **page_options):
    """A `Lab` that serves this folder, and sees none of the user's own settings."""
    with (
        tempfile.TemporaryDirectory() as home,
        _server(folder, Path(home), dark) as started,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]) as browser,
    ):
        page = browser.new_page(**page_options)
        page.set_default_timeout(1000 * PATIENCE_S)
        expect.set_options(timeout=1000 * PATIENCE_S)
        page.on("dialog", lambda dialog: dialog.accept())  # "leave this page?"
        yield Lab(page, started())


@contextlib.contextmanager
def _server(folder, home, dark):
    """Gives a function that waits for the server's address, so the browser starts meanwhile."""
    _write_settings(home / "config/lab/user-settings/@jupyterlab", dark)
    environment = {
        **os.environ,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    command = [sys.executable, "-m", "jupyterlab", *SERVER_FLAGS]
    with (
        (home / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            yield lambda: _address(server, home)
        except Exception as error:
            error.add_note(f"JupyterLab's log:\n{(home / 'server.log').read_text()}")
            raise
        finally:
            server.terminate()


def _address(server, home):
    record = home / f"runtime/jpserver-{server.pid}.json"

    def is_written():
        assert server.poll() is None, "JupyterLab did not start"
        return record.exists() and record.read_text().rstrip().endswith("}")

    wait_until(is_written, PATIENCE_S)
    return json.loads(record.read_text())


def _write_settings(folder, dark):
    theme = {"theme": "JupyterLab Dark" if dark else "JupyterLab Light"}
    for plugin, values in {**SETTINGS, "apputils-extension/themes": theme}.items():
        path = folder / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
