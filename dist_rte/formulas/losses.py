"""The terms of the losses. `positive` and `negative` are dissimilarities: low means likely."""

from dist_rte.formulas import Values

MARGIN, SOFTMAX, LOGISTIC = range(3)
LOSSES = {"margin": MARGIN, "softmax": SOFTMAX, "logistic": LOGISTIC}

# Added to the dissimilarity of a negative that must not count. No loss sees anything so far away.
HIDDEN = 1e9


def hinge(positive: Values, negative: Values, margin: Values) -> Values:
    return (margin + positive - negative).clamp_min(0)


def softplus(logit: Values) -> Values:
    """log(1 + exp(logit)), without overflow."""
    return (logit + logit.abs()) * 0.5 + (-logit.abs()).exp().log1p()
