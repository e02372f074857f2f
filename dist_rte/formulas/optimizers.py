"""The row-wise Riemannian optimizers: their state, and their step sizes as a factor on the learning rate.

A step size depends on a row's gradient only through its Riemannian norm, which does not depend on the
coordinates. A table stores each row's optimizer state in the columns after its values:

    sgd       nothing
    adagrad   the sum of the gradients' squared norms
    adam      their running mean, the number of steps, and the mean gradient (as wide as the values)
"""

import math
from typing import NamedTuple

from dist_rte.formulas import Values
from dist_rte.formulas.curvature import root

SGD, ADAGRAD, ADAM = range(3)
OPTIMIZERS = {"sgd": SGD, "adagrad": ADAGRAD, "adam": ADAM}


ADAM_SCALARS = 2  # the columns of Adam's state that come before the mean gradient
ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
# Larger than the square of float32's rounding noise in a gradient, which an optimizer with no history would
# otherwise scale up to a full step.
_EPSILON = 1e-7


class Optimizer(NamedTuple):
    """The optimizer's settings for one round of training."""

    kind: int  # a value of `OPTIMIZERS`
    rate: Values  # the learning rate: a number, or in the autograd step a 0-d tensor
    clip: float  # the largest norm of a row's gradient, for SGD


def state_width(optimizer: int, width: int) -> int:
    """Return how many columns of state this kind of optimizer keeps for a row of `width` values."""
    return {SGD: 0, ADAGRAD: 1, ADAM: ADAM_SCALARS + width}[optimizer]


def clipped_scale(norm_squared: Values, clip: float) -> Values:
    """Return the factor that shortens a gradient with this squared norm to a norm of at most `clip`."""
    return (clip / root(norm_squared)).clamp_max(1)


def adagrad_scale(norm_squared_sum: Values) -> Values:
    """Return Adagrad's factor on the gradient, from the sum of the row's squared gradient norms so far."""
    return 1 / (norm_squared_sum + _EPSILON).sqrt()


def running_mean(mean: Values, value: Values, beta: float) -> Values:
    """Return an exponential moving average after one more value. The old mean has the weight `beta`."""
    return beta * mean + (1 - beta) * value


def adam_scale(norm_squared_mean: Values, steps: Values) -> Values:
    """Return Adam's factor on the mean gradient, with both bias corrections for a row's number of steps."""
    gradient_weight = -(steps * math.log(ADAM_BETA1)).expm1()
    norm_weight = -(steps * math.log(ADAM_BETA2)).expm1()
    return adagrad_scale(norm_squared_mean / norm_weight) / gradient_weight
