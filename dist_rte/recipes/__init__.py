"""Read settings from a TOML file: the user's config file, or a recipe, which is one that ships here."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.settings.models import DECLARATIONS, OPTIONS, STRUCTURAL_OPTIONS
from dist_rte.storage import Location

BASE = Path(__file__).with_name("base.toml")
RECIPES = {file.stem: file for file in sorted(BASE.parent.glob("*.toml")) if file != BASE}


class Choices(NamedTuple):
    """The settings from a user's flags and file, by name.

    `explicit` names those that the user set one by one, and so expects to have an effect. The others come
    from a recipe or a complete config file, which also list settings that their own run does not use.
    """

    settings: dict[str, Any]
    explicit: frozenset[str]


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
    # Those written before there was a max_radius do so too.
    is_complete = (OPTIONS & base.keys()) - {"max_radius"} <= stored.keys()
    if (asked.manifold or "")[-1:].isdigit():
        stored.pop("dim", None)  # a signature has its own dimension
    if flags.get("model") not in (None, stored.get("model")):
        stored.pop("margin_policy", None)  # the model's name decides the policy
        if is_complete and asked.model in DECLARATIONS:
            for option in set(STRUCTURAL_OPTIONS) - DECLARATIONS[asked.model].options:
                stored.pop(option, None)
    flagged = asked.model_dump(exclude_unset=True, exclude_none=True)
    return Choices(stored | dict(flags), frozenset(flagged if is_complete else stored | flagged))


def _read(file: Location) -> dict[str, Any]:
    """Return the validated settings that a TOML file gives, or raise an InputError that names the file."""
    try:
        return Settings.parse(tomllib.loads(file.read().decode("utf-8-sig"))).model_dump(exclude_unset=True)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{file} does not exist") from None
    except (ValueError, IsADirectoryError, InputError) as error:
        raise InputError(f"{file}: {error}") from None
