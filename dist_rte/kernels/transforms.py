"""The relation transforms of the fused models, with their gradients.

A relation transform maps an entity's embedding to the point that the metric compares, like an operator in
PyTorch-BigGraph. Each class here is the kernels' version of a model's `launch` method, and has the methods of
`Transform`. They work on tiles, which hold WIDTH entities, one in each SIMD lane. `saved` is scratch memory
in which a forward call leaves what its backward pass needs.

A field that names a parameter holds that block's index among the relation's blocks, which the model looks up
by name with `Model.relation_block_index`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from dist_rte.formulas.curvature import (
    SHORT_ARC,
    cosine,
    geodesic_weights,
    regular_arc,
    share_of_way,
    shift_bend,
    sine,
)
from dist_rte.kernels.geometry import chord_backward, with_far_form
from dist_rte.kernels.jit import inlined, routine, with_methods
from dist_rte.kernels.metrics import arc_at, arc_over_sine_at, geodesic_distance
from dist_rte.kernels.simd.lanes import Lanes, full_like, where
from dist_rte.kernels.simd.memory import Tile
from dist_rte.kernels.simd.tiles import (
    Factor,
    Factors,
    TileStack,
    blend,
    dot,
    factor_at,
    inner,
    lane_of,
    tile_at,
    time_sign,
)
from dist_rte.triples import HEAD

# In place of a block's index, for an optional block that the model does not have.
NO_BLOCK = -1


class RelationTiles(NamedTuple):
    """One relation's parameters inside a kernel, with one tile for each of its blocks."""

    values: TileStack  # every lane holds the same row
    gradients: TileStack  # each lane accumulates the gradient from the entities in that lane
    prepared: Tile  # what `Transform.prepare` computes; twice as long as the widest block


class Transform(Protocol):
    """A relation transform that the kernels can train and rank with.

    It must be a `with_methods` NamedTuple.
    """

    def prepare(self, relation: RelationTiles) -> None:
        """Compute into `relation.prepared` whatever depends on the relation alone.

        It runs once for each chunk.
        """

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        """Return whether the relation transforms the entities on this side.

        If not, they are compared as stored.
        """

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        """Write the transform of the embeddings `row` to `point`,
        and to `saved` whatever `backward` will need.

        It is called only for a side that the transform `applies_to`. `saved` has `transform_saved_size`
        registers.
        """

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        """Turn `gradient`, in place, from that of the transformed points into that of the embeddings `row`.

        Also add the gradient of the relation's parameters to `relation.gradients`. On a hyperbolic factor
        all these gradients are with respect to the Minkowski inner product, so their first coordinate has the
        opposite sign to autograd's. A transform for flat space can ignore that.
        """


def transform_saved_size(factors: int, width: int) -> int:
    """Return how many registers a transform may save for its backward pass.

    It is what the largest, `RotateShiftAttract`, needs. Raise it for a transform that saves more.
    """
    return 2 * width + 4 * factors + 1


@with_methods
class Identity(NamedTuple):
    """The transform of `unstructured`, which leaves both sides as they are."""

    unused: int = 0  # `with_methods` needs a field

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return False

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        pass

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        pass


@with_methods
class Translation(NamedTuple):
    """TransE's transform, which adds the relation's vector to the head."""

    vector: int

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return side == HEAD

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        vector = tile_at(relation.values, self.vector)
        for c in range(factors.width):
            point[c] = row[c] + vector[c]

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        d_vector = tile_at(relation.gradients, self.vector)
        for c in range(factors.width):
            d_vector[c] += gradient[c]


