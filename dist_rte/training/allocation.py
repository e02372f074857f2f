"""Allocate a worker's shard of the parameters for a run, and give it its initial values."""

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import grid_of
from dist_rte.formulas.optimizers import OPTIMIZERS
from dist_rte.models import Block, Model
from dist_rte.models.flat import flat
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.parameter_server.shard import Shard, Sizes
from dist_rte.settings import Settings
from dist_rte.training.hierarchy import hierarchy_block, lay_out
from dist_rte.training.margins.adaptive import SUMMARIES
from dist_rte.training.smoothing import smooth


def allocate(
    model: Model, graph: PreparedGraph, settings: Settings, group: WorkerGroup, remote_rows: int = 0
) -> Shard:
    """Return this worker's zeroed shard, with room for `remote_rows` entities pulled from other workers."""
    sizes = Sizes(grid_of(graph).owned_rows(group.size), graph.relations * model.directions, remote_rows)
    return Shard(stored_blocks(model, settings), OPTIMIZERS[settings.optimizer], sizes, group)


def stored_blocks(model: Model, settings: Settings) -> list[Block]:
    """Return the parameter blocks that a run stores.

    They are the model's own and, where the settings need them, the summaries for adaptive margins and the
    flags that mark frozen rows.
    """
    if settings.task == "hierarchy":
        return [hierarchy_block(model, settings)]
    flags = [Block(name, scope, flat(1), is_trained=False) for scope, name in FROZEN_FLAGS.items()]
    return model.blocks() + [SUMMARIES] * (settings.margin_policy != "fixed") + flags * settings.freeze_old


def initialise(shard: Shard, model: Model, graph: PreparedGraph, settings: Settings) -> None:
    """Fill a shard with its seeded initial values. All workers must call this together."""
    if settings.task == "hierarchy":
        lay_out(shard, model, graph.hierarchy(), settings)
        return
    more_heads = graph.relation_counts.heads >= graph.relation_counts.tails
    shard.initialise(model, settings.seed, more_heads, settings.threads or 1)
    if settings.start == "structure" and not settings.init_from:
        smooth(shard, graph)
