"""A worker's shard for a run: its blocks, its size and its starting points."""

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.formulas.steps import OPTIMIZERS
from dist_rte.models import Block, Model
from dist_rte.models.flat import flat
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.settings import Settings
from dist_rte.store.group import Group
from dist_rte.store.shard import Shard, Sizes
from dist_rte.training.margins import SUMMARIES


def allocate(model: Model, graph: PreparedGraph, settings: Settings, group: Group, guests: int = 0) -> Shard:
    sizes = Sizes(grid_of(graph).owned_rows(group.size), graph.relations * model.directions, guests)
    return Shard(stored_blocks(model, settings), OPTIMIZERS[settings.optimizer], sizes, group)


def stored_blocks(model: Model, settings: Settings) -> list[Block]:
    flags = [Block(name, scope, flat(1), is_trained=False) for scope, name in FROZEN_FLAGS.items()]
    return model.blocks() + [SUMMARIES] * (settings.margin_policy != "fixed") + flags * settings.freeze_old


def initialise(shard: Shard, model: Model, graph: PreparedGraph, settings: Settings) -> None:
    more_heads = graph.relation_counts.heads >= graph.relation_counts.tails
    shard.initialise(model, settings.seed, more_heads, settings.threads or 1)
