import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from dist_rte.cluster.activity import Activity
from harness.processes import wait_until


def test_a_slow_transfer_is_activity_until_it_stops():
    """It runs on the main thread, whose own CPU time is ignored like that of gloo's threads."""
    piece = bytes(50_000)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
        Activity(limit_seconds=3) as activity,
    ):

        def is_active_after_a_piece():
            sender.sendall(piece)
            receiver.recv(len(piece), socket.MSG_WAITALL)
            return not activity.idle_seconds()

        wait_until(activity.idle_seconds, "the process to count as idle")
        wait_until(is_active_after_a_piece, "the transfer to count", seconds=30)
        wait_until(activity.idle_seconds, "the process to count as idle again")
        sender.sendall(b"still open")
        assert receiver.recv(10) == b"still open"


def test_asking_does_not_wait_for_a_slow_look(monkeypatch):
    is_looking, release = threading.Event(), threading.Event()
    monkeypatch.setattr(Activity, "_transferred", lambda self: is_looking.set() or release.wait())
    with Activity(limit_seconds=0.6) as activity:
        is_looking.wait()
        time.sleep(0.2)
        assert activity.idle_seconds() == 0
        release.set()


def test_a_thread_that_once_asked_counts_as_working_when_another_asks():
    activity = Activity(limit_seconds=30)
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_native_id).result()
        pool.submit(activity.idle_seconds).result()
        assert thread not in activity.working_threads()
        activity.idle_seconds()
        assert thread in activity.working_threads()
