import re
import tomllib
from pathlib import Path

import pytest

from dist_rte.errors import InputError
from harness.processes import CHECKOUT
from tests.docs.examples import ONLY_SHOWN, blocks_of, run_examples

PAGES = [
    "README.md",
    "docs/choosing.md",
    "docs/data.md",
    "docs/growing.md",
    "docs/hierarchies.md",
    "docs/models.md",
    "docs/reliability.md",
    "docs/report.md",
    "docs/training.md",
    "docs/tuning.md",
    "docs/tutorial.md",
    "docs/using.md",
]
NEVER_RUN = sorted({f"docs/{page.name}" for page in CHECKOUT.glob("docs/*.md")} - set(PAGES))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_text(text):
    Path("page.md").write_text(text.replace("~", "```"))
    return run_examples(Path("page.md"))


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_work(page):
    assert run_examples(CHECKOUT / page) > 0


@pytest.mark.parametrize("page", NEVER_RUN)
def test_examples_that_are_never_run_are_marked(page):
    """Pages about clusters are never run, so that a forgotten mark cannot reach the reader's own."""
    examples = [it for it in blocks_of((CHECKOUT / page).read_text("utf-8")) if it.language not in ONLY_SHOWN]
    assert [it.line for it in examples if not it.mark.startswith("not run: ")] == []


@pytest.mark.parametrize("page", PAGES + NEVER_RUN)
def test_links_lead_to_a_file_and_a_heading(page):
    file = CHECKOUT / page
    prose = re.sub(r"(`+)[^`].*?\1", "", file.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = file.parent / name if name else file
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_the_readme_lists_every_page_and_extra():
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = [f"(docs/{page.name})" for page in CHECKOUT.glob("docs/*.md")] + [f"`{it}`" for it in extras]
    assert [it for it in wanted if it not in readme] == []


def test_blocks_run_in_order_and_share_files_and_names():
    blocks = [
        "<!-- file: in/a.csv -->\n~csv\nfirst\n~",
        "1. In a list:\n\n   ~sh\n   cat in/a.csv >b\n   ~",
        "<!-- not run: it would fail -->\n~sh\nfalse\n~",
        "~text\nonly shown\n~",
        "~python\nseen = open('b').read()\n~",
        "~python\nopen('c', 'w').write(seen * 2)\n~",
    ]
    assert run_text("\n\n".join(blocks)) == 4
    assert Path("c").read_text() == "first\nfirst\n"


@pytest.mark.parametrize(
    ("text", "error", "cause"),
    [
        ("Text\n~sh\nfalse | cat\ntrue\n~", AssertionError, "page.md:2"),
        ("~python\n1 / 0\n~", ZeroDivisionError, "division"),
        ("~toml\nepoch = 3\n~", InputError, "unknown setting"),
        ("~bash\nfalse\n~", AssertionError, "cannot run bash"),
        ("<!-- not run -->\n~sh\nfalse\n~", AssertionError, "WHY"),
    ],
)
def test_a_bad_example_fails(text, error, cause):
    with pytest.raises(error, match=cause):
        run_text(text)