@with_methods
class Multiplication(NamedTuple):
    """The transform of DistMult, ComplEx and Analogy,
    which multiplies the head by the relation's weights, element by element.
    """

    weights: int
    # How many coordinates are real numbers. The rest are complex: their real parts, and then their imaginary
    # parts.
    reals: int

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return side == HEAD

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        weights, half = tile_at(relation.values, self.weights), (factors.width - self.reals) // 2
        for c in range(self.reals):
            point[c] = weights[c] * row[c]
        for re in range(self.reals, self.reals + half):
            im = re + half
            point[re] = weights[re] * row[re] - weights[im] * row[im]
            point[im] = weights[re] * row[im] + weights[im] * row[re]

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        weights, d_weights = tile_at(relation.values, self.weights), tile_at(relation.gradients, self.weights)
        half = (factors.width - self.reals) // 2
        for c in range(self.reals):
            d_weights[c] += gradient[c] * row[c]
            gradient[c] *= weights[c]
        for re in range(self.reals, self.reals + half):
            im = re + half
            d_re, d_im = gradient[re], gradient[im]
            d_weights[re] += d_re * row[re] + d_im * row[im]
            d_weights[im] += d_im * row[re] - d_re * row[im]
            gradient[re] = d_re * weights[re] + d_im * weights[im]
            gradient[im] = d_im * weights[re] - d_re * weights[im]


@with_methods
class Attraction(NamedTuple):
    """Riemannian TransE's transform, which moves an entity a distance |length| along
    the geodesic towards a target point.

    It moves the head if the relation's length is positive or zero, and otherwise the tail.
    """

    length: int
    target: int

    def prepare(self, relation: RelationTiles) -> None:
        pass

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return _is_attracted(self, side, relation)

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        length, target = tile_at(relation.values, self.length)[0], tile_at(relation.values, self.target)
        _move(factors, length, target, row, saved, point)

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        length, target = tile_at(relation.values, self.length)[0], tile_at(relation.values, self.target)
        d_length = tile_at(relation.gradients, self.length)
        d_target = tile_at(relation.gradients, self.target)
        d_length[0] += _move_backward(factors, length, target, row, saved, gradient, d_target)


@inlined
def _is_attracted(attraction: Attraction, side: int, relation: RelationTiles) -> bool:
    """Return whether this is the side that the relation moves: the head, unless its length is negative."""
    return (lane_of(tile_at(relation.values, attraction.length), 0, 0) >= 0) == (side == HEAD)


@with_methods
class RotateShiftAttract(NamedTuple):
    """The transform of `rte-rot`, which rotates and shifts the head,
    and then applies `Attraction` to the side that it moves.

    For the backward pass it saves the rotated head, then the shifted head, and then what `Attraction` saves.
    """

    attraction: Attraction
    angles: int
    shift: int
    stretch: int  # the factors by which the head's coordinates are first multiplied, or `NO_BLOCK`
    planes: np.ndarray  # [angles, 2]: the pair of coordinates that each angle rotates

    def prepare(self, relation: RelationTiles) -> None:
        angles = tile_at(relation.values, self.angles)
        for index in range(len(self.planes)):
            cos, sin = angles[index].cos(), angles[index].sin()
            relation.prepared[2 * index], relation.prepared[2 * index + 1] = cos, sin

    def applies_to(self, side: int, relation: RelationTiles) -> bool:
        return side == HEAD or _is_attracted(self.attraction, side, relation)

    def forward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, point: Tile
    ) -> None:
        if side == HEAD:
            stretches = self.stretch != NO_BLOCK
            for c in range(factors.width):
                saved[c] = row[c] * tile_at(relation.values, self.stretch)[c] if stretches else row[c]
            _rotate(self.planes, relation.prepared, saved)
            row = saved + factors.width if _is_attracted(self.attraction, side, relation) else point
            _shift(factors, tile_at(relation.values, self.shift), saved, row)
        if _is_attracted(self.attraction, side, relation):
            self.attraction.forward(factors, relation, side, row, saved + 2 * factors.width, point)

    def backward(
        self, factors: Factors, relation: RelationTiles, side: int, row: Tile, saved: Tile, gradient: Tile
    ) -> None:
        if _is_attracted(self.attraction, side, relation):
            start = saved + factors.width if side == HEAD else row
            self.attraction.backward(factors, relation, side, start, saved + 2 * factors.width, gradient)
        if side == HEAD:
            to, d_to = tile_at(relation.values, self.shift), tile_at(relation.gradients, self.shift)
            _shift_backward(factors, to, saved, gradient, d_to)
            _rotate_backward(
                self.planes, relation.prepared, saved, gradient, tile_at(relation.gradients, self.angles)
            )
            for c in range(factors.width * (self.stretch != NO_BLOCK)):
                tile_at(relation.gradients, self.stretch)[c] += gradient[c] * row[c]
                gradient[c] *= tile_at(relation.values, self.stretch)[c]


