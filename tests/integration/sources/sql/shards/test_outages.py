"""A follower goes on while the server of some shards is down, and catches up with it afterwards."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.integration.sources.sql.shards.conftest import create, sharded
from tests.support.following import Following, is_right
from tests.support.outage import Outage

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.slow]
LOG = {"binlog": True}
CLOCKS = {"updated_at": "at"}


@pytest.fixture
def outage(ferry, other):
    with closing(Outage(other.connection)) as proxy:
        ferry.connections.fields["other"] = proxy.connection
        yield proxy


@pytest.fixture
def define(db, other, outage, ferry):
    """The first two shards are on the server that will be down."""
    create(other, [0, 1])
    create(db, [2, 3])

    def define(feed, target=None):
        source = sharded(3, conn_id=["other", "source"], spread=True, **feed)
        ferry.define(source, target, follow=True if feed is LOG else "1s", max_rejects=5).run()

    return define


def is_blocked(follower):
    return "'other'" in (follower.heartbeat().blocked or "")


def recover(follower, outage):
    outage.end()
    follower.catch_up()
    follower.until(lambda: not follower.heartbeat().blocked)
    assert follower.causes == []


@pytest.mark.parametrize("kind", ["refuse", "hang"])
def test_a_key_that_may_have_moved_waits(db, other, outage, define, ferry, values, kind):
    define(LOG)
    with Following(ferry) as follower:
        follower.catch_up()
        getattr(outage, kind)()
        began = datetime.now(UTC)
        other.run("INSERT INTO o_0 (id, v) VALUES (202, 7); UPDATE o_1 SET v = 2 WHERE id = 101")
        db.run("DELETE FROM o_2 WHERE id IN (202, 203); INSERT INTO o_3 (id, v) VALUES (1, 9)")
        db.run("UPDATE o_2 SET v = 1 WHERE id = 201")
        db.fill("o_3 (id, v)", 300, "1000 + n, 3")
        follower.until(lambda: (values()["201"], values().get("1300")) == (1, 3) and is_blocked(follower))
        reports = len(follower.reports)
        follower.until(lambda: len(follower.reports) > reports + 1)
        assert [values()[id] for id in ("101", "202", "203")] == [0, 0, 0]
        assert ferry.live().position.as_of < began
        recover(follower, outage)
        assert [values().get(id) for id in ("101", "202", "203")] == [2, 7, None]
        assert list(ferry.rejects()) == ["1"]


@pytest.mark.parametrize(("kind", "feed"), [("refuse", LOG), ("hang", LOG), ("hang", CLOCKS)])
def test_it_starts_during_an_outage(db, other, outage, define, ferry, values, kind, feed):
    define(feed)
    before = ferry.live().position
    getattr(outage, kind)()
    other.run("UPDATE o_0 SET v = 2 WHERE id = 1")
    # The second follower finds the deletion only if the first has left the position before it.
    db.run("DELETE FROM o_3 WHERE id = 303" if feed is LOG else "DO 0")
    for value in (1, 2):
        with Following(ferry) as follower:
            db.run(f"UPDATE o_2 SET v = {value} WHERE id = 201")
            follower.until(lambda value=value: values()["201"] == value and is_blocked(follower))
            position = ferry.live().position
            assert (position.source["at"]["other"], position.as_of) == (
                before.source["at"]["other"],
                before.as_of,
            )
            assert "303" in values()
            if value == 2:
                recover(follower, outage)
    assert (values()["1"], is_right(ferry)) == (2, True)


def test_ids_that_name_the_shard_are_deleted_meanwhile(db, outage, define, ferry, values):
    define(LOG, {"id": "{shard}-{id}"})
    with Following(ferry) as follower:
        follower.catch_up()
        outage.hang()
        follower.until(lambda: is_blocked(follower))
        db.run("DELETE FROM o_2 WHERE id = 202")
        follower.until(lambda: len(values()) == 11)
        recover(follower, outage)
    assert is_right(ferry)
