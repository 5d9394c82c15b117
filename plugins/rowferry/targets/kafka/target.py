"""The Kafka target: a JSON message for each document, keyed by its id, and a tombstone for each delete."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

from rowferry.connectors.kafka import Entry, Kafka
from rowferry.errors import PermanentError
from rowferry.formats.json_rows import json_objects
from rowferry.job.include import Include
from rowferry.job.kafka import KafkaTargetSpec
from rowferry.job.model import Job
from rowferry.model.batch import Batch
from rowferry.model.connections import Connections
from rowferry.model.schema import Field
from rowferry.model.stats import Rejection
from rowferry.model.table_identity import Written
from rowferry.state.store import STATE_STORE
from rowferry.targets.base import JobIdentity, Load, Writer, WriteResult
from rowferry.targets.kafka import store
from rowferry.targets.kafka.entries import LISTED, KafkaEntries, as_list, chunks_of
from rowferry.targets.kafka.local_copy import Kept, local_copy
from rowferry.targets.keyed.export import Export
from rowferry.targets.keyed.mirror import open_keyed
from rowferry.targets.keyed.side_record import ReleasingWriter, SideRecord
from rowferry.targets.keyed.sink import KEY_RECORD
from rowferry.util.id_set import IdSet
from rowferry.util.json_text import to_finite_json, to_plain_json

log = logging.getLogger(__name__)

_TOO_LARGE = "are more than Kafka takes; raise the topic's max.message.bytes and the extra message.max.bytes"


def open_target(name: str, job: Job, connections: Connections, include: Include) -> Export:
    assert isinstance(job.target, KafkaTargetSpec)
    kafka = Kafka(connections.get(job.target.conn_id), "Write")
    # MySQL has no NaN and no infinity, so its rows need not be searched for one.
    is_finite = job.source.type == "mysql" and not any(step.python for step in job.transform)
    return open_keyed(name, job, KafkaSink(name, job.target, kafka, is_finite), reads_back=False)


class KafkaSink:
    def __init__(self, job: str, spec: KafkaTargetSpec, kafka: Kafka, is_finite: bool) -> None:
        self.name = spec.topic
        self._messages = Messages(kafka, spec.topic, is_finite)
        self.store = store.KafkaStore(kafka, job, spec.topic)
        self._job = job
        self._spec = spec
        self._kafka = kafka
        self._entries = KafkaEntries(kafka, spec.topic)

    def check(self, schema: Field | None) -> None:
        if self.name == STATE_STORE or self.name.startswith(f"{KEY_RECORD}."):
            raise PermanentError(f"The topic '{self.name}' holds Rowferry's state. Name another.")
        self._kafka.topic_names()

    def written(self) -> Written:
        return Written("kafka", f"the topic '{self.name}'", self._kafka.identities(self.name))

    def layout(self, schema: Field) -> object:
        return {"topic": self.name, "fields": {".".join(path): field.kind for path, field in schema.walk()}}

    def definition(self) -> object:
        return self._spec.shape("conn_id", "topic", "deletes")

    def takes_columns(self, schema: Field) -> bool:
        return True

    def prepare(self) -> None:
        self._kafka.ensure_topic(STATE_STORE, store.SETTINGS, partitions=1)
        self._kafka.ensure_topic(self.name, {"cleanup.policy": "compact"})

    def writer(self, load: Load) -> Writer:
        return ReleasingWriter(self._messages, load, self._entries)

    def key_record(self, identity: Callable[[], JobIdentity]) -> SideRecord:
        return SideRecord(self._job, self._entries, self._messages)

    def close(self) -> None:
        self._kafka.close()


class Messages:
    """The topic's messages. One that was sent counts as delivered, even after retention has removed it."""

    def __init__(self, kafka: Kafka, topic: str, is_finite: bool) -> None:
        self._kafka = kafka
        self._topic = topic
        self._encode = to_plain_json if is_finite else to_finite_json

    def write(self, load: Load, batch: Batch) -> tuple[WriteResult, Mapping[str, str]]:
        entries: list[Entry] = []
        rejects = list(batch.rejects)
        documents = json_objects(batch.columns) if batch.columns else batch.documents
        for id, document in zip(batch.ids, documents, strict=True):
            try:
                entries.append((id.encode(), self._encode(document)))
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                rejects.append(Rejection(id, str(error)))
        refused = self._send(entries)
        result = WriteResult(written=len(entries) - len(refused))
        result.reject(rejects + refused)
        return result, {}

    def stored(self, ids: Sequence[str]) -> Mapping[str, str]:
        return dict.fromkeys(ids, "")

    def present(self, ids: Sequence[str]) -> set[str]:
        return set(self._keys(f"SELECT id FROM newest WHERE id IN {LISTED}", as_list(ids))) if ids else set()

    def unlisted(self, recorded: Callable[[], Iterator[list[str]]]) -> IdSet:
        return IdSet()

    def delete(self, ids: Sequence[str]) -> list[Rejection]:
        return self._send([(id.encode(), None) for id in ids])

    def ids(self) -> Iterator[list[str]]:
        return self._keys("SELECT id FROM newest").chunks()

    def _send(self, entries: Sequence[Entry]) -> list[Rejection]:
        return [
            Rejection(key.decode(), f"{len(key) + len(value or b''):,} bytes {_TOO_LARGE}")
            for key, value in (self._kafka.send(self._topic, entries) if entries else ())
        ]

    def _keys(self, query: str, *values: str) -> IdSet:
        """Run a query on the local copy of the keys for which the topic holds a value."""
        try:
            if topic := self._kafka.topic(self._topic):
                with local_copy(self._kafka, topic, "", lambda _: Kept()) as db:
                    return IdSet([id for (id,) in rows] for rows in chunks_of(db.execute(query, values)))
        except PermanentError as error:
            log.warning("Can't tell what an earlier loader left in '%s'. %s", self._topic, error)
        return IdSet()
