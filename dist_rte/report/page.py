"""One HTML file that holds its data, script and style, and may load nothing else."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template
from typing import Any

from dist_rte.storage import Location

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = (
    "elements.js",
    "charts.js",
    "drawing.js",
    "picture.js",
    "space.js",
    "branches.js",
    "tree_drawing.js",
    "tree.js",
    "search.js",
    "tables.js",
    "main.js",
)
_MARK = b'<meta name="generator" content="dist-rte report">'


def render(runs: list[dict[str, Any]]) -> bytes:
    """Return the report as one HTML file, from each run's JSON values.

    Users' text occurs only in the embedded JSON, which the script inserts as text and never as markup.
    """
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    # Without "<", no name can end the element that holds the data.
    data = json.dumps(runs, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    page = Template(_asset("page.html")).substitute(
        data=data, script=script, script_hash=_hash(script), style=style, style_hash=_hash(style)
    )
    return page.encode()


def is_report(file: Location) -> bool:
    """Return whether a file begins as one of our reports does, and so may be replaced."""
    return _MARK in file.read(0, 1024)


def _asset(name: str) -> str:
    """Return the text of one of the page's templates, scripts or style sheets."""
    return (_ASSETS / name).read_text("utf-8")


def _hash(text: str) -> str:
    """Return the hash by which a Content Security Policy allows this inline script or style."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
