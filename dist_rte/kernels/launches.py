"""The launch maps of the fused models, with their gradients.

`prepare` runs once for each relation that is loaded. `launch` is called only for a side that `moves`.
`launch_back` turns the raised gradient of the launched point into that of the row, in place, and adds each
lane's share to the relation's gradient.
"""

from typing import NamedTuple

import numpy as np

from dist_rte.kernels.isometries import shift, shift_back, turn, turn_back
from dist_rte.kernels.jit import inlined, with_methods
from dist_rte.kernels.memory import Tile
from dist_rte.kernels.moves import move, move_back, move_memo_size
from dist_rte.kernels.tiles import Factors, Tiles, lane_of, tile_at
from dist_rte.models import HEAD

# The relation blocks of Riemannian TransE, which follow its length.
_POINT, _ANGLES, _SHIFT, _STRETCH = 1, 2, 3, 4


class Relation(NamedTuple):
    """Stacks with a tile for each block. All lanes hold the same row."""

    values: Tiles
    gradients: Tiles
    notes: Tile  # what `prepare` works out: twice as long as the widest block


def launch_memo_size(factors: int, width: int) -> int:
    return move_memo_size(factors) + 2 * width


@with_methods
class Translation(NamedTuple):
    """TransE adds the relation to the head."""

    filler: int = 0

    def prepare(self, relation: Relation) -> None:
        pass

    def moves(self, side: int, relation: Relation) -> bool:
        return side == HEAD

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
    ) -> None:
        for c in range(factors.width):
            point[c] = row[c] + relation.values.start[c]

    def launch_back(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, gradient: Tile
    ) -> None:
        for c in range(factors.width):
            relation.gradients.start[c] += gradient[c]


@with_methods
class Multiplication(NamedTuple):
    """The head times the relation's weights: real numbers, and then complex ones by their two parts."""

    reals: int

    def prepare(self, relation: Relation) -> None:
        pass

    def moves(self, side: int, relation: Relation) -> bool:
        return side == HEAD

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
    ) -> None:
        weights, half = relation.values.start, (factors.width - self.reals) // 2
        for c in range(self.reals):
            point[c] = weights[c] * row[c]
        for re in range(self.reals, self.reals + half):
            im = re + half
            point[re] = weights[re] * row[re] - weights[im] * row[im]
            point[im] = weights[re] * row[im] + weights[im] * row[re]

    def launch_back(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, gradient: Tile
    ) -> None:
        weights, d_weights = relation.values.start, relation.gradients.start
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
    """Riemannian TransE moves the side that the length's sign picks."""

    filler: int = 0

    def prepare(self, relation: Relation) -> None:
        pass

    def moves(self, side: int, relation: Relation) -> bool:
        return _is_attracted(side, relation)

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
    ) -> None:
        move(factors, relation.values.start[0], tile_at(relation.values, _POINT), row, memo, point)

    def launch_back(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, gradient: Tile
    ) -> None:
        target, d_target = tile_at(relation.values, _POINT), tile_at(relation.gradients, _POINT)
        length = relation.values.start[0]
        relation.gradients.start[0] += move_back(factors, length, target, row, memo, gradient, d_target)


@inlined
def _is_attracted(side: int, relation: Relation) -> bool:
    return (lane_of(relation.values.start, 0, 0) >= 0) == (side == HEAD)


@with_methods
class Isometry(NamedTuple):
    """Turn and shift the head, and then attract. The memo gets the point after each of the first two."""

    planes: np.ndarray  # [angle, its two coordinates]
    stretches: bool  # whether the head is first stretched along the axes, which is no isometry
    attraction: Attraction = Attraction()

    def prepare(self, relation: Relation) -> None:
        angles = tile_at(relation.values, _ANGLES)
        for index in range(len(self.planes)):
            relation.notes[2 * index], relation.notes[2 * index + 1] = (
                angles[index].cos(),
                angles[index].sin(),
            )

    def moves(self, side: int, relation: Relation) -> bool:
        return side == HEAD or _is_attracted(side, relation)

    def launch(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, point: Tile
    ) -> None:
        if side == HEAD:
            for c in range(factors.width):
                memo[c] = row[c] * tile_at(relation.values, _STRETCH)[c] if self.stretches else row[c]
            turn(self.planes, relation.notes, memo)
            row = memo + factors.width if _is_attracted(side, relation) else point
            shift(factors, tile_at(relation.values, _SHIFT), memo, row)
        if _is_attracted(side, relation):
            self.attraction.launch(factors, relation, side, row, memo + 2 * factors.width, point)

    def launch_back(
        self, factors: Factors, relation: Relation, side: int, row: Tile, memo: Tile, gradient: Tile
    ) -> None:
        if _is_attracted(side, relation):
            start = memo + factors.width if side == HEAD else row
            self.attraction.launch_back(factors, relation, side, start, memo + 2 * factors.width, gradient)
        if side == HEAD:
            to, d_to = tile_at(relation.values, _SHIFT), tile_at(relation.gradients, _SHIFT)
            shift_back(factors, to, memo, gradient, d_to)
            turn_back(self.planes, relation.notes, memo, gradient, tile_at(relation.gradients, _ANGLES))
            for c in range(factors.width * self.stretches):
                tile_at(relation.gradients, _STRETCH)[c] += gradient[c] * row[c]
                gradient[c] *= tile_at(relation.values, _STRETCH)[c]
