"""A topic into an index."""

import json
import threading
import time
from contextlib import suppress
from decimal import Decimal
from unittest.mock import Mock

import pytest

from dev.stack.ports import HOST, spare_port
from rowferry.errors import PermanentError, TransientError
from tests.contract.kits.kafka import topic_named, wait_until
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.released import BEFORE_DELETES, Release
from tests.support.variants import slow

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]


@pytest.fixture
def topic(name):
    with topic_named(name) as made:
        yield made


@pytest.fixture
def ferry(name, tmp_path, topic, engine):
    made = Ferry(name, tmp_path, topic.connection, engine.connection, {"type": engine.type, "name": name})
    return made.define({"type": "kafka", "topic": name})


def versions(engine, name):
    return {id: document["v"] for id, document in engine.documents(name).items()}


@pytest.mark.needs_engine
def test_a_run_ends_at_the_planned_offsets_and_the_next_goes_on_from_them(ferry, topic, engine, name):
    topic.create(3).send(*[(n, {"v": 1}) for n in range(30)])
    run = ferry.start()
    topic.send((0, {"v": 2}), (1, None), (30, {"v": 2}))
    assert len(run.splits) == 3
    assert run.finish().total.written == 30
    assert versions(engine, name) == {str(n): 1 for n in range(30)}

    report = ferry.run()
    assert (report.mode, report.total.written, report.total.deleted) == ("sync", 2, 1)
    assert versions(engine, name) == {str(n): 1 for n in range(2, 30)} | {"0": 2, "30": 2}
    assert ferry.run().splits == 0


@pytest.mark.parametrize("page_size", [1, 3, 100])
def test_the_last_message_of_a_key_wins(ferry, topic, engine, name, page_size):
    ferry.job["page_size"] = page_size
    topic.create().send(
        *[("back", {"v": 1}), ("back", None), ("back", {"v": 2})],
        *[("gone", {"v": 1}), ("twice", {"v": 1}), ("gone", None), ("twice", {"v": 2}), ("never", None)],
    )
    ferry.run()
    assert versions(engine, name) == {"back": 2, "twice": 2}


def test_a_slow_request_is_not_overtaken_by_a_newer_version(ferry, topic, engine, name, proxy):
    overtaken = threading.Event()

    def hold_the_first_back(request):
        if request.is_bulk and b'"v":1' in request.body:
            overtaken.wait(1)
        answer = request.forward()
        if request.is_bulk and b'"v":2' in request.body:
            overtaken.set()
        return answer

    proxy.rule, ferry.job["page_size"] = hold_the_first_back, 1
    topic.create().send((1, {"v": 1}), (1, {"v": 2}))
    ferry.run()
    assert versions(engine, name) == {"1": 2}


def test_a_topic_that_is_made_again_leaves_no_older_document(ferry, topic, engine, name):
    topic.create().send((1, {"v": "old"}), (2, {"v": "old"}))
    ferry.run()
    topic.drop()
    topic.create().send((1, {"v": "new"}), (3, {"v": "new"}), (4, {"v": "new"}))
    assert ferry.run().mode == "rebuild"
    assert versions(engine, name) == dict.fromkeys("134", "new")


def test_tombstones_meet_the_guard(ferry, topic, engine, name):
    topic.create().send(*[(id, {"v": 0}) for id in range(300)])
    ferry.job["page_size"] = 50
    ferry.run()
    # Records that come and go are no loss.
    topic.send(*[(id, value) for value in ({"v": 0}, None) for id in range(1000, 1400)], (0, None))
    assert (ferry.run().total.deleted, engine.count(name)) == (1, 299)
    topic.send(*[(id, None) for id in range(200)], (299, {"v": 1}), (1, {"v": 1}))
    for _ in range(2):
        with pytest.raises(PermanentError, match="would remove 198 documents, of the 299"):
            ferry.run()
    assert (engine.count(name), versions(engine, name)["299"]) == (299, 1)
    ferry.run(allow_shrink=True)
    assert (engine.count(name), versions(engine, name)["1"]) == (101, 1)


