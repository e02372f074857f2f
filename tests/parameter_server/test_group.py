import errno
import os
import threading

import numpy as np
import pytest

from dist_rte.training.events import DriverChannel
from harness.threads import run_on_threads


@pytest.mark.parametrize("call", ["sched_getscheduler", "sched_setscheduler"])
def test_workers_communicate_in_a_sandbox_that_refuses_scheduler_calls(monkeypatch, call):
    def refuse(*arguments):
        raise OSError(errno.EINVAL, "Invalid argument")

    def add_ranks(group, channel):
        return group.sum(np.array([group.rank + 1.0])).item()

    monkeypatch.setattr(os, call, refuse, raising=False)
    assert run_on_threads(add_ranks, 2, DriverChannel(print, threading.Event())) == [3, 3]
