"""Train gensim's PoincareModel on closure.tsv with its defaults, and save its points in the Poincaré ball.

It trains on one thread, so its time is CPU time, which leaves out reading the file.
"""

import json
import sys
import time

import numpy as np
from gensim.models.poincare import PoincareModel, PoincareRelations


def train(dim: int, epochs: int) -> float:
    pairs = list(PoincareRelations("closure.tsv"))
    started = time.process_time()
    model = PoincareModel(pairs, size=dim)
    model.train(epochs)
    seconds = time.process_time() - started
    np.savez("gensim.npz", names=model.kv.index_to_key, points=model.kv.vectors)
    return seconds


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1]))))
