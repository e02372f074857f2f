"""What `--help` and docs/settings.md say about each setting."""

from functools import cache
from typing import Any, NamedTuple

from dist_rte.settings import Settings
from dist_rte.settings.defaults import model_name, with_graph_defaults, with_model_defaults
from dist_rte.settings.models import DECLARATIONS, OPTIONS, ModelSettings, models_taking
from dist_rte.settings.section import Section

DEFAULT_MODEL = model_name({})
# Entities, triples and whether there are labels: between them these two span every default.
_EXTREME_GRAPHS = ((10, 10, False), (10**6, 10**9, True))


class Entry(NamedTuple):
    """One setting, as it is shown to users."""

    group: str
    help: str
    default: Any  # what a run without settings uses, or None if it is unset or `help` says what it depends on


def entries(section: type[Section]) -> dict[str, Entry]:
    """Return an entry for each setting of a command, in the order of their declaration."""
    return {name: _entry(section, name) for name in section.model_fields}


def declaring_section(section: type[Section], name: str) -> type[Section]:
    """Return the base class of `section` that declares a setting. Those of all models count as one."""
    if name in ModelSettings.model_fields:
        return ModelSettings
    return next(base for base in section.__mro__ if name in vars(base).get("__annotations__", {}))


def _entry(section: type[Section], name: str) -> Entry:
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
    return Entry(group, " ".join(sentences), default)


@cache
def _default_runs() -> tuple[list[Settings], set[str]]:
    """Return a default run's settings on the extreme graphs, and the names of those that the model scales."""
    model = DECLARATIONS[DEFAULT_MODEL]
    settings = with_model_defaults({}, model)
    runs = [with_graph_defaults(settings, model, *graph) for graph in _EXTREME_GRAPHS]
    return runs, set(model.defaults_for(settings, 1, 1))
