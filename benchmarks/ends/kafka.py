"""MySQL to Kafka, beside a bare loop."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import yaml
from confluent_kafka.admin import AdminClient
from xxhash import xxh3_64_intdigest

from benchmarks import data
from benchmarks.bench import Bench
from benchmarks.jobs import INCLUDE
from benchmarks.programs import Timed, baseline, rowferry
from benchmarks.results import BenchmarkError
from dev import stack
from rowferry.connectors.kafka import Kafka
from rowferry.model.connections import Connection

TOPIC = "bench_wide"


def measure(bench: Bench) -> None:
    rows = bench.size.ends
    with broker_and_table(rows):
        # Or the first side would pay for the broker's warming up.
        fill_by_loop(rows)
        for _ in range(bench.repeats):
            for name, fill in (("kafka.loop", fill_by_loop), ("kafka", _fill_by_rowferry)):
                run = fill(rows)
                bench.results.add(run.named(name, rows, job=TOPIC, digest=str(topic_digest(rows))))


@contextmanager
def broker_and_table(rows: int) -> Iterator[None]:
    stack.start("mysql")
    data.prepare("wide", rows)
    with stack.for_a_while("kafka"):
        try:
            yield
        finally:
            _drop_topic()


def fill_by_loop(rows: int) -> Timed:
    new_topic()
    return baseline("kafka_loop", TOPIC, mysql=data.database("wide", rows), kafka=stack.connection("kafka"))


def _fill_by_rowferry(rows: int) -> Timed:
    new_topic()
    job = yaml.safe_load((INCLUDE / "jobs/wide_to_kafka.yaml").read_text())
    job["target"]["topic"] = TOPIC
    return rowferry(job, {"mysql": data.database("wide", rows), "kafka": stack.connection("kafka")})


def topic_digest(rows: int) -> int:
    """Of every key and value, in any order."""
    count = digest = 0
    with closing(_kafka()) as kafka:
        topic = kafka.ensure_topic(TOPIC, {})
        for partition, offsets in enumerate(kafka.offsets(topic)):
            for messages in kafka.read(topic, partition, offsets):
                count += len(messages)
                digest += sum(xxh3_64_intdigest(each.key() + each.value()) for each in messages)
    if count != rows:
        raise BenchmarkError(f"{TOPIC} holds {count:,} messages, not {rows:,}.")
    return digest


def new_topic() -> None:
    _drop_topic()
    with closing(_kafka()) as kafka:
        kafka.ensure_topic(TOPIC, {})


def _drop_topic() -> None:
    admin = AdminClient(_broker())
    # The second is the record of keys that `deletes` keeps.
    for topic in (TOPIC, f"rowferry_keys.{TOPIC}"):
        while topic in admin.list_topics(timeout=30).topics:
            admin.delete_topics([topic])[topic].exception()


def _broker() -> dict[str, Any]:
    return {**stack.connection("kafka")["extra"], "log_level": 0}


def _kafka() -> Kafka:
    return Kafka(Connection("kafka", **stack.connection("kafka")), "Write")
