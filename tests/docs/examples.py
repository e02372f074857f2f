"""Run a page's examples as a reader would. docs/development.md says how to mark them."""

import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

from dist_rte.settings import Settings
from harness.processes import CHECKOUT

_BLOCK = re.compile(
    r"""^(?:\ *<!--(?P<mark>.*)-->\n)?
    (?P<indent>\ *)(?P<fence>`{3,})(?P<language>\w*).*\n
    (?P<code>(?:.*\n)*?)
    (?P=indent)(?P=fence)$""",
    re.MULTILINE | re.VERBOSE,
)
_MARK = re.compile(r"not run: .+|file: (?P<file>\S+)|")
ONLY_SHOWN = ("", "text", "json", "yaml", "csv", "tsv", "markdown")


class Block(NamedTuple):
    line: int
    language: str
    mark: str
    code: str


def blocks_of(text):
    for match in _BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code"))
        yield Block(line, match["language"], (match["mark"] or "").strip(), textwrap.dedent(match["code"]))


def run_examples(page):
    """In order, in the working directory. Python blocks share their names. Returns how many were run."""
    names, count = {"__name__": "__main__"}, 0
    for block in blocks_of(page.read_text("utf-8")):
        place, mark = f"{page}:{block.line}", _MARK.fullmatch(block.mark)
        assert mark, f"{place}: a mark is `not run: WHY` or `file: NAME`"
        if block.mark.startswith("not run"):
            continue
        if block.language == "toml":
            Settings.parse(tomllib.loads(block.code))
        if mark["file"]:
            Path(mark["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(mark["file"]).write_text(block.code, "utf-8")
        elif block.language == "sh":
            _run_shell(block.code, place)
        elif block.language == "python":
            exec(compile("\n" * block.line + block.code, page, "exec"), names)
        elif block.language != "toml":
            assert block.language in ONLY_SHOWN, f"{place}: cannot run {block.language}, so mark it"
            continue
        count += 1
    return count


def _run_shell(code, place):
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(CHECKOUT)}
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", code],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{place}:\n{done.stderr[-3000:]}"
