"""The bookkeeping of a run: epochs' metrics, the best epoch, and when to stop."""

import math
from typing import Any

from dist_rte.checkpoint.manifest import (
    SCHEDULE_VERSION,
    BestValidation,
    Checkpoint,
    FinishedModel,
    Position,
    Progress,
)
from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.training.loop.rounds import PHASES

# Accuracy levels off long before ranks do, and chance should not then pick an early epoch.
ACCURACY_NOISE = 0.005


def continued(progress: Progress, settings: Settings) -> Progress:
    """Stored progress under this job's settings. A longer run gets its patience back."""
    begun = progress.position.epoch + (progress.position.schedule is not None)
    if settings.epochs < begun:
        raise InputError(f"the run has reached epoch {begun}, so epochs cannot be {settings.epochs}")
    changes: dict[str, Any] = {"planned_epochs": settings.epochs}
    if settings.epochs > progress.planned_epochs:
        changes |= {"stopped_early": False, "validations_since_best": 0}
    deal = progress.position.schedule
    if deal and deal.schedule_version != SCHEDULE_VERSION:
        # A place in another release's schedule means nothing here. Repeating triples beats missing some.
        changes |= {"position": Position(epoch=progress.position.epoch), "epoch_totals": {}}
    progress = progress.model_copy(update=changes)
    return (
        progress
        if settings.validate_every != 0 or progress.finished
        else progress.model_copy(update={"best": None})
    )


def resumed_from(checkpoint: Checkpoint, settings: Settings) -> Progress:
    """Return the progress to go on with. A finished run that is given more epochs keeps its model for now."""
    stored = checkpoint.progress
    progress = continued(stored, settings)
    if progress.finished or not stored.finished:
        return progress
    model = FinishedModel(
        checkpoint=checkpoint.model_checkpoint, epoch=(stored.chosen_model or stored.position).epoch
    )
    return progress.model_copy(update={"finished_model": model})


def with_finished_model_as_best(progress: Progress, name: str, value: float) -> Progress:
    """Record the validation figure of a finished model that had none, for later epochs to beat."""
    model = progress.finished_model
    assert model is not None
    history = [each | {name: value} if each["epoch"] == model.epoch else each for each in progress.history]
    best = BestValidation(checkpoint=model.checkpoint, epoch=model.epoch, value=value)
    return progress.model_copy(update={"history": history, "best": best})


def after_round(progress: Progress, position: Position, sums: dict[str, float], attempt: int) -> Progress:
    """Add a round to the progress. `sums` are over the workers, except for times, which are means."""
    totals = {name: progress.epoch_totals.get(name, 0) + value for name, value in sums.items()}
    if position.epoch == progress.position.epoch:
        return progress.model_copy(update={"position": position, "epoch_totals": totals})
    metrics = {
        "epoch": position.epoch,
        "attempt": attempt,
        "loss": totals["loss"] / totals["triples"],
        "triples": round(totals["triples"]),
        "seconds": round(totals["seconds"], 6),
        **{f"{phase}_seconds": round(totals[phase], 6) for phase in PHASES},
        "bytes_moved": round(totals["bytes_moved"]),
    }
    progress = progress.model_copy(
        update={"position": position, "epoch_totals": {}, "history": [*progress.history, metrics]}
    )
    return _replacing_finished_model(progress) if progress.finished else progress


def after_validation(progress: Progress, name: str, value: float, checkpoint: str, patience: int) -> Progress:
    """Record a validation figure. If it is the best so far, the caller must save it as `checkpoint`."""
    history = [*progress.history[:-1], progress.history[-1] | {name: value}]
    sign = -1 if name.endswith("mean_rank") else 1
    record = max((sign * epoch[name] for epoch in progress.history if name in epoch), default=-math.inf)
    noise = ACCURACY_NOISE if name == "valid_accuracy" else 0
    # The history may hold a higher figure, of a model that was dropped when validation was turned off.
    gain = sign * value - min(record, sign * progress.best.value + noise) if progress.best else math.inf
    waited = 0 if gain > 0 else progress.validations_since_best + 1
    stop = 0 < patience <= waited and not progress.finished
    changes: dict[str, Any] = {"history": history, "validations_since_best": waited, "stopped_early": stop}
    if gain > (0 if isinstance(progress.chosen_model, FinishedModel) else -noise):
        changes["best"] = BestValidation(checkpoint=checkpoint, epoch=progress.position.epoch, value=value)
        progress = _replacing_finished_model(progress)
    return progress.model_copy(update=changes)


def _replacing_finished_model(progress: Progress) -> Progress:
    model = progress.finished_model
    replaced = model and model.model_copy(update={"replaced": True})
    return progress.model_copy(update={"finished_model": replaced})


def triples_per_second(history: list[dict[str, Any]]) -> float:
    """Of the last attempt that trained, without its first epoch unless that is the only one."""
    epochs = [metrics for metrics in history if metrics["attempt"] == history[-1]["attempt"]]
    epochs = epochs[1:] or epochs
    return float(
        sum(metrics["triples"] for metrics in epochs) / sum(metrics["seconds"] for metrics in epochs)
    )
