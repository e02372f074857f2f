"""Settings from a TOML file: the user's own, or a recipe that ships here."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.storage import Location

RECIPES = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"))}


def layered(
    recipe: str | None, config: str | os.PathLike[str] | None, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that the user chose. Flags override the file."""
    if recipe is not None and config is not None:
        raise InputError("give a recipe or a config file, not both")
    if recipe is not None and recipe not in RECIPES:
        raise InputError(f"unknown recipe {recipe!r}: use one of {', '.join(RECIPES)}")
    file = config if recipe is None else RECIPES[recipe]
    stored = {} if file is None else _read(Location.of(file))
    if (Settings.parse(flags).manifold or "")[-1:].isdigit():
        stored.pop("dim", None)  # a signature brings its own
    if flags.get("model") not in (None, stored.get("model")):
        stored.pop("margin_policy", None)  # and so does a model's name
    return stored | dict(flags)


def _read(file: Location) -> dict[str, Any]:
    try:
        return Settings.parse(tomllib.loads(file.read().decode("utf-8-sig"))).model_dump(exclude_unset=True)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{file} does not exist") from None
    except (ValueError, IsADirectoryError, InputError) as error:
        raise InputError(f"{file}: {error}") from None
