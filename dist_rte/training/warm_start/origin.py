"""The old run that a new one grows from, and the settings that the new one inherits."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dist_rte.checkpoint.manifest import RunManifest
from dist_rte.checkpoint.run import Run
from dist_rte.errors import InputError
from dist_rte.settings import LossSettings, MarginSettings, ModelSettings, OptimizerSettings, Settings
from dist_rte.settings.data import SplitSettings
from dist_rte.storage import Location

logger = logging.getLogger(__name__)

_INHERITED = {
    name
    for section in (ModelSettings, LossSettings, MarginSettings, OptimizerSettings, SplitSettings)
    for name in section.model_fields
} - {"seed", "frozen_epochs", "margin_refresh_epochs"}
# Prefixes of the model settings that a new run may change. The others decide what the old parameters mean.
_MAY_DIFFER = (
    "regulariser",
    "regularisation",
    "margin_policy",
    "init_",
    "start",
    "relation_rate",
    "angle_rate",
    "bias_rate",
)
# When the user changes a setting, its dependents are not inherited, since their old values would not suit it.
_DEPENDENTS = {
    "optimizer": ("lr", "relation_rate", "angle_rate", "bias_rate"),
    "loss": ("temperature", "margin"),
    "negatives": ("sharing", "own_weight"),
    "sharing": ("own_weight",),
    "angle_penalty": ("angle_weight",),
    "margin_policy": ("loss",),
}
# SGD has no state to keep the first steps small, and at the full rate it undoes much of the old run.
_SHARE_OF_SGD_RATE = 0.5


@dataclass(frozen=True)
class Origin:
    """An old run, and the checkpoint that holds its trained model."""

    run: Run
    checkpoint: str
    # The old run's ids of names that only its valid or test split had, and that the new run trains.
    newly_trained_entities: tuple[int, ...] = ()
    newly_trained_relations: tuple[int, ...] = ()

    @property
    def folder(self) -> Location:
        return self.run.checkpoints / self.checkpoint


def with_origin(
    given: Mapping[str, Any], resumed: RunManifest | None
) -> tuple[dict[str, Any], Origin | None]:
    """Return the given settings with those inherited from the run of `init_from`, and that run, if any.

    A run stores no paths, so `init_from` is replaced by the old run's id.
    """
    asked = Settings.parse(given)
    old = Run(Location.of(asked.init_from, asked.stall_seconds)) if asked.init_from else None
    if resumed:
        return _when_resuming(given, resumed.parsed_settings(), old)
    if old is None:
        if asked.freeze_old:
            raise InputError("freeze_old needs init_from, the run whose rows are to be frozen")
        return dict(given), None
    latest = old.latest_checkpoint()
    if not latest.progress.finished:
        logger.warning("%s has not finished: it is at epoch %d", old.location, latest.progress.position.epoch)
    before = old.settings()
    # If the old run trained on prepared data, only its graph knows the seed that drew its splits.
    if (split_seed := old.graph().manifest.split_seed) is not None:
        before = before.model_copy(update={"split_seed": split_seed})
    chosen = _with_inherited(before, given) | {"init_from": latest.job.run_id}
    return chosen, Origin(old, latest.model_checkpoint)


def _with_inherited(old: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the old run's settings overridden by the given ones, which must not change the model."""
    inherited = old.model_dump(include=_INHERITED)
    changed = [name for name in inherited if given.get(name, inherited[name]) != inherited[name]]
    if conflicts := [
        f"{name} is {given[name]}, not {inherited[name]}"
        for name in changed
        if name in ModelSettings.model_fields and not name.startswith(_MAY_DIFFER)
    ]:
        raise InputError(f"the model must be that of the run it grows from: {'; '.join(conflicts)}")
    if old.optimizer == "sgd" and old.init_from is None and old.lr:
        inherited["lr"] = old.lr * _SHARE_OF_SGD_RATE
    unsuited = {dependent for name in changed for dependent in _DEPENDENTS.get(name, ())}
    return {name: value for name, value in inherited.items() if name not in unsuited} | dict(given)


def _when_resuming(
    given: Mapping[str, Any], before: Settings, old: Run | None
) -> tuple[dict[str, Any], Origin | None]:
    """Return the settings and the old run of a resumed warm start, whose stored settings are `before`.

    A run that was no warm start gets `given` and None. The old run may be gone by now: it is needed only if
    every checkpoint of the new one is damaged.
    """
    if given.get("freeze_old", before.freeze_old) != before.freeze_old:
        raise InputError(f"cannot resume the run with freeze_old {not before.freeze_old}. Use a new --out")
    latest = next(old.readable_checkpoints(), None) if old else None
    if old and (before.init_from is None or (latest and latest.job.run_id != before.init_from)):
        raise InputError(f"--out holds a run that did not grow from {old.location}. Use a new --out")
    if before.init_from is None:
        return dict(given), None
    chosen = _with_inherited(before, given) | before.model_dump(include={"init_from", "freeze_old"})
    return chosen, Origin(old, latest.model_checkpoint) if old and latest else None
