import json
import os
import signal
import sys

import pytest

from dist_rte.inference.status import status
from harness.digest import parameters_digest
from harness.driver import SAVED, DriverProcess
from harness.processes import is_gone, run, user_environment, wait_until
from harness.ray_nodes import workers_under
from tests.checkpoint.runs import TINY, run_at, trained

ENDLESS = TINY | {"workers": 2, "epochs": 10**6}


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """What two `fit` calls did in a network namespace with a way out, which leads nowhere."""
    command = ["unshare", "--map-root-user", "--net"]
    if run(*command, "ip", "link", "set", "lo", "up", check=False).returncode:
        pytest.skip("cannot make a network namespace")
    home = tmp_path_factory.mktemp("home")
    program = sys.executable, "-m", "tests.cluster.observed_fit"
    finished = run(*command, *program, home, environment=user_environment(home))
    return json.loads(finished.stdout) | {"home": home}


def test_the_private_cluster_listens_on_loopback_only(observed):
    assert observed["listening_on"] in (["127.0.0.1"], ["127.0.0.1", "::ffff:127.0.0.1"])


def test_the_private_cluster_calls_nowhere(observed):
    assert observed["packets_sent"] == 0
    assert observed["packets_sent_by_a_control"] > 0


def test_workers_see_the_real_home(observed):
    assert observed["workers_home"] == str(observed["home"])


def test_a_second_fit_resumes_the_first_and_both_give_the_bits_of_threads(observed, data, out):
    for epochs in (2, 4):
        trained(data, out, workers=2, epochs=epochs)
    assert parameters_digest(run_at(observed["home"] / "run")) == parameters_digest(run_at(out))


def test_fit_leaves_the_process_as_it_found_it(observed):
    assert observed["children"] == observed["changed_variables"] == []


@pytest.mark.parametrize(
    "interrupt",
    [
        pytest.param(lambda pid: os.killpg(pid, signal.SIGINT), id="ctrl-c"),
        pytest.param(lambda pid: os.kill(pid, signal.SIGTERM), id="sigterm"),
        pytest.param(lambda pid: os.killpg(pid, signal.SIGTERM), id="sigterm-to-all"),
    ],
)
def test_a_signal_saves_exits_non_zero_and_leaves_no_process(data, out, interrupt):
    with DriverProcess("train", data=data, out=out, **ENDLESS) as driver:
        driver.wait_for("epoch 2 ")
        started = driver.process.children(recursive=True)
        interrupt(driver.process.pid)
        assert driver.exit_status() == 130, driver.log
        assert "and saved" in driver.log
        assert "Traceback" not in driver.log
    assert status(run_at(out))["epochs_done"] >= 2
    wait_until(lambda: all(map(is_gone, started)), "Ray's processes to end")


def test_a_dead_worker_is_replaced_and_a_killed_driver_leaves_no_process(data, out):
    with DriverProcess("train", data=data, out=out, checkpoint_every_epochs=1, **ENDLESS) as driver:
        saved = driver.wait_for(SAVED)[1]
        workers_under(driver.process)[0].kill()
        driver.wait_for("Trying again")
        assert driver.wait_for(r"Loaded checkpoint (\S+)\n")[1] >= saved
        driver.wait_for(SAVED)
        started = driver.process.children(recursive=True)
        driver.process.kill()
        # Left to themselves, Ray's agents would stay for a minute.
        wait_until(lambda: all(map(is_gone, started)), "Ray's processes to end", seconds=30)
