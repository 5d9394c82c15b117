"""One follower for several jobs."""

import copy

import pytest

from tests.support.connections import LocalConnections
from tests.support.following import Following, has, is_right

pytestmark = pytest.mark.engines("opensearch")


@pytest.fixture
def other(job, engine, name, db):
    """A job on the same tables, whose target does not lie behind the proxy."""
    ferry = copy.copy(job)
    ferry.name = f"{name}_b"
    ferry.connections = LocalConnections(source=db.connection, target=engine.connection)
    return ferry.define({"table": "p", "binlog": True}, {"name": ferry.name}, follow=True)


def test_one_jobs_trouble_holds_no_other(db, job, other, values, engine, proxy):
    job.run(), other.run()

    def others_value():
        return engine.documents(other.name)["1"]["v"]

    with Following(job, other) as follower:
        follower.until(lambda: len({position.token for _, position in follower.reports}) > 1)
        forward, proxy.rule = proxy.rule, lambda request: (503, b"{}")
        db.run("UPDATE p SET v = 1 WHERE id = 1")
        follower.until(lambda: others_value() == 1)
        proxy.rule = forward
        follower.until(has(values, 1, 1))

        db.run("RENAME TABLE c TO gone; UPDATE p SET v = 2 WHERE id = 1")
        follower.until(lambda: others_value() == 2 and not job.status().health.is_healthy)
        assert other.status().health.is_delivering
        db.run("RENAME TABLE gone TO c")
        follower.until(has(values, 1, 2))
        del follower.jobs()[other.name]
        follower.until(lambda: other.status().health.follower == "stopped")
    assert is_right(job)
