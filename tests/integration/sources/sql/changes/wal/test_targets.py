"""Each kind of target that is written in place keeps the leases beside its state."""

import pytest

from tests.contract.kits import kafka, table
from tests.integration.sources.sql.changes.wal.conftest import wal
from tests.support.ferry import Ferry
from tests.support.following import Following

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "kit", [table.TARGETS["mysql-table"], kafka.TARGETS["kafka"]], ids=["table", "kafka"]
)
def test_deletes_arrive_by_overlapping_syncs_and_by_the_follower(db, name, tmp_path, kit):
    db.run("CREATE TABLE p (id int PRIMARY KEY, name text); CREATE PUBLICATION rowferry FOR TABLE p")
    db.fill("p", 6, "n, 'a'")
    with kit(name, tmp_path) as (target, outlet, read):

        def held():
            return {int(row["id"]) for row in read()}

        ferry = Ferry(name, tmp_path, db.connection, outlet, target).define(wal(), follow=True)
        ferry.run()
        db.run("DELETE FROM p WHERE id = 1")
        early = ferry.start("sync")
        db.run("DELETE FROM p WHERE id = 2")
        assert ferry.run("sync").total.deleted == 2
        assert early.finish().mode == "sync"
        with Following(ferry) as follower:
            db.run("DELETE FROM p WHERE id = 3")
            follower.until(lambda: held() == {4, 5, 6})
        assert (follower.causes, ferry.run().mode) == ([], "sync")
