"""Flags derived from a section of the settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

from dist_rte.settings import ModelSettings
from dist_rte.settings.section import Section

Command = TypeVar("Command", bound=Callable[..., None])

Json = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]


def with_flags(section: type[Section]) -> Callable[[Command], Command]:
    """Replace a command's `**keywords` by a flag for each setting. It receives only those that were given.

    They stay unchecked, so that the settings refuse a bad flag in the same words as a bad TOML key.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        flags = []
        for name, field in section.model_fields.items():
            owner = next(base for base in section.__mro__ if name in vars(base).get("__annotations__", {}))
            group = owner.__name__.removesuffix("Settings")
            options = Parameter(
                help=" ".join((field.description or "").split()),
                group=group,
                negative=f"--no-{name.replace('_', '-')}"
                if owner is ModelSettings and field.annotation is bool
                else (),
                show_default=bool(field.default),
            )
            annotation: Any = Annotated[field.annotation, options]
            flags.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
                )
            )
        command.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
        return command

    return decorate
