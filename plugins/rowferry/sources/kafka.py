"""The Kafka source: each partition, from the stored offset to where it ended when the run was planned."""

import codecs
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import msgspec

from rowferry.connectors.kafka import Kafka, Topic
from rowferry.errors import PermanentError, suggest
from rowferry.job.include import Include
from rowferry.job.kafka import OFFSET_KEY, KafkaSourceSpec
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.model.keys import JoinedIds, Key, KeyPart
from rowferry.model.modes import Mode
from rowferry.model.schema import Field, Kind, Record
from rowferry.model.scopes import Changes, Scope
from rowferry.model.source_identity import Origin
from rowferry.model.stats import Rejection
from rowferry.model.table_identity import Overlap, Written
from rowferry.sources.base import GapError, Page, ReadPlan, Split
from rowferry.util.json_text import plain_number

log = logging.getLogger(__name__)

PAGE_BYTES = 8_000_000
# The most tombstones that a split looks ahead for.
MAX_TOMBSTONES_AHEAD = 500_000
_REBUILD = 'Run with {"mode": "rebuild"} to start from what the topic holds now.'


def open_source(job: Job, connections: Connections, include: Include) -> "KafkaSource":
    spec = job.source
    assert isinstance(spec, KafkaSourceSpec)
    key_fields = [OFFSET_KEY] if job.target.only_adds else spec.key or []
    return KafkaSource(Kafka(connections.get(spec.conn_id), "Read"), spec.topic, key_fields)


