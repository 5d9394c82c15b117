"""The Kafka target: a JSON message for each document, keyed by its id, and a tombstone for each delete."""

from collections.abc import Mapping

from rowferry.batch import Batch
from rowferry.clients.kafka import Entry, Kafka
from rowferry.connections import Connections
from rowferry.errors import PermanentError
from rowferry.identities import Written
from rowferry.job.include import Include
from rowferry.job.kafka import KafkaTargetSpec
from rowferry.job.model import Job
from rowferry.json_text import json_objects, to_json
from rowferry.schema import Field
from rowferry.tally import Rejection, Tally
from rowferry.targets.base import Load, Writer
from rowferry.targets.in_place import STATE_STORE, InPlaceTarget

_COMPACTED = {"cleanup.policy": "compact"}
# Only closed segments are compacted, and each task reads this topic whole.
_STATE_SETTINGS = _COMPACTED | {"segment.ms": str(6 * 3600 * 1000)}
_TOO_LARGE = "are more than Kafka takes; raise the topic's max.message.bytes and the extra message.max.bytes"


def open_target(name: str, job: Job, connections: Connections, include: Include) -> "KafkaTarget":
    assert isinstance(job.target, KafkaTargetSpec)
    return KafkaTarget(name, job.target, Kafka(connections.get(job.target.conn_id), "Write"))


class KafkaTarget(InPlaceTarget):
    def __init__(self, owner: str, spec: KafkaTargetSpec, kafka: Kafka) -> None:
        super().__init__(spec.topic)
        self._owner = owner
        self._spec = spec
        self._kafka = kafka
        # The job's part of the state topic, and how far each partition of it was read.
        self._states: dict[str, bytes | None] = {}
        self._read_to: dict[tuple[str, int], int] = {}

    def check(self, schema: Field | None) -> None:
        if self._name == STATE_STORE:
            raise PermanentError(f"The topic '{STATE_STORE}' holds Rowferry's state. Name another.")
        self._kafka.topic_names()

    def written(self) -> Written:
        return Written("kafka", f"the topic '{self._name}'", self._kafka.identities(self._name))

    def layout(self, schema: Field) -> object:
        return {"topic": self._name, "fields": {".".join(path): field.kind for path, field in schema.walk()}}

    def definition(self) -> object:
        return self._spec.shape("conn_id", "topic")

    def takes_columns(self, schema: Field) -> bool:
        return True

    def writer(self, load: Load) -> Writer:
        return KafkaWriter(self._kafka, self._name)

    def close(self) -> None:
        self._kafka.close()

    def _prepare(self) -> None:
        self._kafka.ensure_topic(STATE_STORE, _STATE_SETTINGS, partitions=1)
        self._kafka.ensure_topic(self._name, _COMPACTED)

    def _stored(self) -> Mapping[str, bytes]:
        prefix, store = self._state_prefix(), self._kafka.topic(STATE_STORE)
        if prefix is None or store is None:
            return {}
        for partition, held in enumerate(self._kafka.offsets(store)):
            start = max(held.start, self._read_to.get((store.id, partition), 0))
            for messages in self._kafka.read(STATE_STORE, partition, range(start, held.stop)):
                for message in messages:
                    if (key := (message.key() or b"").decode(errors="replace")).startswith(f"{self._owner}/"):
                        self._states[key] = message.value()
            self._read_to[store.id, partition] = held.stop
        return {
            key.removeprefix(prefix): value
            for key, value in self._states.items()
            if value and key.startswith(prefix)
        }

    def _store(self, slots: Mapping[str, bytes | None]) -> None:
        if (prefix := self._state_prefix()) is None:
            raise PermanentError(f"The topic '{self._name}' was deleted during this run. Start a new run.")
        if self._kafka.send(STATE_STORE, [(f"{prefix}{slot}".encode(), slots[slot]) for slot in slots]):
            raise PermanentError(f"The state is too large for '{STATE_STORE}'. Raise its max.message.bytes.")

    def _state_prefix(self) -> str | None:
        """With the topic's id, so that a topic that was made again has no state, and gets every row."""
        topic = self._kafka.topic(self._name)
        return f"{self._owner}/{self._name}/{topic.id}/" if topic else None


class KafkaWriter:
    concurrency = 1
    resumes = True

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._kafka = kafka
        self._topic = topic

    def write(self, batch: Batch) -> Tally:
        entries: list[Entry] = []
        rejects = list(batch.rejects)
        documents = json_objects(batch.columns) if batch.columns else batch.documents
        for id, document in zip(batch.ids, documents, strict=True):
            try:
                entries.append((id.encode(), to_json(document)))
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                rejects.append(Rejection(id, str(error)))
        tally = Tally(written=len(entries), deleted=len(batch.absent))
        entries += [(id.encode(), None) for id in batch.absent]
        for key, value in self._kafka.send(self._topic, entries):
            rejects.append(Rejection(key.decode(), f"{len(key) + len(value or b''):,} bytes {_TOO_LARGE}"))
            tally.written -= value is not None
            tally.deleted -= value is None
        tally.reject(rejects)
        return tally

    def finish(self) -> None:
        pass
