"""Time DGL-KE's reader of named triples. Runs on Python 3.7."""

import time

from dglke.dataloader import get_dataset

started = time.perf_counter()
graph = get_dataset(".", "graph", "raw_udd_hrt", files=["train.tsv", "valid.tsv", "test.tsv"])
seconds = time.perf_counter() - started
print(sum(len(heads) for heads, _, _ in (graph.train, graph.valid, graph.test)) / seconds)
