"""A follower in a thread, and checks that an index equals its source."""

import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from unittest.mock import patch

from rowferry.follow import applier, heartbeat
from rowferry.follow.follower import follow
from rowferry.follow.repairs import repair_here
from rowferry.state.records import Follower

KIDS = {"kids": {"table": "c", "join": {"p_id": "id"}, "value": "id"}}
FAMILY = {"table": "p", "binlog": True, "children": KIDS}


def is_right(ferry):
    """By an audit that needs no excuse."""
    total = ferry.run("audit").total
    assert not total.waiting, total.samples
    return True


def synced(ferry, **conf):
    """The counts of a sync that needed no reconcile, and left the index right."""
    outcome = ferry.run("sync", **conf)
    assert outcome.mode == "sync"
    assert is_right(ferry)
    return outcome.total


def has(values, id, value):
    return lambda: values().get(id) == value


class Following:
    """Used as a `with` block. It is its own host, and repairs in a thread unless told not to."""

    def __init__(self, *ferries, repairs=True):
        self._ferries = ferries
        self.repairs = repairs
        self.causes, self.reports, self.error = [], [], None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.reload()

    def __enter__(self):
        self._paces = ExitStack()
        self._paces.enter_context(patch.object(applier, "IDLE_CHECK_INTERVAL", 0.25))
        self._paces.enter_context(patch.object(heartbeat, "INTERVAL", 1.0))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._paces.close()
        if self.error:
            raise self.error

    def reload(self):
        """As if the jobs' files had been saved."""
        self._jobs = {ferry.name: ferry.context() for ferry in self._ferries}

    def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self._thread.is_alive(), self.error
            assert time.monotonic() < deadline, f"it never came: {self.reports[-1:]}"
            time.sleep(0.05)

    def heartbeat(self):
        return self.reports[-1][1].follower if self.reports else Follower(datetime.now(UTC), 0)

    def catch_up(self):
        """Wait until it has stored a position that is later than this call."""
        now = datetime.now(UTC)
        self.until(lambda: self.reports and self.reports[-1][1].as_of > now)

    def failure(self):
        self._thread.join(90)
        error, self.error = self.error, None
        return error

    def jobs(self):
        return self._jobs

    def wants_stop(self):
        return self._stop.is_set()

    def repair(self, ctx, cause):
        self.causes.append(cause)
        if self.repairs:
            repair_here(ctx, self)

    def masked(self, text):
        return text

    def report(self, job, delivered, position):
        self.reports.append((delivered, position))

    def _run(self):
        try:
            follow(self)
        except Exception as error:
            self.error = error
