"""The base class of every group of settings."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from dist_rte.errors import InputError


class Section(BaseModel):
    """An immutable group of settings, in which each field's docstring is its help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return the validated settings, or raise an InputError. Keys may have hyphens, as flags do."""
        try:
            return cls.model_validate({key.replace("-", "_"): value for key, value in values.items()})
        except ValidationError as error:
            raise InputError("; ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        """Return one of pydantic's errors as a short message. An unknown setting gets a suggestion."""
        name = str(problem["loc"][0])
        if problem["type"] != "extra_forbidden":
            return f"bad value {problem['input']!r} for {name}: {problem['msg'].lower()}"
        close = difflib.get_close_matches(name, cls.model_fields, 1)
        return f"unknown setting {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
