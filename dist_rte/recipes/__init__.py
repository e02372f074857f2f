"""Settings from a TOML file: the user's own, or a recipe that ships here."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.settings.models import DECLARATIONS, OPTIONS, STRUCTURAL_OPTIONS
from dist_rte.storage import Location

BASE = Path(__file__).with_name("base.toml")
RECIPES = {file.stem: file for file in sorted(BASE.parent.glob("*.toml")) if file != BASE}


class Choices(dict[str, Any]):
    """The settings from a user's flags and file, by name.

    `explicit` names those that the user set one by one, and so expects to have an effect. The others come
    from a recipe or a complete config file, which also list settings that their own run does not use.
    """

    explicit: frozenset[str] = frozenset()


def explicit_names(given: Mapping[str, Any]) -> frozenset[str]:
    """Return the settings that a user set one by one. Those that a program put together have none."""
    return given.explicit if isinstance(given, Choices) else frozenset()


def layered(recipe: str | None, config: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Choices:
    """Return the settings of the recipe or config file, overridden by the flags."""
    if recipe is not None and config is not None:
        raise InputError("give a recipe or a config file, not both")
    if recipe is not None and recipe not in RECIPES:
        raise InputError(f"unknown recipe {recipe!r}: use one of {', '.join(RECIPES)}")
    base, asked = _read(Location.of(BASE)), Settings.parse(flags)
    if recipe is not None:
        stored = base | _read(Location.of(RECIPES[recipe]))
    else:
        stored = {} if config is None else _read(Location.of(config))
    # No model takes all of these, so a file that has them all lists every setting, as tune's best.toml does.
    is_complete = (OPTIONS & base.keys()) <= stored.keys()
    if (asked.manifold or "")[-1:].isdigit():
        stored.pop("dim", None)  # a signature has its own dimension
    if flags.get("model") not in (None, stored.get("model")):
        stored.pop("margin_policy", None)  # the model's name decides the policy
        if is_complete and asked.model in DECLARATIONS:
            for option in set(STRUCTURAL_OPTIONS) - DECLARATIONS[asked.model].options:
                stored.pop(option, None)
    choices = Choices(stored | dict(flags))
    flagged = asked.model_dump(exclude_unset=True, exclude_none=True)
    choices.explicit = frozenset(flagged if is_complete else stored | flagged)
    return choices


def _read(file: Location) -> dict[str, Any]:
    try:
        return Settings.parse(tomllib.loads(file.read().decode("utf-8-sig"))).model_dump(exclude_unset=True)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{file} does not exist") from None
    except (ValueError, IsADirectoryError, InputError) as error:
        raise InputError(f"{file}: {error}") from None
