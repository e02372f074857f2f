"""The frame that every model fits: f(h, r, t) = D(H_r(h), T_r(t)), low for true triples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import torch
from torch import Tensor

from dist_rte.geometry import Product
from dist_rte.settings import ModelSettings

# The sides of a triple. The other side is `1 - side`, and its column in an array of triples is `2 * side`.
HEAD, TAIL = 0, 1

# A global block has one row, which all triples share.
Scope: TypeAlias = Literal["entity", "relation", "global"]
# Values by block name, each [..., width]. Leading axes broadcast.
Rows: TypeAlias = Mapping[str, Tensor]


@dataclass(frozen=True)
class Block:
    """A named parameter. Store, optimizer, checkpoint and export know blocks, and no model."""

    name: str
    scope: Scope
    manifold: Product
    dtype: torch.dtype = torch.float32


class Model(ABC):
    """A model holds no parameters: it is given the rows that it needs."""

    default_manifold: ClassVar[str]

    def __init__(self, manifold: Product, settings: ModelSettings) -> None:
        self.manifold = manifold
        self.settings = settings

    @abstractmethod
    def blocks(self) -> list[Block]: ...

    @abstractmethod
    def launch(self, side: int, entity: Rows, relation: Rows) -> Tensor:
        """Where the relation takes an entity that stands on this side. `relation` has the global rows too."""

    def dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """Between launched points: [..., width] twice -> [...]. It is symmetric."""
        return self.manifold.dist(x, y)

    def cross_dissimilarity(self, x: Tensor, y: Tensor) -> Tensor:
        """The same for all pairs: [..., m, width], [..., n, width] -> [..., m, n]."""
        return self.manifold.cdist(x, y)

    def initial_rows(self, block: Block, count: int, generator: torch.Generator) -> Tensor:
        return block.manifold.random(count, self.settings.init_spread, generator)

    def orient(self, relations: Rows, more_heads: Tensor) -> None:  # noqa: B027
        """Adapt the initial relations, in place, to whether each has more distinct heads than tails."""

    def score(self, head: Rows, relation: Rows, tail: Rows) -> Tensor:
        """What users see: higher is more likely."""
        return -self.dissimilarity(self.launch(HEAD, head, relation), self.launch(TAIL, tail, relation))
