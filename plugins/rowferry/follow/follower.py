"""The follower's process: it keeps an applier for each of the host's jobs, until it is told to stop."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rowferry.errors import PermanentError, RowferryError, TransientError
from rowferry.follow import threads
from rowferry.follow.applier import Applier
from rowferry.follow.host import Host
from rowferry.run.local.gc_tuning import seldom_collecting
from rowferry.util.session_pool import SessionPool

# In seconds: how often the host is asked, and how long the end waits for the last positions to be stored.
HOST_INTERVAL = 0.1
STOP_SECONDS = 10.0
# A small change takes dozens of requests, and after each it waits this long for a thread that does bulk work.
SWITCH_INTERVAL = 0.0005


def follow(host: Host) -> None:
    """Deliver the jobs' changes until the host wants to stop. Raise once every job has failed."""
    running: dict[str, tuple[Applier, threading.Thread]] = {}
    with (
        closing(SessionPool()) as pool,
        _switching_often(),
        seldom_collecting(),
    ):
        try:
            while not host.wants_stop():
                jobs = host.jobs()
                for name in running.keys() - jobs.keys():
                    running.pop(name)[0].stop()
                for name, files in jobs.items():
                    if name in running:
                        running[name][0].offer(files, len(jobs))
                    else:
                        applier = Applier(name, host, pool)
                        applier.offer(files, len(jobs))
                        running[name] = applier, threads.start(name, applier.run)
                _raise_if_all_failed(
                    {name: applier.trouble.failure for name, (applier, _) in running.items()}
                )
                time.sleep(HOST_INTERVAL)
        finally:
            for applier, _ in running.values():
                applier.stop()
            deadline = time.monotonic() + STOP_SECONDS
            for _, thread in running.values():
                thread.join(max(0.0, deadline - time.monotonic()))


def _raise_if_all_failed(failures: dict[str, BaseException | None]) -> None:
    if not (failures and all(failures.values())):
        return
    for error in failures.values():
        if isinstance(error, Exception) and not isinstance(error, RowferryError):
            raise error
    family = (
        TransientError
        if any(isinstance(each, TransientError) for each in failures.values())
        else PermanentError
    )
    raise family("\n".join(f"Job '{name}': {error}" for name, error in failures.items()))


@contextmanager
def _switching_often() -> Iterator[None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