class KafkaSource:
    modes = frozenset({Mode.REBUILD, Mode.SYNC})
    schema = Field(Kind.OBJECT, open=True)

    def __init__(self, kafka: Kafka, topic: str, key_fields: Sequence[str]) -> None:
        self._kafka = kafka
        self._name = topic
        self._key_fields = key_fields
        self._by_offset = list(key_fields) == [OFFSET_KEY]
        self.key = [KeyPart(name) for name in key_fields or ["key"]]

    def check(self) -> None:
        names = self._kafka.topic_names()
        if self._name not in names and not self._kafka.topic(self._name):
            raise PermanentError(f"Kafka has no topic '{self._name}'. {suggest(self._name, names)}")

    def overlaps(self, written: Written) -> list[Overlap]:
        is_same = written.system == "kafka" and self._kafka.identities(self._name) & {*written.identities}
        return [Overlap("source")] if is_same else []

    def origins(self) -> dict[str, Origin]:
        return self._kafka.origins()

    def definition(self) -> Any:
        return ["kafka", self._name, list(self._key_fields)]

    def read_plan(self, scope: Scope, split_count: Callable[[int], int]) -> ReadPlan:
        """Plan one split for each partition, whatever is asked for: a key's messages must stay in order."""
        topic, now = self._topic(), time.time()
        held = self._kafka.offsets(topic)
        position = {"topic_id": topic.id, "offsets": [each.stop for each in held], "at": now}
        read_plan = ReadPlan([], position, self.schema)
        if isinstance(scope, Changes):
            starts = self._resume(topic, scope.after, read_plan.advice)
        else:
            starts = [each.start for each in held]
            if any(starts):
                read_plan.advice.append(f"Retention has deleted the oldest messages of '{self._name}'.")
        for number, (start, offsets) in enumerate(zip(starts, held, strict=True)):
            self._refuse_lost(number, start, offsets)
            if start < offsets.stop:
                label = f"partition {number} [{start}, {offsets.stop})"
                bounds = [topic.id, number, start, offsets.stop]
                read_plan.splits.append(Split(label, offsets.stop - start, bounds))
        return read_plan

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        topic_id, partition, start, stop = split.bounds
        topic = self._topic(topic_id)
        messages: list[Any] = []
        size, expected = 0, cursor or start
        deleted_at = (
            self._tombstones(topic, partition, range(expected, stop)) if stop - expected > page_size else {}
        )
        for some in self._kafka.read(topic, partition, range(expected, stop)):
            for message in some:
                if message.offset() > expected:
                    self._refuse_missed_deletions(scope, topic_id, partition, expected)
                expected = message.offset() + 1
                if len(messages) == page_size or size >= PAGE_BYTES:
                    yield self._page(messages, topic_id, message.offset(), deleted_at)
                    messages, size = [], 0
                messages.append(message)
                size += len(message)
        self._topic(topic_id)
        if expected < stop:
            self._refuse_missed_deletions(scope, topic_id, partition, expected)
        if messages:
            yield self._page(messages, topic_id, stop, deleted_at)

    def close(self) -> None:
        self._kafka.close()

    def _topic(self, planned_id: str | None = None) -> Topic:
        topic = self._kafka.topic(self._name)
        if topic is None or planned_id not in (None, topic.id):
            raise PermanentError(f"The topic '{self._name}' was deleted during this run. Start a new run.")
        return topic

    def _refuse_lost(self, partition: int, start: int, held: range) -> None:
        if start < held.start:
            raise PermanentError(
                f"Offsets {start} to {held.start - 1} of {self._name}[{partition}] were deleted by retention "
                f"before they were read. Raise retention.ms or run more often. {_REBUILD}"
            )
        if start > held.stop:
            raise PermanentError(
                f"{self._name}[{partition}] was read up to offset {start}, but now ends at {held.stop}: "
                f"the broker lost messages. {_REBUILD}"
            )

    def _refuse_missed_deletions(self, scope: Scope, topic_id: str, partition: int, offset: int) -> None:
        """Fail if a missing offset may have been a tombstone that compaction has had the time to remove."""
        if not isinstance(scope, Changes) or self._by_offset:
            return
        # Positions of earlier releases have no time.
        since = scope.after.get("at") if scope.after["topic_id"] == topic_id else None
        if since and (age := time.time() - since) > self._tombstone_seconds:
            raise PermanentError(
                f"{self._name}[{partition}] may have lost deletions: offset {offset} is gone, the last run "
                f"was {age:,.0f} s ago, and a tombstone is kept for {self._tombstone_seconds:,.0f} s. "
                f"Raise delete.retention.ms or run more often. {_REBUILD}"
            )

    @cached_property
    def _tombstone_seconds(self) -> float:
        try:
            return self._kafka.tombstone_seconds(self._name)
        except PermanentError as error:
            log.warning("Can't tell whether compaction has removed deletions. %s", error)
            return math.inf

    def _resume(self, topic: Topic, position: Any, advice: list[str]) -> list[int]:
        stored: list[int] = position["offsets"]
        if position["topic_id"] == topic.id and len(stored) <= topic.partitions:
            return stored + [0] * (topic.partitions - len(stored))
        if not self._by_offset:
            raise GapError(f"the topic '{topic.name}' was made again")
        advice.append(f"The topic '{topic.name}' was made again, so it is read from its start.")
        return [0] * topic.partitions

    def _tombstones(self, topic: Topic, partition: int, offsets: range) -> dict[Key, int]:
        """Return the offset of each key's last tombstone.

        A record that comes and goes is then never written, so the guard does not take its deletion for a
        loss.
        """
        found: dict[Key, int] = {}
        for messages in () if self._by_offset else self._kafka.read(topic, partition, offsets):
            for message in messages:
                if message.value() is None and len(found) < MAX_TOMBSTONES_AHEAD:
                    with suppress(ValueError):
                        found[self._key_of(message.key(), None)] = message.offset()
        return found

    def _page(self, messages: Sequence[Any], topic_id: str, cursor: int, deleted_at: dict[Key, int]) -> Page:
        """Build a page from the last message of each key."""
        newest: dict[Key, Record | None] = {}
        times: dict[Key, int] = {}
        rejects = []
        for message in messages:
            try:
                record = None if (value := message.value()) is None else _as_record(value)
                if not self._by_offset:
                    if deleted_at.get(key := self._key_of(message.key(), record), -1) <= message.offset():
                        newest[key], times[key] = record, message.timestamp()[1]
                elif record is not None:
                    newest[(f"{topic_id}:{message.partition()}:{message.offset()}",)] = record
            except ValueError as error:
                rejects.append(
                    Rejection(f"{self._name}[{message.partition()}]@{message.offset()}", str(error))
                )
        present = {key: record for key, record in newest.items() if record is not None}
        gone = [key for key in newest if key not in present]
        return Page(list(present.values()), list(present), cursor, gone, rejects, times=times)

    def _key_of(self, message_key: bytes | None, record: Record | None) -> Key:
        if self._key_fields and record is not None:
            return tuple([_key_text(record, name) for name in self._key_fields])
        if message_key is None:
            if record is None:
                raise ValueError("the tombstone has no key")
            raise ValueError(f"the message has no key; set source.key to a JSON field, or to {OFFSET_KEY}")
        try:
            text = message_key.decode()
        except UnicodeDecodeError:
            raise ValueError("the message's key is not UTF-8 text") from None
        if not self._key_fields:
            return (text,)
        # A tombstone has no fields, so its own key must hold them: as JSON, or as an id.
        if text.startswith("{"):
            return self._key_of(None, _as_record(message_key))
        if key := JoinedIds(self.key).decode(text):
            return key
        raise ValueError(f"the tombstone's key {text!r} does not hold {':'.join(self._key_fields)}")


def _as_number(text: str) -> Decimal | float:
    if "e" not in text.lower():
        return Decimal(text)  # keeps every digit
    if not math.isfinite(number := float(text)):
        raise ValueError(f"the number {text[:30]} is out of range")
    return number


_decode = msgspec.json.Decoder(float_hook=_as_number).decode


def _as_record(value: bytes) -> Record:
    try:
        record = _decode(value.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the message is not JSON ({error}); it starts {value[:40]!r}") from None
    if type(record) is not dict:
        raise ValueError(f"the message is not a JSON object; it starts {value[:40]!r}")
    return record


def _key_text(record: Record, name: str) -> str:
    value = record.get(name)
    if value is None and "." in name:
        value = record
        for step in name.split("."):
            value = value.get(step) if isinstance(value, dict) else None
    if value is None:
        raise ValueError(f"the message has no '{name}', which is its key")
    if type(value := plain_number(value)) not in (str, int):
        raise ValueError(f"the key '{name}' is neither text nor a whole number")
    return str(value)
