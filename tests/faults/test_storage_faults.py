import signal
import subprocess

import pytest

from dist_rte.errors import StorageError, TransientError
from dist_rte.inference.status import status
from dist_rte.training.events import Saved
from harness.digest import parameters_digest
from tests.checkpoint.runs import once, run_at, trained


class SmallDisk:
    """A tmpfs in a mount namespace of its own, so that it ends with the test."""

    def __init__(self, shell, mount_point):
        self._shell, self._mount_point = shell, mount_point
        self.path = f"/proc/{shell.pid}/root{mount_point}"

    def do(self, command):
        print(f"{command} {self._mount_point}; echo $?", file=self._shell.stdin, flush=True)
        return self._shell.stdout.readline() == "0\n"

    def fill(self):
        self.do("fill() { cat /dev/zero >$1/filler 2>/dev/null; }; fill")

    def free(self):
        self.do("free() { rm $1/filler; }; free")

    def protect(self):
        assert self.do("mount -o remount,ro")

    def unprotect(self):
        assert self.do("mount -o remount,rw")


@pytest.fixture
def disk(tmp_path):
    command, pipe = ["unshare", "--map-root-user", "--mount", "sh"], subprocess.PIPE
    if subprocess.run([*command, "-c", "true"]).returncode:
        pytest.skip("cannot make a mount namespace")
    (tmp_path / "disk").mkdir()
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as shell:
        disk = SmallDisk(shell, tmp_path / "disk")
        assert disk.do("mount -t tmpfs -o size=2m tmpfs")
        yield disk


@pytest.mark.parametrize(
    ("harm", "repair", "message"),
    [
        (SmallDisk.fill, SmallDisk.free, "No space left"),
        (SmallDisk.protect, SmallDisk.unprotect, "Read-only"),
    ],
)
def test_a_refused_write_is_a_clear_error_and_the_last_checkpoint_is_whole(data, disk, harm, repair, message):
    out = f"{disk.path}/run"
    # In the middle of a job, and then at the start of one.
    for watch in (once(Saved, lambda: harm(disk)), None):
        with pytest.raises(StorageError, match=f"cannot write {out}/.*{message}"):
            trained(data, out, watch, checkpoint_every_epochs=1)
    assert [each["verified"] for each in status(run_at(out))["checkpoints"]] == [True]
    assert len(run_at(out).checkpoint_folders()) == 1

    repair(disk)
    assert trained(data, out)["resumed_from_epoch"] == 1


def test_a_missing_bucket_is_a_clear_error(data, minio):
    with pytest.raises(StorageError, match="cannot write s3://no-such-bucket/run"):
        trained(data, "s3://no-such-bucket/run")


@pytest.fixture
def freeze(minio):
    yield lambda: minio.process.send_signal(signal.SIGSTOP)
    minio.process.send_signal(signal.SIGCONT)


def test_a_stalled_store_is_noticed_and_the_job_goes_on_when_it_wakes(
    data, out, s3_url, minio, freeze, caplog
):
    def wake(record):
        minio.process.send_signal(signal.SIGCONT)
        return True

    caplog.set_level("WARNING", "dist_rte")
    caplog.handler.addFilter(wake)
    try:
        trained(data, s3_url, once(Saved, freeze), checkpoint_every_epochs=1, stall_seconds=2)
    finally:
        caplog.handler.removeFilter(wake)
    trained(data, out)
    assert "no answer for 2 seconds" in caplog.text
    assert parameters_digest(run_at(s3_url)) == parameters_digest(run_at(out))


def test_a_store_that_stays_silent_ends_the_job(data, s3_url, freeze):
    with pytest.raises(TransientError, match=r"no answer for 2 seconds\. Gave up after 1 retries"):
        trained(data, s3_url, once(Saved, freeze), checkpoint_every_epochs=1, stall_seconds=2, retries=1)
