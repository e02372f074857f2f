"""The baseline: TransE in plain eager torch, with shared negatives and sparse Adagrad."""

import time

import torch
from torch.nn.functional import logsigmoid

from benchmarks.workloads import Workload

CHUNK_SIZE = 64
_MARGIN = 2.0


def time_plain(triples: torch.Tensor, workload: Workload, batch: int, epochs: int) -> float:
    """Return the positives a second after the first epoch, on the device that holds the triples."""
    device, (heads, relations, tails) = triples.device, (triples.amax(0) + 1).tolist()
    entity, relation = (
        torch.nn.Embedding(count, workload.dim, sparse=True, device=device)
        for count in (max(heads, tails), relations)
    )
    torch.sparse.check_sparse_tensor_invariants.disable()  # as by default, but without the warning
    optimizer = torch.optim.Adagrad([entity.weight, relation.weight], lr=0.25)
    usable, ends = len(triples) - len(triples) % CHUNK_SIZE, []
    for _ in range(epochs):
        order = torch.randperm(len(triples), device=device)[:usable].view(-1, CHUNK_SIZE)
        for chunks in order.split(max(1, batch // CHUNK_SIZE)):
            h, r, t = triples[chunks].unbind(-1)
            drawn = torch.randint(entity.num_embeddings, (len(chunks), workload.negatives), device=device)
            moved = entity(h) + relation(r)
            positive, negative = (moved - entity(t)).norm(dim=-1), torch.cdist(moved, entity(drawn))
            loss = -logsigmoid(_MARGIN - positive).mean() - logsigmoid(negative - _MARGIN).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the device
        ends.append(time.perf_counter())
    return usable * (epochs - 1) / (ends[-1] - ends[0])
