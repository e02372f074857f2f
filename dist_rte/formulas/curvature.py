"""Trigonometry of the spaces of curvature 1 (sphere), 0 (flat) and -1 (hyperboloid).

An *arc* is a geodesic distance. Arcs are computed from the squared *chord* <x-y, x-y>, in the ambient inner
product, because unlike the cosine of the distance it keeps its precision when two points are close.
"""

import math

from dist_rte.formulas import Values

# The least argument of a square root. It keeps the derivative finite, and floors distances only at 1e-15.
TINY = 1e-30
# Below this arc, a ratio of sines equals its limit to float32 precision.
SHORT_ARC = 1e-3


def root(square: Values) -> Values:
    """Return the square root, floored just above zero so that its derivative is finite."""
    return square.clamp_min(TINY).sqrt()


def sine(arc: Values, curvature: int) -> Values:
    """Return sin(arc) on a sphere, sinh(arc) on a hyperboloid, and the arc itself in flat space."""
    if curvature > 0:
        return arc.sin()
    return arc.sinh() if curvature < 0 else arc


def cosine(arc: Values, curvature: int) -> Values:
    """Return cos(arc) on a sphere, cosh(arc) on a hyperboloid, and 1 in flat space."""
    if curvature > 0:
        return arc.cos()
    return arc.cosh() if curvature < 0 else arc * 0 + 1


def arc_and_sine(chord_squared: Values, curvature: int) -> tuple[Values, Values]:
    """Return the geodesic distance between two points with this squared chord, and the `sine` of it.

    The derivative of the distance with respect to the squared chord is 1 / (2 sine).
    """
    half = chord_squared.clamp_min(0) * 0.5
    arc_sine = root(half * (2 - curvature * half))
    if curvature > 0:
        return arc_sine.atan2(1 - half), arc_sine
    return (half + arc_sine).log1p() if curvature < 0 else arc_sine, arc_sine


def arc_over_sine(arc: Values, arc_sine: Values) -> Values:
    """Return a geodesic distance divided by its sine, kept finite for coincident points and antipodes."""
    return arc.clamp_min(SHORT_ARC) / arc_sine.clamp_min(SHORT_ARC)


def regular_arc(arc: Values, curvature: int) -> Values:
    """Clamp a geodesic distance away from 0, and on a sphere from π, so that its sine is a safe divisor."""
    arc = arc.clamp_min(SHORT_ARC)
    return arc.clamp_max(math.pi - SHORT_ARC) if curvature > 0 else arc


def geodesic_weights(arc: Values, share: Values, curvature: int) -> tuple[Values, Values]:
    """Return (a, b) such that a·x + b·y lies `share` of the way along the geodesic,
    of length `arc`, from x to y.
    """
    arc = regular_arc(arc, curvature)
    # Divide twice, and do not multiply by a reciprocal: points that go all the way then land exactly on y,
    # and tie.
    whole = sine(arc, curvature)
    return sine((1 - share) * arc, curvature) / whole, sine(share * arc, curvature) / whole


def exp_weights(length: Values, curvature: int) -> tuple[Values, Values]:
    """Return (a, b) such that expmap(x, v) = a·x + b·v, for a tangent vector v of this positive length."""
    return cosine(length, curvature), sine(length, curvature) / length


def transport_weight(vector_at_end: Values, start_at_end: Values, curvature: int) -> Values:
    """Return w such that v + w·(x + y) is the parallel transport of v from x to y.

    `vector_at_end` is the inner product <v, y>, and `start_at_end` is <x, y>.
    """
    return -curvature * vector_at_end / (1 + curvature * start_at_end).clamp_min(SHORT_ARC)


def shift_bend(height: Values, curvature: int) -> Values:
    """Return κ / (1 + u₀), a coefficient of the isometry that moves the origin to the point u.

    `height` is u₀, the first ambient coordinate of u, and κ is the curvature.
    """
    return curvature / (1 + height).clamp_min(SHORT_ARC)


def share_of_way(reach: Values, distance: Values) -> Values:
    """Return min(reach / distance, 1): the share of `distance` that a walk of length `reach` covers."""
    return reach / distance.maximum(reach)
