"""Trigonometry of the spaces of curvature 1 (sphere), 0 (flat) and -1 (hyperboloid).

Everything starts from the squared chord <x-y, x-y>, in the ambient inner product. Unlike the cosine
of the distance, it keeps its precision when two points are close.
"""

import math

from dist_rte.formulas import Values

# Keeps a square root's slope finite, while flooring distances only at 1e-15.
TINY = 1e-30
# Below this arc, a ratio of sines equals its limit to float32 precision.
SHORT_ARC = 1e-3
# float32 inner products on the hyperboloid err by about 1e-7 cosh²(radius), so points stay within this.
MAX_RADIUS = 6.0
MAX_SPATIAL_NORM = math.sinh(MAX_RADIUS)


def root(square: Values) -> Values:
    return square.clamp_min(TINY).sqrt()


def sine(arc: Values, curvature: int) -> Values:
    if curvature > 0:
        return arc.sin()
    return arc.sinh() if curvature < 0 else arc


def cosine(arc: Values, curvature: int) -> Values:
    if curvature > 0:
        return arc.cos()
    return arc.cosh() if curvature < 0 else arc * 0 + 1


def arc_and_sine(chord_squared: Values, curvature: int) -> tuple[Values, Values]:
    """The geodesic distance that spans a chord, and its sine. d arc / d chord² is 1 / (2 sine)."""
    half = chord_squared.clamp_min(0) * 0.5
    arc_sine = root(half * (2 - curvature * half))
    if curvature > 0:
        return arc_sine.atan2(1 - half), arc_sine
    return (half + arc_sine).log1p() if curvature < 0 else arc_sine, arc_sine


def stretch(arc: Values, arc_sine: Values) -> Values:
    """arc / sine, finite for coincident points and antipodes."""
    return arc.clamp_min(SHORT_ARC) / arc_sine.clamp_min(SHORT_ARC)


def regular_arc(arc: Values, curvature: int) -> Values:
    """The nearest arc whose sine can be divided by."""
    arc = arc.clamp_min(SHORT_ARC)
    return arc.clamp_max(math.pi - SHORT_ARC) if curvature > 0 else arc


def geodesic_weights(arc: Values, share: Values, curvature: int) -> tuple[Values, Values]:
    """a and b such that a·x + b·y lies `share` of the way from x to y, which are `arc` apart."""
    arc = regular_arc(arc, curvature)
    # True divisions, so that points which go all the way land exactly on y, and tie.
    whole = sine(arc, curvature)
    return sine((1 - share) * arc, curvature) / whole, sine(share * arc, curvature) / whole


def exp_weights(length: Values, curvature: int) -> tuple[Values, Values]:
    """a and b such that Exp_x(v) = a·x + b·v, for a tangent vector v of this positive length."""
    return cosine(length, curvature), sine(length, curvature) / length


def transport_weight(vector_at_end: Values, start_at_end: Values, curvature: int) -> Values:
    """w such that v + w·(x + y) is v carried in parallel from x to y, given <v, y> and <x, y>."""
    return -curvature * vector_at_end / (1 + curvature * start_at_end).clamp_min(SHORT_ARC)


def shift_bend(height: Values, curvature: int) -> Values:
    """The factor on a shift's second-order term, from the x₀ of the point that it takes the origin to."""
    return curvature / (1 + height).clamp_min(SHORT_ARC)


def share_of_way(reach: Values, distance: Values) -> Values:
    """How much of `distance` a walk of length `reach` covers, if it stops on arrival."""
    return reach / distance.maximum(reach)
