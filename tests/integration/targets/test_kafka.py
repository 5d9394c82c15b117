"""MySQL into a topic."""

import os
from decimal import Decimal
from unittest.mock import patch

import pytest
from confluent_kafka import Consumer

from dev import stack
from rowferry.errors import PermanentError, TransientError
from tests.contract.kits.kafka import topic_named
from tests.support import locks
from tests.support.ferry import Ferry


@pytest.fixture
def topic(name):
    with topic_named(name) as made:
        yield made


@pytest.fixture
def ferry(name, tmp_path, db, topic):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMTEXT, at DATETIME DEFAULT '2020-01-01')")
    db.fill("t (id, v)", 50, "n, 'old'")
    made = Ferry(name, tmp_path, db.connection, topic.connection, {"type": "kafka", "topic": name})
    return made.define({"table": "t", "columns": ["v"], "where": "v <> 'hidden'", "updated_at": "at"})


def test_values_keep_their_digits_nulls_and_bytes(ferry, db, topic):
    db.run(
        """CREATE TABLE k (a CHAR(3), b INT, d DECIMAL(30, 10), t DATETIME(6), x BLOB, n INT, j JSON,
            PRIMARY KEY (a, b)) CHARSET utf8mb4;
        INSERT INTO k VALUES ('é:1', 2, 12345678901234567890.0123456789, '2024-02-29 01:02:03.000004',
            x'00ff', NULL, '{"k": [null]}')"""
    )
    ferry.define("k").run()
    assert topic.newest() == {
        "é\\:1:2": {
            **{"a": "é:1", "b": 2, "d": Decimal("12345678901234567890.0123456789")},
            **{"t": "2024-02-29T01:02:03.000004Z", "x": "AP8=", "n": None, "j": {"k": [None]}},
        }
    }


def test_a_sync_sends_changes_and_tombstones(ferry, db, topic):
    ferry.job["target"]["deletes"] = True
    assert ferry.run().total.written == 50
    db.run("UPDATE t SET v = IF(id = 1, 'new', 'hidden'), at = NOW() WHERE id <= 2")
    report = ferry.run()
    assert (report.mode, report.total.written, report.total.deleted) == ("sync", 1, 1)
    assert len(topic.messages()) == 52
    assert topic.newest() == {"1": {"v": "new"}} | {str(n): {"v": "old"} for n in range(3, 51)}


def test_a_changed_definition_is_sent_once(ferry):
    ferry.run()
    ferry.job["transform"] = [{"rename": {"v": "w"}}]
    ferry.start().load()
    assert [ferry.run().mode, ferry.run().mode] == ["rebuild", "sync"]


def test_a_topic_that_is_made_again_gets_every_row(ferry, db, topic):
    ferry.run()
    topic.drop()
    topic.create(2)
    db.run("UPDATE t SET v = 'new', at = NOW() WHERE id = 1")
    assert ferry.run().mode == "rebuild"
    assert topic.newest() == {str(n): {"v": "new" if n == 1 else "old"} for n in range(1, 51)}


@pytest.mark.engines("opensearch")
def test_the_newest_row_wins_through_a_topic_that_is_made_again(ferry, db, topic, engine, name, tmp_path):
    onward = Ferry(name, tmp_path, topic.connection, engine.connection, {"type": engine.type, "name": name})
    onward.define({"type": "kafka", "topic": name})
    ferry.run()
    onward.run()
    topic.drop()
    db.run("UPDATE t SET v = 'new', at = NOW() WHERE id = 1")
    ferry.run()
    onward.run()
    assert engine.documents(name) == {str(n): {"v": "new" if n == 1 else "old"} for n in range(1, 51)}


@pytest.mark.parametrize("size", [20_000, 1_500_000], ids=["for the topic", "for the client"])
def test_only_the_row_that_is_too_large_is_rejected(ferry, db, topic, size):
    topic.create(max_message_bytes=10_000)
    db.run("UPDATE t SET v = %s WHERE id = 7", [os.urandom(size // 2).hex()])
    ferry.job["max_rejects"] = 1
    total = ferry.run().total
    assert (total.written, total.rejected) == (49, 1)
    assert total.samples["rejected"][0].startswith(f"7: {size + 9:,} bytes are more than Kafka takes")
    assert topic.newest().keys() == {str(n) for n in range(1, 51) if n != 7}


def test_the_state_topic_is_no_target(ferry):
    ferry.job["target"]["topic"] = "rowferry_state"
    with pytest.raises(PermanentError, match="holds Rowferry's state"):
        ferry.run()


@pytest.mark.slow
def test_the_checkpoint_stays_behind_what_a_dead_broker_never_acknowledged(ferry, topic):
    locks.monopolize("kafka")

    def kill_the_broker(stats):
        if stats.read == 20:
            stack.kill("kafka")

    ferry.job["page_size"] = 10
    run = ferry.start()
    extra = topic.connection["extra"] | {"message.timeout.ms": 5000}
    ferry.connections.fields["target"] = topic.connection | {"extra": extra}
    try:
        with pytest.raises(TransientError, match="failed while writing"):
            run.load(on_progress=kill_the_broker)
    finally:
        stack.start("kafka")
    assert run.stores[0].get()["tally"]["written"] == 20
    ferry.connections.fields["target"] = topic.connection
    assert ferry.live().position is None
    assert run.finish().total.written == 50
    assert len(topic.newest()) == 50


def test_nan_is_a_reject_and_never_null(ferry, topic):
    odd = "{'1': float('nan'), '2': Decimal('Infinity')}.get(d['rowferry_id'])"
    step = f"from decimal import Decimal\nscore = lambda documents: [d | {{'x': [{odd}]}} for d in documents]"
    ferry.write(f"{ferry.name}.py", step)
    ferry.define("t", transform=[{"python": f"{ferry.name}:score"}], max_rejects=2).run()

    assert ferry.rejects().keys() == {"1", "2"}
    assert ferry.rejects()["1"].startswith("'x' is nan")
    assert len(topic.newest()) == 48


def test_more_pages_open_no_more_consumers(ferry):
    ferry.job["target"]["deletes"] = True
    ferry.job["page_size"] = 5
    with patch("rowferry.connectors.kafka.Consumer", side_effect=Consumer) as opened:
        assert ferry.run().total.written == 50
    assert 0 < opened.call_count < 10
