"""Terms of the losses that torch and the kernels share. They take dissimilarities, so low means likely."""

from dist_rte.formulas import Values

# The false-negative mask adds this to a negative's dissimilarity. So far away, it adds nothing to any loss.
MASKED = 1e9


def hinge(positive: Values, negative: Values, margin: Values) -> Values:
    """Return the margin ranking loss of two dissimilarities, max(0, margin + positive - negative)."""
    return (margin + positive - negative).clamp_min(0)


def softplus(logit: Values) -> Values:
    """Return log(1 + exp(logit)), without overflow."""
    return (logit + logit.abs()) * 0.5 + (-logit.abs()).exp().log1p()