@pytest.mark.parametrize("mode", ["rebuild", "sync", "follow"])
def test_a_key_in_two_partitions_keeps_its_latest_message(ferry, topic, engine, name, mode):
    topic.create(2).send((9, {"v": "stays"}))
    ferry.run()
    now = int(time.time() * 1000)
    topic.send((1, {"v": "new"}), (2, None), (3, {"v": "new"}), partition=0, timestamp=now)
    topic.send((1, {"v": "old"}), (2, {"v": "old"}), (3, None), partition=1, timestamp=now - 1000)
    right = {"1": "new", "3": "new", "9": "stays"}
    if mode == "follow":
        with Following(ferry) as follower:
            follower.until(lambda: versions(engine, name) == right)
    else:
        ferry.run(mode)
    assert versions(engine, name) == right


def test_a_table_adopts_its_rows_and_follows_a_topic_that_is_made_again(name, tmp_path, topic, db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE); INSERT INTO t VALUES (9, 9)")
    topic.create().send(*[(id, {"id": id, "u": id}) for id in (1, 2, 3)])
    ferry = Ferry(name, tmp_path, topic.connection, db.connection, {"type": "table", "name": "t"})
    ferry.define({"type": "kafka", "topic": name, "key": "id"}, page_size=1)
    Release(BEFORE_DELETES, tmp_path / "release").run(ferry, "ferry.run()")
    outcome = ferry.run()
    assert (outcome.mode, outcome.total.samples["leftovers"]) == ("reconcile", ["9"])
    topic.drop()
    topic.create().send((1, {"id": 1, "u": 2}), (2, {"id": 2, "u": 1}))
    ferry.run()
    assert db.run("SELECT * FROM t ORDER BY id") == [(1, 2), (2, 1), (9, 9)]


def test_a_topic_that_is_made_again_during_a_run_fails_it(ferry, topic):
    topic.create().send((1, {"v": 1}))
    run = ferry.start()
    topic.drop()
    topic.create().send((2, {"v": 1}))
    with pytest.raises(PermanentError, match="was deleted during this run"):
        run.load()


def test_a_new_partition_is_read_from_its_start(ferry, topic, engine, name):
    topic.create().send((1, {"v": 1}))
    ferry.run()
    topic.grow(2)
    topic.send((1, {"v": 2}), (2, {"v": 2}), partition=1)
    assert ferry.run().total.read == 2
    assert versions(engine, name) == {"1": 2, "2": 2}


def test_offsets_lost_to_retention_are_an_error(ferry, topic, engine, name):
    topic.create().send((0, {"v": 1}))
    ferry.run()
    topic.send(*[(n, {"v": 1}) for n in range(1, 6)])
    planned = ferry.start()
    topic.expire(0, 3)
    with pytest.raises(PermanentError, match="no longer holds offset 1"):
        planned.load()
    with pytest.raises(PermanentError, match=r"Offsets 1 to 2 of .*\[0\] were deleted by retention.*rebuild"):
        ferry.run()
    assert versions(engine, name) == {"0": 1}
    ferry.run("rebuild")
    assert versions(engine, name).keys() == {"3", "4", "5"}


