"""The state store in the compacted topic `rowferry_state`."""

from collections.abc import Mapping

from rowferry.connectors.kafka import Kafka
from rowferry.errors import PermanentError
from rowferry.state.store import JOB, MAX_REJECTS, STATE_STORE

# Only closed segments are compacted, and each task reads this topic whole.
SETTINGS = {"cleanup.policy": "compact", "segment.ms": str(6 * 3600 * 1000)}
_REJECT = "reject/"


class KafkaStore:
    max_rejects = MAX_REJECTS

    def __init__(self, kafka: Kafka, job: str, topic: str) -> None:
        self._kafka = kafka
        self._job = job
        self._topic = topic
        # The job's part of the state topic, and how far each partition of it was read.
        self._texts: dict[str, bytes] = {}
        self._read_to: dict[tuple[str, int], int] = {}

    def read(self) -> Mapping[str, bytes]:
        prefix, store = self._prefix(), self._kafka.topic(STATE_STORE)
        if prefix is None or store is None:
            return {}
        for partition, held in enumerate(self._kafka.offsets(store)):
            start = max(held.start, self._read_to.get((store.id, partition), 0))
            for messages in self._kafka.read(store, partition, range(start, held.stop)):
                for message in messages:
                    key = (message.key() or b"").decode(errors="replace")
                    if message.value() and key.startswith(f"{self._job}/"):
                        self._texts[key] = message.value()
                    else:
                        self._texts.pop(key, None)
            self._read_to[store.id, partition] = held.stop
        return {key.removeprefix(prefix): text for key, text in self._texts.items() if key.startswith(prefix)}

    def read_run_records(self) -> Mapping[str, bytes]:
        return self.read()

    def write(self, slots: Mapping[str, bytes | None]) -> None:
        if (prefix := self._prefix()) is None:
            raise PermanentError(f"The topic '{self._topic}' was deleted during this run. Start a new run.")
        if self._kafka.send(STATE_STORE, [(f"{prefix}{slot}".encode(), slots[slot]) for slot in slots]):
            raise PermanentError(f"The state is too large for '{STATE_STORE}'. Raise its max.message.bytes.")

    def read_job(self) -> bytes | None:
        return self.read().get(JOB)

    def read_rejects(self) -> dict[str, bytes]:
        return {
            slot.removeprefix(_REJECT): text for slot, text in self.read().items() if slot.startswith(_REJECT)
        }

    def write_rejects(self, entries: Mapping[str, bytes | None]) -> None:
        self.write({_REJECT + id: entry for id, entry in entries.items()})

    def _prefix(self) -> str | None:
        """Return the key prefix.

        It has the topic's id, so a recreated topic has no state, and gets every row.
        """
        topic = self._kafka.topic(self._topic)
        return f"{self._job}/{self._topic}/{topic.id}/" if topic else None
