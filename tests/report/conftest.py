import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from dist_rte.api.reporting import write_report

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# Notes each text and each part of a circle that a canvas is given, and forgets them when it is cleared.
WATCH_CANVASES = """
const pen = CanvasRenderingContext2D.prototype, { arc, fillText, scale } = pen;
pen.scale = function (...factors) {
  Object.assign(this.canvas, { labels: [], arcs: [] });
  scale.apply(this, factors);
};
pen.fillText = function (text, x, y) {
  this.canvas.labels.push([text, x, y, this.measureText(text).width]);
  fillText.call(this, text, x, y);
};
pen.arc = function (...shape) { this.canvas.arcs.push(shape); arc.apply(this, shape); };
"""


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, because Playwright keeps an event loop running in this thread."""
    chromium = shutil.which(os.environ.get("DIST_RTE_CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("install chromium, or name it in DIST_RTE_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report of runs. The page must raise no error, open no dialog and ask for nothing but itself."""
    file, requests, complaints = tmp_path / "report.html", [], []

    def open_report(runs, **options):
        write_report(runs, file, **options)
        page = pages.enter_context(browser.new_page(offline=True, viewport={"width": 1280, "height": 1400}))
        page.set_default_timeout(20_000)
        page.add_init_script(WATCH_CANVASES)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))  # as what the policy blocks does
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri())
        return page

    with ExitStack() as pages:
        yield open_report
    assert set(requests) == {file.as_uri()}
    assert not complaints
