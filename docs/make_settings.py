"""Write settings.md from the code. `make docs` runs this."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from dist_rte.recipes import RECIPES
from dist_rte.settings import FIXED_SECTIONS, EvaluationSettings, Settings
from dist_rte.settings.commands import InspectionSettings, ReportSettings, TuningSettings
from dist_rte.settings.defaults import own_defaults
from dist_rte.settings.models import DECLARATIONS
from dist_rte.settings.reference import DEFAULT_MODEL, declaring_section, entries
from dist_rte.settings.section import Section

PAGE = Path(__file__).with_name("settings.md")

_INTRODUCTION = f"""\
<!-- Made from the code by `make docs`. Edit the settings' docstrings, and not this page. -->
# Settings

Each setting is a flag, a key of a TOML file and a keyword of `dist_rte.fit`: `--lr-decay cosine`,
`lr_decay = "cosine"` and `lr_decay="cosine"` are the same. Flags override `--config` or `--recipe`, which
override the defaults. A setting that the run
[would not use](training.md#settings-that-a-run-does-not-use) is refused.

The defaults shown are those of a run with no settings, whose model is `{DEFAULT_MODEL}`.
[Other models](#models-own-defaults) have their own. Where none is shown, the setting is unset,
or its description says what the default depends on.
"""
_COMMANDS: dict[str, type[Section]] = {
    "evaluate": EvaluationSettings,
    "inspect": InspectionSettings,
    "tune": TuningSettings,
    "report": ReportSettings,
}
_KINDS = {bool: "true or false", int: "integer", float: "number", str: "text"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
    return "\n".join([_INTRODUCTION, *_training(), *_other_commands(), *_models(), *_recipes()])


def _training() -> Iterator[str]:
    """In the groups of `--help`."""
    groups: dict[type, list[str]] = defaultdict(list)
    for name in Settings.model_fields:
        groups[declaring_section(Settings, name)].append(name)
    for section, names in groups.items():
        yield f"## {section.__name__.removesuffix('Settings')}\n"
        if section in FIXED_SECTIONS:
            yield "A resumed run cannot change these.\n"
        yield _settings(Settings, names)


def _other_commands() -> Iterator[str]:
    for command, section in _COMMANDS.items():
        shared = [
            name for name in section.model_fields if declaring_section(section, name) in Settings.__mro__
        ]
        yield f"## `dist-rte {command}`\n"
        if issubclass(section, Settings):
            yield "It also takes all settings of training.\n"
        elif shared:
            yield textwrap.fill(f"It also takes {', '.join(f'`{name}`' for name in shared)}.", 120) + "\n"
        yield _settings(section, [name for name in section.model_fields if name not in shared])


def _models() -> Iterator[str]:
    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"`{name} = {json.dumps(value)}`" for name, value in values.items())

    default_run, plain = entries(Settings), Settings()
    common = {
        name: value
        for name, value in plain.model_dump(exclude_none=True, exclude={"model"}).items()
        if value != default_run[name].default
    }
    sharing = defaultdict(list)
    for model, declared in DECLARATIONS.items():
        if model != DEFAULT_MODEL:
            sharing[listed(own_defaults(declared))].append(f"`{model}`")
    yield "## Models' own defaults\n"
    yield f"For every model but `{DEFAULT_MODEL}`, these replace the defaults above: {listed(common)}.\n"
    yield "Each then has its own. Its `lr` is for Adagrad, and an adaptive margin brings the margin loss."
    yield "Its `max_radius` is for [a loss that lets points spread](models.md#the-radius)."
    yield "A hierarchy has [defaults of its own](hierarchies.md#method).\n"
    yield _table(
        ["model", "defaults"], ([", ".join(models), defaults] for defaults, models in sharing.items())
    )


def _recipes() -> Iterator[str]:
    headings = {name: file.read_text("utf-8").splitlines()[0] for name, file in RECIPES.items()}
    yield "## Recipes\n"
    yield "Each states what differs from [`base.toml`](../dist_rte/recipes/base.toml).\n"
    yield _table(
        ["`--recipe`", ""],
        (
            [f"[`{name}`](../dist_rte/recipes/{name}.toml)", line.lstrip("# ")]
            for name, line in headings.items()
        ),
    )


def _settings(section: type[Section], names: Iterable[str]) -> str:
    shown = entries(section)

    def row(name: str) -> list[str]:
        field, entry = section.model_fields[name], shown[name]
        limits = [
            f"{sign} {getattr(limit, kind):,}"
            for limit in field.metadata
            for kind, sign in _BOUNDS.items()
            if hasattr(limit, kind)
        ]
        default = "" if entry.default is None else f"`{json.dumps(entry.default, ensure_ascii=False)}`"
        values = " ".join(
            [_values(field.annotation), " and ".join(sorted(limits, key=lambda text: text[0] in "≤<"))]
        )
        return [f"`{name}`", values.strip(), default, entry.help]

    return _table(["setting", "values", "default", ""], map(row, names))


def _values(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(_values(part) for part in parts if part is not NoneType)
    if origin in (list, tuple):
        return f"list of {_values(parts[0])}"
    return _KINDS[annotation]


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n" for cells in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
