"""Derive a command's flags, with their help and defaults, from a class of settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter

from dist_rte.settings import ModelSettings, Settings
from dist_rte.settings.reference import DEFAULT_MODEL, entries
from dist_rte.settings.section import Section

Command = TypeVar("Command", bound=Callable[..., None])

Json = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]

# The help of a command that trains opens with these.
_MOST_USED = ("data", "out", "model", "manifold", "dim", "epochs", "lr", "workers", "recipe", "config")
_MOST_USED_GROUP = Group(
    "Most used",
    help=f"The defaults shown are those of the default model, {DEFAULT_MODEL}. "
    "Other models have their own, which docs/settings.md lists.",
    sort_key=-2,
)
_OUTPUT_GROUP = Group("Output", sort_key=-1)


def with_flags(section: type[Section]) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `**keywords` by a flag for each setting of `section`.

    The command receives only the flags that were given. Their ranges are not checked here, so that a bad flag
    is refused in the same words as a bad TOML key.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        parameters = [*own, *_flags(section)]
        if issubclass(section, Settings):
            by_name = {parameter.name: parameter for parameter in parameters}
            first = [_in_group(by_name.pop(name), _MOST_USED_GROUP) for name in _MOST_USED]
            by_name["json"] = _in_group(by_name["json"], _OUTPUT_GROUP)
            parameters = [*first, *by_name.values()]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _flags(section: type[Section]) -> list[inspect.Parameter]:
    """Return a keyword-only parameter for each setting, annotated with its help and group for cyclopts."""
    groups: dict[str, Group] = {}
    flags = []
    for name, entry in entries(section).items():
        field = section.model_fields[name]
        # A command that trains has many groups, which are best read in the order of their declaration.
        place = len(groups) if issubclass(section, Settings) else None
        options = Parameter(
            help=entry.help,
            group=groups.setdefault(entry.group, Group(entry.group, sort_key=place)),
            # A model may turn these on by default, so there must be a way to turn them off.
            negative=f"--no-{name.replace('_', '-')}"
            if name in ModelSettings.model_fields and field.annotation is bool
            else (),
            show_default=entry.default is not None and entry.default is not False,
        )
        annotation: Any = Annotated[field.annotation, options]
        default = field.default if entry.default is None else entry.default
        flags.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    return flags


def _in_group(flag: inspect.Parameter, group: Group) -> inspect.Parameter:
    """Return a flag that is listed under `group` in the help."""
    return flag.replace(annotation=Annotated[flag.annotation, Parameter(group=group)])