def test_only_committed_transactions_are_read(ferry, topic, engine, name):
    producer = topic.create().producer(**{"transactional.id": name})
    producer.init_transactions(60)
    for key, end in [("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)]:
        producer.begin_transaction()
        topic.send((key, {"v": 1}), producer=producer)
        end()
    producer.begin_transaction()
    topic.send(("open", {"v": 1}), producer=producer)
    topic.send(("behind", {"v": 1}))
    ferry.run()
    assert versions(engine, name).keys() == {"committed"}
    producer.commit_transaction()
    wait_until(lambda: len(topic.messages()) == 3)
    ferry.run()
    assert versions(engine, name).keys() == {"committed", "open", "behind"}


@pytest.mark.slow
def test_a_range_whose_end_was_compacted_away_still_ends(ferry, topic, engine, name):
    topic.create(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0)
    topic.send(("stays", {"v": 0}), *[(1, {"v": n}) for n in range(50)])
    run = ferry.start()

    def is_compacted():
        topic.send((1, {"v": "newest"}))
        return all(key == "stays" or b"newest" in value for key, value in topic.messages())

    wait_until(is_compacted)
    assert run.finish().total.read == 1
    ferry.run()
    assert versions(engine, name) == {"stays": 0, "1": "newest"}


@pytest.mark.slow
def test_a_position_older_than_the_topics_tombstones_is_noticed(ferry, topic, engine, name):
    topic.create(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0, delete_retention_ms=1)
    topic.send(("stays", {"v": 0}), ("goes", {"v": 0}))
    ferry.run()
    # However old the position, nothing is missed while every offset has its message.
    topic.send(("stays", {"v": 1}))
    assert ferry.run().total.written == 1
    topic.send(("goes", None))

    def is_compacted():
        topic.send(("stays", {"v": 2}))
        return "goes" not in dict(topic.messages())

    wait_until(is_compacted)
    with pytest.raises(PermanentError, match=r"may have lost deletions: offset 3 .*delete\.retention\.ms"):
        ferry.run()
    ferry.run("rebuild")
    assert versions(engine, name) == {"stays": 2}


def test_bad_messages_are_named_and_the_rest_arrive(ferry, topic, engine, name):
    bad = [
        ("a", b"not json", "is not JSON"),
        ("b", b"", "is not JSON"),
        ("c", b'{"v": "\xff"}', "is not JSON"),
        ("d", b"[" * 100_000, "is not JSON"),
        ("e", b'{"v": 1e999}', "out of range"),
        ("f", [1], "not a JSON object"),
        ("g", b"null", "not a JSON object"),
        (None, {"v": 1}, "has no key; set source.key"),
        (None, None, "tombstone has no key"),
        (b"\xff", {"v": 1}, "key is not UTF-8"),
    ]
    exact = b'\xef\xbb\xbf{"v": 12345678901234567890.123456789}\r\n'
    topic.create().send(*[(key, value) for key, value, _ in bad], ("good", exact))
    with pytest.raises(PermanentError, match=rf"10 documents rejected(?s:.*){name}\[0\]@0: "):
        ferry.run()
    ferry.job["max_rejects"] = 10
    ferry.run()
    rejects = ferry.rejects()
    for offset, (*_, reason) in enumerate(bad):
        assert reason in rejects[f"{name}[0]@{offset}"]
    assert versions(engine, name) == {"good": Decimal("12345678901234567890.123456789")}


def test_the_key_may_be_fields_of_the_message(ferry, topic, engine, name):
    ferry.define({"type": "kafka", "topic": name, "key": ["shop", "item.id"]}, max_rejects=3)
    topic.create().send(
        *[(None, {"shop": "a", "item": {"id": n}, "v": 1}) for n in (1, 2, 3)],
        *[("a:1", None), ('{"shop": "a", "item": {"id": 2}}', None)],
        *[(None, {"shop": "a"}), (None, {"shop": 1.5, "item": {"id": 1}}), ("3", None)],
    )
    ferry.run()
    assert versions(engine, name) == {"a:3": 1}
    assert sorted(ferry.rejects().values()) == [
        "the key 'shop' is neither text nor a whole number",
        "the message has no 'item.id', which is its key",
        "the tombstone's key '3' does not hold shop:item.id",
    ]


def test_every_message_may_be_a_document(ferry, topic, engine, name):
    ferry.job["source"]["key"] = "rowferry_offset"
    topic.create().send((None, {"v": 1}), (1, {"v": 2}), (1, {"v": 3}), (1, None))
    ferry.run()
    assert sorted(versions(engine, name).values()) == [1, 2, 3]


def test_a_split_that_dies_midway_resumes_at_its_offset(ferry, topic, engine, name):
    def die(stats):
        if stats.read >= 20:
            raise TransientError("killed")

    ferry.job["page_size"] = 10
    topic.create().send(*[(n % 40, {"v": n}) for n in range(50)])
    run = ferry.start()
    with pytest.raises(TransientError):
        run.load(on_progress=die)
    assert run.stores[0].get()["cursor"] == 20
    assert run.finish().total.read == 50
    assert versions(engine, name) == {str(n % 40): n for n in range(50)}


@pytest.mark.engines("solr")
def test_a_topic_fills_solr(ferry, topic, engine, name):
    ferry.job["target"]["fields"] = {"v": "long"}
    topic.create().send((1, {"id": 1, "v": 1, "tags": ["x"]}), (2, {"id": 2, "v": 1}), (2, None))
    ferry.run()
    assert engine.documents(name) == {"1": {"id": "1", "v": 1, "tags": ["x"]}}


def test_a_misspelt_topic_is_named(ferry, topic, name):
    topic.create()
    ferry.job["source"]["topic"] = f"{name}x"
    with pytest.raises(PermanentError, match=f"no topic '{name}x'. Did you mean '{name}'"):
        ferry.run()


def test_a_backfill_is_refused(ferry, topic):
    topic.create()
    ferry.run()
    with pytest.raises(PermanentError, match="can't be backfilled"):
        ferry.run(keys=[1])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"bootstrap.servers": ""}, "names no broker"),
        ({"sasl.pasword": "hunter2"}, 'wrong setting: No such configuration property: "sasl.pasword"'),
        ({"oauth_cb": "my.token"}, "runs no callback"),
    ],
)
def test_a_wrong_connection_is_explained(ferry, topic, extra, message):
    ferry.connections.fields["source"] = topic.connection | {"extra": topic.connection["extra"] | extra}
    with pytest.raises(PermanentError, match=message) as caught:
        ferry.run()
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
def test_a_broker_that_is_down_is_reported(ferry, topic):
    extra = {"bootstrap.servers": f"{HOST}:{spare_port()}"}
    ferry.connections.fields["source"] = topic.connection | {"extra": extra}
    with pytest.raises(TransientError, match=r"Connection refused.*bootstrap.servers"):
        ferry.run()


