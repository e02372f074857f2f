"""What a search has found so far, as it is stored in its folder."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from dist_rte.errors import DamagedError, InputError
from dist_rte.storage import Location
from dist_rte.tuning.trial import Figure

STUDY_NAME = "study.json"
_FORMAT = "dist-rte study, version 1"


class Trial(BaseModel, frozen=True):
    drawn: dict[str, Any]  # nothing, in the trial of the defaults
    state: Literal["complete", "pruned", "diverged", "refused"]
    merits: dict[int, float] = {}  # by the percentage of its epochs that were done
    result: Figure | None = None
    seconds: float = 0


class Study(BaseModel):
    format: str = _FORMAT
    # Whatever makes trials comparable: the data, the settings that stay fixed, and the space.
    terms: dict[str, Any] = {}
    seconds: float = 0
    trials: list[Trial] = []

    @classmethod
    def open(cls, folder: Location) -> "Study | None":
        """None if the folder is empty."""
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

    def hold_to(self, terms: Mapping[str, Any]) -> None:
        """A study without a trial has nothing to lose, so it may begin again in any way."""
        terms = json.loads(json.dumps(terms))
        changed = [name for name, value in terms.items() if self.terms.get(name, value) != value]
        if self.trials and changed:
            raise InputError(f"cannot resume the study with other {', '.join(changed)}: use a new --out")
        self.terms |= terms

    @property
    def of_defaults(self) -> Trial | None:
        return next((trial for trial in self.trials if not trial.drawn), None)

    @property
    def best(self) -> Trial | None:
        """None until the defaults have been tried, since no other is known to beat them. They win a tie."""
        ranked = [((trial.result.merit, not trial.drawn), trial) for trial in self.trials if trial.result]
        return max(ranked, key=lambda pair: pair[0])[1] if ranked and self.of_defaults else None
