"""The distinct rows among a batch's ids, without a sort, and without asking a device how many there are."""

from typing import NamedTuple

import torch
from torch import Tensor


class Distinct(NamedTuple):
    rows: Tensor
    places: list[Tensor]  # of each id in `rows`
    # With static shapes `rows` is as long as it could ever need to be, and ends in repeats. For each of its
    # entries, this has the place of the one that counts.
    originals: Tensor | None

    @classmethod
    def among(cls, ids: list[Tensor], scratch: Tensor, is_static: bool) -> "Distinct":
        """`scratch` has an int64 for each row of the table, whatever they hold."""
        flat = torch.cat([part.flatten() for part in ids])
        slots = torch.arange(len(flat), device=flat.device)
        # Any of a row's slots may win, and then stands for them all. Compiled, `scatter_` would copy
        # the whole scratch twice.
        winners = scratch.index_copy_(0, flat, slots).index_select(0, flat)
        ranks = (winners == slots).cumsum(0) - 1
        places = ranks.index_select(0, winners)
        count = min(len(flat), len(scratch)) if is_static else int(ranks[-1]) + 1
        rows = flat.new_empty(count).scatter_(0, places, flat)
        originals = slots[:count].minimum(ranks[-1]) if is_static else None
        parts = places.split([part.numel() for part in ids])
        by_part = [flat_part.view_as(part) for flat_part, part in zip(parts, ids, strict=True)]
        return cls(rows if originals is None else rows[originals], by_part, originals)

    def write(self, table: Tensor, values: Tensor) -> None:
        table.index_copy_(
            0, self.rows, values if self.originals is None else values.index_select(0, self.originals)
        )