@routine
def _move(factors: Factors, length: Lanes, target: Tile, row: Tile, saved: Tile, point: Tile) -> None:
    """Set `point` to `row` moved a distance |length| along the geodesic towards `target`,
    stopping there on arrival.

    In each factor the result is a weighted sum of `row` and `target`. `saved` gets what `geodesic_distance`
    saves, and then the two weights of each factor.
    """
    weights = saved + 2 * factors.size + 1
    share = share_of_way(length.abs(), geodesic_distance(factors, row, target, saved))
    for index in range(factors.size):
        factor = factor_at(factors, index)
        row_weight, target_weight = geodesic_weights(saved[arc_at(index)], share, factor.curvature)
        weights[2 * index], weights[2 * index + 1] = row_weight, target_weight
        blend(point, row_weight, row, target_weight, target, factor)


@routine
def _move_backward(
    factors: Factors, length: Lanes, target: Tile, row: Tile, saved: Tile, gradient: Tile, d_target: Tile
) -> Lanes:
    """The backward pass of moving q (`row`) a distance |l| towards p (`target`). Returns the gradient of l.

    `gradient` turns from that of the moved point into that of q, and p's gradient is added to `d_target`.

    With d = d(q, p), the move covers the share s = min(|l| / d, 1) of the way. In a factor where q and p are
    a apart, and whose sine and cosine are S and C, the moved point is

        v·q + w·p,   v = S((1-s)a) / S(a),   w = S(sa) / S(a).

    A gradient u reaches q and p directly through these weights, and also through a and s:

        ∂v/∂a = ((1-s) C((1-s)a) - v C(a)) / S(a)     ∂v/∂s = -a C((1-s)a) / S(a)
        ∂w/∂a = (s C(sa) - w C(a)) / S(a)             ∂w/∂s =  a C(sa) / S(a)

    weighted by <u, q> and <u, p>. The gradient of a with respect to q is (q - p) / S(a).
    """
    weights = saved + 2 * factors.size + 1
    share = share_of_way(length.abs(), saved[0])
    d_share = full_like(row, 0)
    for index in range(factors.size):
        factor = factor_at(factors, index)
        arc = regular_arc(saved[arc_at(index)], factor.curvature)
        inverse = 1 / sine(arc, factor.curvature)
        d_v, d_w = inner(gradient, row, factor) * inverse, inner(gradient, target, factor) * inverse
        behind = d_v * cosine((1 - share) * arc, factor.curvature)
        ahead = d_w * cosine(share * arc, factor.curvature)
        whole = (d_v * weights[2 * index] + d_w * weights[2 * index + 1]) * cosine(arc, factor.curvature)
        d_share += arc * (ahead - behind)
        # The saved arc is no longer needed, so its register now holds this factor's coefficient of (q - p).
        saved[arc_at(index)] = ((1 - share) * behind + share * ahead - whole) * inverse

    inverse_distance = 1 / saved[0].clamp_min(SHORT_ARC)
    d_reach = where(share < 1, d_share * inverse_distance, 0)
    for index in range(factors.size):
        apart = saved[arc_at(index)] - d_reach * share * inverse_distance * saved[arc_over_sine_at(index)]
        _to_ends(factor_at(factors, index), row, target, weights + 2 * index, apart, gradient, d_target)
    return where(length < 0, -d_reach, d_reach)


