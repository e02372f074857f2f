"""What all sections of the settings share: how they are parsed, and how they refuse."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from dist_rte.errors import InputError


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Keys may be spelt as flags are, with hyphens."""
        try:
            return cls.model_validate({key.replace("-", "_"): value for key, value in values.items()})
        except ValidationError as error:
            raise InputError("; ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = str(problem["loc"][0])
        if problem["type"] != "extra_forbidden":
            return f"bad value {problem['input']!r} for {name}: {problem['msg'].lower()}"
        close = difflib.get_close_matches(name, cls.model_fields, 1)
        return f"unknown setting {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
