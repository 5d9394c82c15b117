"""The limit on rows a second, and the pauses for an overloaded database."""

from types import SimpleNamespace

import pytest

from rowferry.errors import PermanentError
from rowferry.job.loader import parse_job
from rowferry.run.loading import brake, throttle

ENDS = {"source": {"conn_id": "a", "table": "t"}, "target": {"type": "solr", "conn_id": "b", "name": "n"}}


@pytest.mark.parametrize(("splits", "rate"), [(1, 100), (2, 50), (40, 25)])
def test_the_rate_limit_is_shared_by_the_splits_that_run_at_once(monkeypatch, splits, rate):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock = Clock()
    monkeypatch.setattr(throttle, "time", clock)
    limiter = throttle.Throttle(parse_job(ENDS | {"max_rows_per_second": 100}, "job"), splits)
    for _ in range(10):
        clock.sleep(0.25)
        limiter.wait_after(limiter.page_size)
    assert 10 * limiter.page_size / clock.now == rate


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (5, "throttle: should be false, or a mapping"),
        ({"max_load": 5}, "unknown key 'max_load'"),
        ({"max_active_sessions": 0}, "throttle.max_active_sessions: should be 'auto', false, or a whole"),
        ({"max_active_sessions": True}, "should be 'auto', false, or a whole"),
        ({"max_replica_lag": 0}, "should be false, or a duration of 1s or more"),
        ({"max_replica_lag": "soon"}, "'soon' is no duration"),
        ({"max_pause": "1h"}, "5m at most"),
    ],
)
def test_a_wrong_limit_is_refused(given, said):
    with pytest.raises(PermanentError, match=said):
        parse_job(ENDS | {"throttle": given}, "job")


def test_pauses_double_up_to_the_longest_and_shrink_while_all_is_well(monkeypatch):
    monkeypatch.setattr(brake, "LOOK_INTERVAL", 0)
    answers = iter(["it is busy"] * 7 + [None] * 30 + ["it is busy"])
    source = SimpleNamespace(overload=lambda _: next(answers))
    limiter = brake.Brake(SimpleNamespace(name="job", job=parse_job(ENDS, "job"), source=source), free_rows=1)
    assert [limiter.pause_after(1) for _ in range(8)] == [0, 0.5, 1, 2, 4, 8, 10, 10]
    assert not any(limiter.pause_after(1) for _ in range(30))
    assert limiter.reason is None
    assert 0.5 <= limiter.pause_after(1) < 1