def test_a_topic_keeps_a_sql_table_equal(name, tmp_path, topic, db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6, 2))")
    ferry = Ferry(name, tmp_path, topic.connection, db.connection, {"type": "table", "name": "t"})
    ferry.define({"type": "kafka", "topic": name, "key": "id"})
    topic.create().send(*[(n, {"id": n, "price": 1.5}) for n in (1, 2)])
    ferry.run()
    topic.send((1, None), (2, {"id": 2, "price": 2.25}))
    ferry.run()
    assert db.run("SELECT * FROM t") == [(2, Decimal("2.25"))]


def test_files_get_every_message(name, tmp_path, topic):
    topic.create().send((1, {"v": 1}), (1, {"v": 2}), (None, {"v": 3}), (1, None))
    ferry = Ferry(name, tmp_path, topic.connection, None, {}).define({"type": "kafka", "topic": name})
    ferry.job["target"] = {"type": "files", "path": str(tmp_path / "out"), "format": "jsonl"}
    ferry.run()
    lines = [line for part in (tmp_path / "out").glob("part-*") for line in part.read_text().splitlines()]
    assert list(map(json.loads, lines)) == [{"v": 1}, {"v": 2}, {"v": 3}]


@pytest.mark.parametrize("most", [slow(1), 2])
def test_more_partitions_than_tasks(ferry, topic, engine, name, most):
    topic.create(5).send(*[(n, {"v": 1}) for n in range(40)])
    for partition, version in ((4, 2), (3, 3), (0, 4)):
        topic.send(
            ("moved", {"v": version}), partition=partition, timestamp=int(time.time()) * 1000 + version
        )
    ferry.job["page_size"] = 3
    run = ferry.start(max_splits=most)
    assert len(run.splits) == most
    # Each try is ended after one more page.
    while len(run.results) < most:
        with suppress(TransientError):
            run.load(len(run.results), on_progress=Mock(side_effect=TransientError))
    assert run.finish().total.read == 43
    assert versions(engine, name) == {str(n): 1 for n in range(40)} | {"moved": 4}
