import json
import re

import pytest
from rich.console import Console

from dist_rte import cli
from dist_rte.settings import Settings
from docs.make_settings import page
from tests.checkpoint.runs import write_graph


@pytest.fixture
def help_by_flag(command, monkeypatch):
    monkeypatch.setattr(cli.app, "console", Console(width=1000))
    lines = re.findall(r"^│ --([a-z-]+)(.*)│$", command("train", "--help").out, re.MULTILINE)
    return {flag.replace("-", "_"): text for flag, text in lines}


def test_help_opens_with_the_ten_most_used_flags(help_by_flag):
    expected = ["data", "out", "model", "manifold", "dim", "epochs", "lr", "workers", "recipe", "config"]
    assert list(help_by_flag)[:10] == expected


def test_help_and_the_reference_show_what_a_default_run_uses(command, help_by_flag, tmp_path):
    data = write_graph(tmp_path / "data", entities=30, triples=150)
    assert command("train", "--data", data, "--out", "run").status == 0
    stored = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    training_tables = page().partition("## `dist-rte")[0]
    in_reference = dict(re.findall(r"^\| `(\w+)` \| [^|]* \| `([^|]*)` \|", training_tables, re.MULTILINE))
    for name in Settings.model_fields:
        text, used = help_by_flag[name], stored[name]
        if shown := re.search(r"\[default: (.*?)\]", text):
            assert shown[1] == str(used), name
            assert json.loads(in_reference[name]) == used, name
        elif span := re.search(r"depends on the graph: ([\d.]+) to ([\d.]*\d)", text):
            assert float(span[1]) <= used <= float(span[2]), name
            assert name not in in_reference
        else:
            assert used is None or used is False or "By default" in text, name
