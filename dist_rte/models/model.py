"""The frame that every model fits: f(h, r, t) = D(H_r(h), T_r(t)), low for true triples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import torch
from torch import Tensor

from dist_rte.geometry import Product
from dist_rte.settings import ModelSettings, Settings

# The sides of a triple. The other side is `1 - side`, and its column in an array of triples is `2 * side`.
HEAD, TAIL = 0, 1
# By whether they are on a CPU, where temporaries should stay in cache.
_NUMBERS_AT_ONCE = {True: 1 << 18, False: 1 << 26}

# A global block has one row, which all triples share.
Scope: TypeAlias = Literal["entity", "relation", "global"]
# Values by block name, each [..., width]. Leading axes broadcast.
Rows: TypeAlias = Mapping[str, Tensor]
# Untrained blocks of width one that a run may have, by scope. No step writes a row whose flag is not zero.
FROZEN_FLAGS: dict[Scope, str] = {"entity": "frozen", "relation": "frozen_relation"}


@dataclass(frozen=True)
class Block:
    """A named parameter. Store, optimizer, checkpoint and export know blocks, and no model."""

    name: str
    scope: Scope
    manifold: Product
    dtype: torch.dtype = torch.float32
    rate: float = 1.0  # a factor on the learning rate
    is_trained: bool = True  # if not, it has no optimizer state, and only its owner writes it
    penalised: bool | None = None  # whether the regulariser counts it. By default, if it is flat.

    @property
    def is_penalised(self) -> bool:
        is_flat = self.scope != "global" and self.manifold.width == self.manifold.dim
        return is_flat if self.penalised is None else self.penalised


def without_last(point: Tensor) -> tuple[Tensor, ...]:
    """A point and the number that rides along with it. The gradients of slices would be padded and added."""
    return point.split([point.shape[-1] - 1, 1], -1)


class Model(ABC):
    """A model holds no parameters: it is given the rows that it needs."""

    # These three and `defaults_for` are explained in `settings.models.Declaration`. A built-in model gets
    # them from the table there, and a user's own model sets them in its class.
    default_manifold: ClassVar[str] = "euclidean"
    defaults: ClassVar[dict[str, Any]] = {}
    options: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        """A new dissimilarity must not keep what its parent worked out for the old one."""
        if "dissimilarity" in vars(cls) and "cross_dissimilarity" not in vars(cls):
            cls.cross_dissimilarity = cls.each_pair  # type: ignore[method-assign]
            if "options" not in vars(cls):
                cls.options -= {"margin_policy"}

    @classmethod
    def defaults_for(cls, settings: Settings, entities: int, triples: int) -> dict[str, Any]:
        """Further defaults, which follow the graph's size. They may not change the blocks' shapes."""
        return {}

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        self.manifold = manifold
        self.settings = settings
        # Relation r has the row r · directions. With reciprocal relations, the next row is its inverse.
        self.directions = 2 if settings.reciprocal else 1

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The first is the entity block named `embedding`."""

    @abstractmethod
    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        """Where the relation takes an entity that stands on this side. `relation` has the global rows too."""

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """Between launched points: [..., width] twice -> [...]. It is symmetric."""
        return self.manifold.dist(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """The same for all pairs: [..., m, width], [..., n, width] -> [..., m, n]."""
        return self.manifold.cdist(x, y)

    def each_pair(self, x: Tensor, y: Tensor) -> Tensor:
        """`cross_dissimilarity` for any dissimilarity. A matrix product is faster, where there is one."""
        if torch.compiler.is_compiling():  # which fuses the differences away
            return self.dissimilarity(x.unsqueeze(-2), y.unsqueeze(-3))
        most = _NUMBERS_AT_ONCE[x.is_cpu]
        if x.dim() == y.dim() == 3:
            chunks = max(1, most // (x[0].numel() * y.shape[1]))
            if len(x) == len(y) > chunks:
                return torch.cat(list(map(self.each_pair, x.split(chunks), y.split(chunks))))
        pieces = y.split(max(1, most // x.numel()), -2)
        return torch.cat([self.dissimilarity(x.unsqueeze(-2), piece.unsqueeze(-3)) for piece in pieces], -1)

    def penalty(self, rows: Rows) -> Tensor | float:
        """The regulariser of an entity or a relation, over the blocks that it counts: [...]."""
        power = {"l2": 1, "n3": 1.5}[self.settings.regulariser]
        return sum(
            self.squared_sizes(block.manifold.from_origin(rows[block.name])).pow(power).sum(-1)
            for block in self.blocks()
            if block.name in rows and block.is_penalised
        )

    def squared_sizes(self, values: Tensor) -> Tensor:
        """Of the numbers in a row, which may be complex."""
        return values.square()

    def relation_norms(self, relations: Rows) -> Tensor:
        """For a model that takes adaptive margins: how far each relation moves an entity."""
        raise NotImplementedError

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return block.manifold.random(count, self.settings.init_spread, generator)

    def orient(self, relations: Rows, more_heads: Tensor) -> None:  # noqa: B027
        """Adapt the initial relations, in place, to whether each has more distinct heads than tails."""

    def score(self, head: Rows, relation: Rows, tail: Rows) -> Tensor:
        """Of one direction. Higher is more likely."""
        return -self.dissimilarity(self.launch(HEAD, head, relation), self.launch(TAIL, tail, relation))
