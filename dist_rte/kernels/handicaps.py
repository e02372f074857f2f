"""What is added to the dissimilarities of one side's negatives, before the loss sees them.

Lane i of `handicaps[j * height + t]` is for negative j and triple i of tile t.
"""

from dist_rte.formulas.losses import HIDDEN
from dist_rte.kernels.jit import routine
from dist_rte.kernels.lanes import WIDTH, splat
from dist_rte.kernels.losses import Loss
from dist_rte.kernels.memory import Tile, address, as_floats, load_some
from dist_rte.kernels.plan import Plan, negatives_start
from dist_rte.kernels.slots import UNUSED, Layout, Slots, negative_slot


@routine
def offset_boosts(plan: Plan, chunk: int, layout: Layout, side: int, loss: Loss, handicaps: Tile) -> None:
    """Start from the temperature times how much more the sampler favoured a negative than the answer.

    The own negative follows the others.
    """
    count, copies, is_mixed = layout.negatives[side], layout.copies, len(plan.negative_boosts)
    drawn = address(plan.negative_boosts) + (
        negatives_start(plan, chunk) + side * layout.negatives[0] * copies
    )
    answers = address(plan.answer_boosts) + (side * len(plan.triples) + plan.chunks[chunk, 0])
    for tile in range(layout.height):
        start = tile * WIDTH
        boost = answer = load_some(answers + start, layout.size - start) if is_mixed else splat(0)
        for j in range(count):
            if is_mixed:
                boost = (
                    splat(drawn[j])
                    if layout.shared
                    else load_some(drawn + (j * copies + start), copies - start)
                )
            handicaps[j * layout.height + tile] = loss.temperature * (boost - answer)
        handicaps[count * layout.height + tile] = loss.temperature * (loss.own_boost - answer)


@routine
def hide_true_negatives(layout: Layout, slots: Slots, side: int, handicaps: Tile) -> None:
    """Those that give one of the chunk's own triples."""
    span = layout.height * WIDTH
    answers, anchors = side * span, (1 - side) * span
    for slot in range(2 * span):
        slots.marks[slot] = UNUSED
    for j in range(layout.negatives[side]):
        flags = as_floats(handicaps + j * layout.height)
        for copy in range(layout.copies):
            slot = negative_slot(layout, side, j) + copy
            if slots.first[slot] >= 2 * span:
                continue  # the usual case: the entity is in none of the chunk's triples
            for i in range(layout.size):
                if slots.first[answers + i] == slots.first[slot]:
                    slots.marks[slots.first[anchors + i]] = slot
            for i in range(copy, layout.size if layout.shared else copy + 1):
                if slots.marks[slots.first[anchors + i]] == slot:
                    flags[i] = HIDDEN
