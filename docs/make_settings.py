"""Write settings.md from the code. `make docs` runs this."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from dist_rte.models import MODELS, defaults_of
from dist_rte.recipes import RECIPES
from dist_rte.settings import FIXED_SECTIONS, EvaluationSettings, Settings
from dist_rte.settings.report import ReportSettings
from dist_rte.settings.section import Section
from dist_rte.settings.tuning import InspectionSettings, TuningSettings

PAGE = Path(__file__).with_name("settings.md")

_INTRODUCTION = """\
<!-- Made from the code by `make docs`. Edit the settings' docstrings, and not this page. -->
# Settings

Each setting is a flag, a key of a TOML file and a keyword of `dist_rte.fit`: `--lr-decay cosine`,
`lr_decay = "cosine"` and `lr_decay="cosine"` are the same. Flags override `--config` or `--recipe`, which
override the [model's own defaults](#models-own-defaults). Where no default is shown, the setting is unset, or
follows from the others, the data or the machine.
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
        groups[_owner(Settings, name)].append(name)
    for section, names in groups.items():
        yield f"## {section.__name__.removesuffix('Settings')}\n"
        if section in FIXED_SECTIONS:
            yield "A resumed run cannot change these.\n"
        yield _settings(Settings, names)


def _other_commands() -> Iterator[str]:
    for command, section in _COMMANDS.items():
        shared = [name for name in section.model_fields if _owner(section, name) in Settings.__mro__]
        yield f"## `dist-rte {command}`\n"
        if issubclass(section, Settings):
            yield "It also takes all settings of training.\n"
        elif shared:
            yield textwrap.fill(f"It also takes {', '.join(f'`{name}`' for name in shared)}.", 120) + "\n"
        yield _settings(section, [name for name in section.model_fields if name not in shared])


def _owner(section: type[Section], name: str) -> type:
    return next(base for base in section.__mro__ if name in vars(base).get("__annotations__", {}))


def _models() -> Iterator[str]:
    sharing = defaultdict(list)
    for model in MODELS:
        defaults = ", ".join(f"`{name} = {json.dumps(value)}`" for name, value in defaults_of(model).items())
        sharing[defaults].append(f"`{model}`")
    yield "## Models' own defaults\n"
    yield _table(
        ["model", "defaults"], ([", ".join(models), defaults] for defaults, models in sharing.items())
    )


def _recipes() -> Iterator[str]:
    headings = {name: file.read_text("utf-8").splitlines()[0] for name, file in RECIPES.items()}
    yield "## Recipes\n"
    yield _table(
        ["`--recipe`", ""],
        (
            [f"[`{name}`](../dist_rte/recipes/{name}.toml)", line.lstrip("# ")]
            for name, line in headings.items()
        ),
    )


def _settings(section: type[Section], names: Iterable[str]) -> str:
    def row(name: str, field: FieldInfo) -> list[str]:
        limits = [
            f"{sign} {getattr(limit, kind):,}"
            for limit in field.metadata
            for kind, sign in _BOUNDS.items()
            if hasattr(limit, kind)
        ]
        default = "" if field.default is None else f"`{json.dumps(field.default, ensure_ascii=False)}`"
        values = " ".join(
            [_values(field.annotation), " and ".join(sorted(limits, key=lambda text: text[0] in "≤<"))]
        )
        return [f"`{name}`", values.strip(), default, " ".join((field.description or "").split())]

    return _table(
        ["setting", "values", "default", ""], (row(name, section.model_fields[name]) for name in names)
    )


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