@inlined
def _far_to_ends(
    factor: Factor, row: Tile, target: Tile, weights: Tile, apart: Lanes, gradient: Tile, d_target: Tile
) -> None:
    for c in range(factor.start, factor.stop):
        d_target[c] += weights[1] * gradient[c]
        gradient[c] *= weights[0]
    chord_backward(factor, row, target, apart, gradient, d_target)


@with_far_form(_far_to_ends)
def _to_ends(
    factor: Factor, row: Tile, target: Tile, weights: Tile, apart: Lanes, gradient: Tile, d_target: Tile
) -> None:
    """Pass a moved point's gradient to `row` and `target`, by their two `weights` and through their chord.

    `apart` is the derivative with respect to half the squared chord.
    """
    row_weight, target_weight = weights[0], weights[1]
    for c in range(factor.start, factor.stop):
        term = apart * (row[c] - target[c])
        d_target[c] += target_weight * gradient[c] - term
        gradient[c] = row_weight * gradient[c] + term


@routine
def _rotate(planes: np.ndarray, cos_sin: Tile, point: Tile) -> None:
    """Apply Givens rotations to `point` in place.

    `cos_sin` holds a cosine and a sine for each pair in `planes`.
    """
    for index in range(len(planes)):
        i, j, cos, sin = planes[index, 0], planes[index, 1], cos_sin[2 * index], cos_sin[2 * index + 1]
        point[i], point[j] = cos * point[i] - sin * point[j], sin * point[i] + cos * point[j]


@routine
def _rotate_backward(planes: np.ndarray, cos_sin: Tile, point: Tile, gradient: Tile, d_angles: Tile) -> None:
    """The backward pass of Givens rotations: rotate `gradient` back in place, and add to `d_angles`.

    `point` must be the rotated point. It is rotated back too, which recovers the input of each rotation.
    """
    for index in range(len(planes) - 1, -1, -1):
        i, j, cos, sin = planes[index, 0], planes[index, 1], cos_sin[2 * index], cos_sin[2 * index + 1]
        x, y, dx, dy = point[i], point[j], gradient[i], gradient[j]
        d_angles[index] += dy * x - dx * y
        point[i], point[j] = cos * x + sin * y, cos * y - sin * x
        gradient[i], gradient[j] = cos * dx + sin * dy, cos * dy - sin * dx


@routine
def _shift(factors: Factors, to: Tile, x: Tile, out: Tile) -> None:
    """Set `out` to x under the isometry that moves the origin along a geodesic to `to`:
    x + to in flat space.
    """
    for index in range(factors.size):
        first, stop, curvature = factor_at(factors, index)
        amount = full_like(x, 1)
        if curvature != 0:
            along = dot(to, x, first + 1, stop)
            amount = x[first] - shift_bend(to[first], curvature) * along
            out[first] = to[first] * x[first] - curvature * along
        for c in range(first + abs(curvature), stop):
            out[c] = x[c] + amount * to[c]


@routine
def _shift_backward(factors: Factors, to: Tile, x: Tile, gradient: Tile, d_to: Tile) -> None:
    """The backward pass of the isometry that moves the origin to `to`, applied to x.

    It turns `gradient`, in place, from that of the result into that of x, and adds the gradient of `to` to
    `d_to`.
    """
    for index in range(factors.size):
        factor = factor_at(factors, index)
        first, stop, curvature = factor
        amount, d_along = full_like(x, 1), full_like(x, 0)
        if curvature != 0:
            sign, bend = time_sign(factor), shift_bend(to[first], curvature)
            along, d_amount = dot(to, x, first + 1, stop), dot(to, gradient, first + 1, stop)
            amount, d_along = x[first] - bend * along, -gradient[first] - bend * d_amount
            d_to[first] += gradient[first] * x[first] + bend * bend * along * d_amount
            gradient[first] = gradient[first] * to[first] + sign * d_amount
        for c in range(first + abs(curvature), stop):
            d_to[c] += amount * gradient[c] + d_along * x[c]
            gradient[c] += d_along * to[c]
