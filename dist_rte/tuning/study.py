"""A study: the trials that a search for settings has run so far, stored as study.json in its folder."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location

STUDY_NAME = "study.json"
_FORMAT = "dist-rte study, version 1"


class Figure(NamedTuple):
    """The value of a validation metric after an epoch."""

    epoch: int
    name: str  # such as valid_mrr
    value: float

    @property
    def score(self) -> float:
        """The value, negated if it is a mean rank, so that higher is always better."""
        return -self.value if self.name.endswith("mean_rank") else self.value


class Trial(BaseModel, frozen=True):
    """The outcome of training once with one choice of settings. Only a complete trial has a result."""

    drawn: dict[str, Any]  # the searched settings' values; empty in the trial of the defaults
    state: Literal["complete", "pruned", "diverged", "refused"]
    merits: dict[int, float] = {}  # validation scores (higher is better), by the percentage of epochs done
    result: Figure | None = None
    seconds: float = 0


class Study(BaseModel):
    """The trials of one search, the seconds that it has used, and the conditions that its trials share."""

    format: str = _FORMAT
    # What must stay the same for trials to be comparable: the data, the fixed settings and the search space.
    terms: dict[str, Any] = {}
    seconds: float = 0
    trials: list[Trial] = []

    @classmethod
    def open(cls, folder: Location) -> "Study | None":
        """Return the study in a folder, or None if the folder is empty. Any other content is refused."""
        file = folder / STUDY_NAME
        if not file.exists():
            if any(not name.startswith(".") for name in folder.children()):
                raise InputError(f"{folder} holds something other than a study: choose an empty or new --out")
            return None
        document = file.read_json()
        if not isinstance(document, dict) or document.get("format") != _FORMAT:
            raise InputError(f"{file} is not a study that this release can resume: choose a new --out")
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise DamagedError(f"{file} is damaged: {error}") from None

    def save(self, folder: Location) -> None:
        (folder / STUDY_NAME).write_json(self.model_dump(mode="json"))

    def require_same(self, terms: Mapping[str, Any]) -> None:
        """Record conditions of the study, by name, and raise an InputError if its trials ran under others."""
        terms = json.loads(json.dumps(terms))
        changed = [name for name, value in terms.items() if self.terms.get(name, value) != value]
        if self.trials and changed:
            raise InputError(f"cannot resume the study with other {', '.join(changed)}: use a new --out")
        self.terms |= terms

    @property
    def of_defaults(self) -> Trial | None:
        """The trial of the default settings, or None if it has not ended yet."""
        return next((trial for trial in self.trials if not trial.drawn), None)

    @property
    def best(self) -> Trial | None:
        """The complete trial with the best validation figure. The defaults win a tie.

        It is None until the defaults have been tried, since until then no trial is known to beat them.
        """
        ranked = [((trial.result.score, not trial.drawn), trial) for trial in self.trials if trial.result]
        return max(ranked, key=lambda pair: pair[0])[1] if ranked and self.of_defaults else None
