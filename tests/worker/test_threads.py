"""No thread fails unnoticed."""

import re
import socketserver
import threading
from pathlib import Path

import pytest

import streamnb
from streamnb.threads import SerialExecutor, start_thread
from streamnb.worker.threads import Background, Stopping, ThreadGroup
from tests.clusters import eventually


def fail(*_):
    raise ZeroDivisionError


def test_only_one_module_starts_threads():
    package = Path(streamnb.__file__).parent
    starts = re.compile(r"\bThread\(|ThreadPoolExecutor|Threading\w*(Server|MixIn)")
    assert [file for file in package.rglob("*.py") if starts.search(file.read_text())] == [package / "threads.py"]


def test_a_thread_gives_its_result_or_raises_its_failure():
    assert start_thread("sum", lambda: 1 + 1).result(60) == 2
    heard = []
    with pytest.raises(ZeroDivisionError) as caught:
        start_thread("failing", fail, heard.append).result(60)
    assert heard == [caught.value]


def test_a_failure_that_nobody_waits_for_is_logged(caplog):
    release = threading.Event()
    thread = start_thread("late", lambda: release.wait() and fail())
    assert not thread.join(0)
    thread.log_failure()
    release.set()
    eventually(lambda: "the late thread failed" in caplog.text and "ZeroDivisionError" in caplog.text)


def test_jobs_run_in_order_and_each_keeps_its_failure():
    done = []
    with SerialExecutor("jobs") as executor:
        jobs = [executor.submit(done.append, 1), executor.submit(fail), executor.submit(done.append, 2)]
    assert done == [1, 2]
    assert [bool(job.exception()) for job in jobs] == [False, True, False]


def test_a_job_that_fails_stops_its_group_though_nobody_takes_its_result():
    threads = ThreadGroup()
    Background("fits", threads, is_awaited=lambda: False, on_done=lambda: None).submit(fail)
    assert threads.stopping.wait(60)
    assert [type(error) for error in threads.failures] == [ZeroDivisionError]


def test_giving_up_at_a_stop_is_no_failure():
    def give_up():
        raise Stopping

    threads = ThreadGroup()
    assert threads.start("waiting", give_up).join(60)
    assert not threads.failures


def test_a_listener_that_fails_ends_the_worker(rig, monkeypatch):
    worker = rig.trained()
    monkeypatch.setattr(socketserver.TCPServer, "service_actions", fail)
    assert isinstance(worker.failure(), ZeroDivisionError)


def test_a_page_that_fails_is_logged_and_the_next_is_served(rig, caplog):
    worker = rig.trained()
    worker.worker.metrics.ready.set_function(fail)
    with pytest.raises(OSError):
        worker.get("/metrics")
    eventually(lambda: "the http request thread failed" in caplog.text)
    assert worker.get("/healthz") == (200, "ok\n")
