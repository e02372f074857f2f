import numpy as np
import pytest
import torch

from dist_rte.formulas.losses import MASKED
from dist_rte.kernels.training.losses import LOSSES
from dist_rte.settings import LossSettings
from dist_rte.training.autograd.losses import side_loss

POSITIVE, NEGATIVES = 1.2, np.array([0.4, 1.5, 2.0, 6.0])


def loss_and_slopes(loss, negatives):
    settings = LossSettings(loss=loss, margin=1.5, temperature=0.5, negatives=8)
    negatives = torch.tensor(negatives, requires_grad=True)
    value = side_loss(settings, torch.tensor([POSITIVE], dtype=torch.float64), negatives)
    return value.item(), torch.autograd.grad(value, negatives)[0].numpy()


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def test_the_margin_loss_is_a_mean_hinge_over_both_sides_negatives():
    assert loss_and_slopes("margin", NEGATIVES)[0] == pytest.approx((2.3 + 1.2 + 0.7 + 0) / 8)


def test_the_softmax_loss_is_the_cross_entropy_of_the_true_triple():
    odds = np.exp(-np.array([POSITIVE, *NEGATIVES]) / 0.5)
    assert loss_and_slopes("softmax", NEGATIVES)[0] == pytest.approx(-np.log(odds[0] / odds.sum()))


def test_the_logistic_loss_weighs_hard_negatives_by_constants():
    weights = np.exp(-NEGATIVES / 0.5) / np.exp(-NEGATIVES / 0.5).sum()
    value, slopes = loss_and_slopes("logistic", NEGATIVES)
    assert value == pytest.approx(
        -np.log(sigmoid(1.5 - POSITIVE)) - weights @ np.log(sigmoid(NEGATIVES - 1.5))
    )
    assert slopes == pytest.approx(-weights * sigmoid(1.5 - NEGATIVES))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_masked_negative_changes_nothing(loss):
    value, slopes = loss_and_slopes(loss, NEGATIVES)
    with_masked = loss_and_slopes(loss, np.append(NEGATIVES, MASKED))
    assert [with_masked[0], *with_masked[1]] == pytest.approx([value, *slopes, 0])
