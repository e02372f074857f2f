import pytest

from dist_rte.checkpoint.manifest import Position, Progress
from dist_rte.training.loop.progress import after_validation


def after(name, values, patience=0):
    progress = Progress(planned_epochs=99)
    for epoch, value in enumerate(values, 1):
        changes = {"position": Position(epoch=epoch), "history": [*progress.history, {"epoch": epoch}]}
        progress = after_validation(progress.model_copy(update=changes), name, value, str(epoch), patience)
    return progress


@pytest.mark.parametrize(
    ("name", "values", "epoch"),
    [
        ("valid_mrr", [0.3, 0.4, 0.399, 0.4], 2),
        ("valid_mean_rank", [90, 80, 80, 85], 2),
        ("valid_accuracy", [0.8, 0.85, 0.848], 3),
        ("valid_accuracy", [0.85, 0.847, 0.844, 0.841], 2),
    ],
)
def test_the_best_epoch_is_the_first_record_or_the_last_accuracy_close_to_it(name, values, epoch):
    assert after(name, values).best.epoch == epoch


def test_an_accuracy_that_only_comes_close_uses_up_patience():
    assert after("valid_accuracy", [0.85, 0.849, 0.849], patience=2).stopped_early
