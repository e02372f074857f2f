import os
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from dist_rte.errors import TransientError
from dist_rte.storage import Location, in_background, write_order
from harness.processes import wait_until


@contextmanager
def timed_out(file, content, monkeypatch):
    """Within this context a write has timed out just before it would land. It goes on afterwards."""
    owner, name = (os, "fsync") if file.is_local else (file.fs, "pipe_file")
    original, release, held = getattr(owner, name), threading.Event(), []

    def delayed(*arguments, **options):
        # A request that is bound to be refused, because the object exists, is let through.
        if not held and not ("IfNoneMatch" in options and file.exists()):
            held.append(threading.current_thread())
            release.wait()
        return original(*arguments, **options)

    def is_held():
        with pytest.raises(TransientError, match="no answer"):
            replace(file, patience_seconds=0.5).write(content)
        return held

    monkeypatch.setattr(owner, name, delayed)
    wait_until(is_held, "the write to be held")
    yield
    release.set()
    held[0].join()


@pytest.mark.parametrize("exists", [False, True])
def test_a_write_that_timed_out_does_not_replace_its_retry(folder, monkeypatch, exists):
    file = folder / "run.json"
    if exists:
        file.write(b"first")
    with timed_out(file, b"stale", monkeypatch):
        retry = in_background(lambda: file.write(b"retry"))
        with suppress(TimeoutError):  # It may have to wait for the stale one.
            retry.result(0.5)
    retry.result()
    assert file.read() == b"retry"
    assert folder.children() == ["run.json"]


@pytest.mark.parametrize("exists", [False, True])
def test_s3_rejects_a_late_write_after_that_of_another_process(s3_url, monkeypatch, exists):
    file = Location.of(s3_url) / "metrics.jsonl"
    if exists:
        file.write(b"first")
    with timed_out(file, b"stale", monkeypatch):
        monkeypatch.setattr(write_order, "_LOCKS", {})
        file.write(b"retry")
    assert file.read() == b"retry"


def test_an_s3_store_without_conditional_writes_gets_plain_ones(s3_url, monkeypatch):
    file = Location.of(s3_url) / "file"
    original = file.fs.pipe_file

    def unconditional(path, content, **conditions):
        if conditions:
            error = OSError("a header that you provided implies functionality that is not implemented")
            error.status = 501
            raise error
        original(path, content)

    monkeypatch.setattr(file.fs, "pipe_file", unconditional)
    for content in (b"first", b"second"):
        file.write(content)
        assert file.read() == content
