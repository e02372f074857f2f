"""The settings that say which run training starts from."""

import os

from pydantic import Field, field_validator

from dist_rte.settings.section import Section


class GrowthSettings(Section):
    init_from: str | None = Field(default=None, min_length=1)
    """Start from a trained run. Entities and relations that it has keep their values, and new entities start
    near their neighbours. The model is that of the old run, and so by default are the loss and the
    optimizer."""
    freeze_old: bool = False
    """With init-from, train only the entities and relations that the old run does not have."""

    @field_validator("init_from", mode="before")
    @classmethod
    def _as_text(cls, run: object) -> object:
        return os.fspath(run) if isinstance(run, os.PathLike) else run
