"""A follower's polls hand over what has changed, and lose nothing that `lookback` is for."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.polling import tail as polling
from rowferry.sources.tail import Point
from rowferry.util.session_pool import SessionPool
from tests.contract.kits.postgres import opened
from tests.support.following import Following, is_right

KIDS = {"kids": {"table": "c", "join": {"p_id": "id"}, "value": "id", "updated_at": "at"}}
START = datetime(2025, 1, 1, 12, tzinfo=UTC)
ALL = set(range(1, 601))


def at(seconds):
    return f"'{START + timedelta(seconds=seconds):%F %T}'"


class Polls:
    """A tail on a server whose clock the test sets. A change of more than three keys is bulk."""

    def __init__(self, ctx, position):
        self._source, self._now = ctx.source, START
        self._source.root.db.now = lambda: self._now
        self._tail = self._source.tail(Point(position, START), SessionPool(), lambda: None)

    def at(self, seconds, few=3):
        """The small changes and the bulk."""
        self._now = START + timedelta(seconds=seconds)
        self.delta = self._tail.take(few, lambda tags: None)
        assert not self.delta.errors
        return {int(key[0]) for key in self.delta.keys}, self.keys_of(self.delta.bulk)

    def keys_of(self, bulk):
        return {int(key[0]) for part in bulk for keys in self._source.bulk_keys(part) for key in keys}

    def close(self):
        self._tail.close()


@pytest.fixture(params=["mysql", pytest.param("postgres", marks=pytest.mark.slow)])
def shop(request, reader):
    with opened(request.param) as db:
        time = "DATETIME" if request.param == "mysql" else "TIMESTAMP"
        db.run(f"""CREATE TABLE p (id INT PRIMARY KEY, v INT, at {time}, day DATE);
            CREATE TABLE c (id INT PRIMARY KEY, p_id INT, at {time});
            CREATE TABLE event (p_id INT, at {time})""")
        db.fill("p", 600, f"n, 0, {at(-9999)}, '2020-01-01'")
        reader.connections.fields["source"] = db.connection
        yield db


@pytest.fixture
def start(shop, reader):
    with ExitStack() as stack:

        def start(position=None, **more):
            ctx = stack.enter_context(
                reader.define({"type": "sql", "table": "p", "updated_at": "at"} | more).open()
            )
            return stack.enter_context(closing(Polls(ctx, position or START.isoformat())))

        yield start


def after_a_large_update(shop, polls):
    shop.run(f"UPDATE p SET v = 1, at = {at(0)}")
    assert polls.at(1) == (set(), ALL)
    polls.at(5)
    assert polls.at(6) == (set(), set())
    return polls


def test_a_large_update_is_not_handed_over_by_every_poll(shop, start):
    polls = after_a_large_update(shop, start())
    shop.run(f"UPDATE p SET at = {at(7)} WHERE id = 5")
    assert [polls.at(second)[0] for second in (7, 8, 9, 10)] == [{5}, {5}, {5}, set()]
    assert polls.at(299) == (set(), set())


def test_late_commits_of_rows_children_and_changed_queries(shop, start, reader):
    reader.write("sql/events.sql", "SELECT p_id FROM event WHERE at >= @since")
    shop.run(f"INSERT INTO c VALUES (1, 2, {at(-50)}); INSERT INTO event VALUES (3, {at(-50)})")
    polls = after_a_large_update(shop, start(children=KIDS, changed=["events.sql"]))
    shop.run(f"""UPDATE p SET at = {at(-50)} WHERE id = 1; INSERT INTO c VALUES (2, 2, {at(-50)});
        INSERT INTO event VALUES (3, {at(-50)})""")
    assert [polls.at(7), polls.at(8)] == [({1, 2, 3}, set()), (set(), set())]


def test_a_commit_that_changes_no_timestamp_is_met_in_turn_and_when_lookback_ends(shop, start):
    polls = after_a_large_update(shop, start())
    assert set().union(*(polls.at(second, few=200)[0] for second in range(7, 19))) == ALL
    assert polls.at(301) == (set(), set())
    position = polls.delta.until.position
    assert start(position).at(302) == (set(), ALL)
    assert [polls.at(302), polls.at(303)] == [(set(), ALL), (set(), set())]


def test_a_small_change_passes_the_keys_that_come_again(shop, start):
    polls = start()
    shop.run(f"UPDATE p SET at = {at(0)}")
    polls.at(0)
    shop.run(f"UPDATE p SET at = {at(1)} WHERE id = 5")
    assert polls.at(1) == ({5}, ALL - {5})


def test_a_future_time_and_a_date(shop, start):
    shop.run(f"UPDATE p SET at = {at(60)} WHERE id = 1; UPDATE p SET day = '2025-01-01' WHERE id = 2")
    polls = start(updated_at=["at", "day"])
    assert [polls.at(second)[0] for second in (10, 20, 59.5, 90, 99)] == [{2}, {2}, {1, 2}, {1, 2}, {2}]


def test_a_failed_poll_forgets_nothing_and_a_huge_one_lists_nothing(shop, start, monkeypatch):
    def fail(*_):
        raise TransientError("gone")

    polls = start()
    shop.run(f"UPDATE p SET at = {at(-50)}")
    with monkeypatch.context() as failing, pytest.raises(AssertionError, match="gone"):
        failing.setattr(polling.SourceConnection, "polled_keys", fail)
        polls.at(1)
    monkeypatch.setattr(polling, "MAX_LISTED_KEYS", 100)
    assert (polls.at(2), polls.delta.weight, polls.at(3)) == ((set(), ALL), 0, (set(), set()))


@pytest.mark.slow
@pytest.mark.engines("opensearch")
def test_a_follower_delivers_a_late_commit_that_repeats_a_timestamp(db, ferry, engine, name):
    db.run("CREATE TABLE p (id VARCHAR(9), b BINARY(2), v INT, at TIMESTAMP NULL, PRIMARY KEY (id, b))")
    db.fill("p", 3, "CONCAT('é', n), n, 0, '2020-01-01'")
    ferry.define({"table": "p", "columns": ["v"], "updated_at": "at"}, follow="1s").run()
    with Following(ferry) as follower:
        db.run("UPDATE p SET v = 1, at = NOW() - INTERVAL 1 MINUTE")
        follower.until(lambda: engine.count(name, "v:1") == 3)
        db.run("UPDATE p SET v = 2")
        follower.until(lambda: engine.count(name, "v:2") == 3)
    assert is_right(ferry)
