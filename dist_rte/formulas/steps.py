"""Step sizes of the row-wise optimizers, as a factor on the rate.

They see a row's gradient only through its Riemannian norm, which does not depend on coordinates.
A row's state follows its values:

    sgd       nothing
    adagrad   sum of squared norms
    adam      mean squared norm, steps taken, mean gradient (as wide as the values)
"""

import math

from dist_rte.formulas import Values
from dist_rte.formulas.curvature import root

SGD, ADAGRAD, ADAM = range(3)
OPTIMIZERS = {"sgd": SGD, "adagrad": ADAGRAD, "adam": ADAM}

ADAM_SCALARS = 2
GRADIENT_MEMORY = 0.9
NORM_MEMORY = 0.999
# Above the square of float32's noise in a gradient, which fresh state would scale up to a full step.
_EPSILON = 1e-7


def state_width(optimizer: int, width: int) -> int:
    return {SGD: 0, ADAGRAD: 1, ADAM: ADAM_SCALARS + width}[optimizer]


def clipped_scale(norm_squared: Values, clip: float) -> Values:
    return (clip / root(norm_squared)).clamp_max(1)


def adagrad_scale(norm_squared_sum: Values) -> Values:
    return 1 / (norm_squared_sum + _EPSILON).sqrt()


def running_mean(mean: Values, value: Values, memory: float) -> Values:
    return memory * mean + (1 - memory) * value


def adam_scale(norm_squared_mean: Values, steps: Values) -> Values:
    gradient_weight = -(steps * math.log(GRADIENT_MEMORY)).expm1()
    norm_weight = -(steps * math.log(NORM_MEMORY)).expm1()
    return adagrad_scale(norm_squared_mean / norm_weight) / gradient_weight
