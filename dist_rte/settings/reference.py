"""What `--help` and docs/settings.md say about each setting."""

from functools import cache
from typing import Any, NamedTuple

from dist_rte.settings import Settings
from dist_rte.settings.defaults import model_name, with_graph_defaults, with_model_defaults
from dist_rte.settings.models import DECLARATIONS, OPTIONS, ModelSettings, models_taking
from dist_rte.settings.section import Section

DEFAULT_MODEL = model_name({})
# A tiny and a huge graph, as (entities, triples, has labels). Every default lies between those of these two.
_EXTREME_GRAPHS = ((10, 10, False), (10**6, 10**9, True))


class SettingHelp(NamedTuple):
    """One setting, as it is shown to users."""

    group: str
    help: str
    default: Any  # what a run without settings uses, or None if it is unset or `help` says what it depends on


def entries(section: type[Section]) -> dict[str, SettingHelp]:
    """Return an entry for each setting of a command, in the order of their declaration."""
    return {name: _entry(section, name) for name in section.model_fields}


def declaring_section(section: type[Section], name: str) -> type[Section]:
    """Return the base class of `section` that declares a setting. Every model's own gives `ModelSettings`."""
    if name in ModelSettings.model_fields:
        return ModelSettings
    return next(base for base in section.__mro__ if name in vars(base).get("__annotations__", {}))


def _entry(section: type[Section], name: str) -> SettingHelp:
    """Return the group, help text and default that users are shown for one setting."""
    field = section.model_fields[name]
    sentences, default = (field.description or "").split(), field.default
    if name == "model":
        sentences.append(f"Built in: {', '.join(DECLARATIONS)}.")
    if name in OPTIONS:
        sentences.append(f"Only for {models_taking(name)}.")
    if issubclass(section, Settings) and name in Settings.model_fields:
        runs, scaled = _default_runs()
        values = [getattr(run, name) for run in runs]
        default = values[0] if values[0] == values[1] else None
        if default is None and name in scaled:
            sentences.append(
                f"The default of {DEFAULT_MODEL} depends on the graph: {min(values):g} to {max(values):g}."
            )
    group = declaring_section(section, name).__name__.removesuffix("Settings")
    return SettingHelp(group, " ".join(sentences), default)


@cache
def _default_runs() -> tuple[list[Settings], set[str]]:
    """Return the default settings for a tiny and a huge graph, and the names of those that scale."""
    model = DECLARATIONS[DEFAULT_MODEL]
    settings = with_model_defaults({}, model)
    runs = [with_graph_defaults(settings, model, *graph) for graph in _EXTREME_GRAPHS]
    return runs, set(model.defaults_for(settings, 1, 1))
