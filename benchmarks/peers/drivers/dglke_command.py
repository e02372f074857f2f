"""Run DGL-KE's training command with settings that reach MRR .29 on FB15k-237. Runs on Python 3.7.

It prints when training ended, and the MRR that DGL-KE then finds on a quarter of the test split.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
import sys
import time
from typing import Any

import dglke.train
from dglke_training import run_command, steps_for

EPOCHS, BATCH = 42, 4096


def train_and_test(processes: int) -> tuple[float, float]:
    ends, start_process = [], dglke.train.mp.Process

    def noting_the_first_test(target: Any, args: Any) -> Any:
        if target is dglke.train.test_mp:
            ends.append(time.time())
        return start_process(target=target, args=args)

    dglke.train.mp.Process = noting_the_first_test
    options = ["-adv", "--gamma=8", "--lr=0.1", "--test", "--eval_percent=0.25", "--batch_size_eval=16"]
    with contextlib.redirect_stdout(io.StringIO()) as log:
        run_command("TransE_l2", 128, 64, processes, BATCH, EPOCHS * steps_for(BATCH * processes), options)
    return ends[0], float(re.search(r"MRR ?: (\S+)", log.getvalue()).group(1))


if __name__ == "__main__":
    print(json.dumps(train_and_test(**json.loads(sys.argv[1]))))
