"""Riemannian TransE's move of q towards p, with its gradient.

With d = d(q, p), the share of the way is s = min(|l| / d, 1). In a factor whose arc is a, and whose
sine and cosine are S and C, the moved point is

    stay·q + go·p,   stay = S((1-s)a) / S(a),   go = S(sa) / S(a).

A gradient u reaches q and p directly through these weights, and also through a and s:

    ∂stay/∂a = ((1-s) C((1-s)a) - stay C(a)) / S(a)     ∂stay/∂s = -a C((1-s)a) / S(a)
    ∂go/∂a   = (s C(sa) - go C(a)) / S(a)               ∂go/∂s   =  a C(sa) / S(a)

weighted by <u, q> and <u, p>. The raised gradient of a in q is (q - p) / S(a).
"""

from dist_rte.formulas.curvature import SHORT_ARC, cosine, geodesic_weights, regular_arc, share_of_way, sine
from dist_rte.kernels.jit import routine
from dist_rte.kernels.lanes import Lanes, splat, where
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.metrics import geodesic_distance
from dist_rte.kernels.tiles import Factors, blend, factor_at, inner


def move_memo_size(factors: int) -> int:
    return 4 * factors + 1


@routine
def move(factors: Factors, length: Lanes, target: Tile, row: Tile, memo: Tile, point: Tile) -> None:
    weights = memo + 2 * factors.size + 1
    share = share_of_way(length.abs(), geodesic_distance(factors, row, target, memo))
    for index in range(factors.size):
        factor = factor_at(factors, index)
        stay, go = geodesic_weights(memo[2 * index + 1], share, factor.curvature)
        weights[2 * index], weights[2 * index + 1] = stay, go
        blend(point, stay, row, go, target, factor)


@routine
def move_back(
    factors: Factors, length: Lanes, target: Tile, row: Tile, memo: Tile, gradient: Tile, d_target: Tile
) -> Lanes:
    """Return the slope in the length."""
    weights = memo + 2 * factors.size + 1
    share = share_of_way(length.abs(), memo[0])
    d_share = splat(0)
    for index in range(factors.size):
        factor = factor_at(factors, index)
        arc = regular_arc(memo[2 * index + 1], factor.curvature)
        inverse = 1 / sine(arc, factor.curvature)
        d_stay, d_go = inner(gradient, row, factor) * inverse, inner(gradient, target, factor) * inverse
        behind = d_stay * cosine((1 - share) * arc, factor.curvature)
        ahead = d_go * cosine(share * arc, factor.curvature)
        whole = (d_stay * weights[2 * index] + d_go * weights[2 * index + 1]) * cosine(arc, factor.curvature)
        d_share += arc * (ahead - behind)
        # The arc has served: its place now holds the weight of (q - p).
        memo[2 * index + 1] = ((1 - share) * behind + share * ahead - whole) * inverse

    inverse_distance = 1 / memo[0].clamp_min(SHORT_ARC)
    d_reach = where(share < 1, d_share * inverse_distance, 0)
    for index in range(factors.size):
        factor, stay, go = factor_at(factors, index), weights[2 * index], weights[2 * index + 1]
        apart = memo[2 * index + 1] - d_reach * share * inverse_distance * memo[2 * index + 2]
        for c in range(factor.start, factor.stop):
            push = apart * (row[c] - target[c])
            d_target[c] += go * gradient[c] - push
            gradient[c] = stay * gradient[c] + push
    return where(length < 0, -d_reach, d_reach)
