"""A Kafka client: topics and offsets, bounded reads, and acknowledged writes."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from rowferry import errors
from rowferry.errors import PermanentError, RowferryError, TransientError, with_retries
from rowferry.model.connections import Connection
from rowferry.model.source_identity import Origin, hashed
from rowferry.model.table_identity import Identity

T = TypeVar("T")
# A key, and a value that is None for a tombstone.
Entry = tuple[bytes, bytes | None]

REQUEST_SECONDS = 5.0
# Few, since each may be a megabyte.
MESSAGES_AT_ONCE = 100

# Defaults, which the connection's extras override.
_READING = {
    "group.id": "rowferry",
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 50,
}
_WRITING = {"compression.type": "lz4", "linger.ms": 50, "partitioner": "murmur2_random"}  # as Java's client
# Settings that the guarantees rest on, which no extra overrides.
_ALWAYS_READING = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
}
_ALWAYS_WRITING = {
    "enable.idempotence": True,
    "acks": "all",
    "delivery.report.only.error": True,
    "queue.buffering.max.messages": 1_000_000,
}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
_NO_LOGIN = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
}
_NO_ACL = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED}
_REFUSED = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
}


class Topic(NamedTuple):
    name: str
    # A topic that is created again under the same name gets a new id.
    id: str
    partitions: int


class _Request(NamedTuple):
    """What a request was doing, for its error message."""

    acl: str
    topic: str
    doing: str = ""


class Kafka:
    def __init__(self, connection: Connection, operation: str) -> None:
        """`operation` is the ACL that the source or target needs on its topics. It implies Describe."""
        self._operation = operation
        self._conn_id = connection.conn_id
        self._settings = _settings_of(connection.of_type("kafka"))
        self._last_error: KafkaError | None = None
        # By topic id, the consumer of the last finished read. A new one has to connect and log in.
        self._idle: dict[str, Any] = {}

    def topic_names(self) -> list[str]:
        """List the topics. Fail within seconds if the cluster can't be reached."""
        with self._explained(_Request("Describe", "*")):
            return sorted(self._admin.list_topics(timeout=REQUEST_SECONDS).topics)

    def origins(self) -> dict[str, Origin]:
        def describe() -> str:
            return str(self._admin.describe_cluster(request_timeout=REQUEST_SECONDS).result().cluster_id)

        cluster = hashed(self._call(describe, _Request("Describe", "*")))
        return {self._conn_id: Origin(address=cluster)}

    def topic(self, name: str) -> Topic | None:
        def describe() -> Topic | None:
            answers = self._admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_SECONDS)
            if _has_code(answers[name].exception(), KafkaError.UNKNOWN_TOPIC_OR_PART):
                return None
            found = answers[name].result()
            return Topic(name, str(found.topic_id), len(found.partitions))

        return self._call(describe, _Request(self._operation, name, f"looking for '{name}'"))

    def identities(self, name: str) -> set[Identity]:
        """Identify the topic, whichever connection leads to its cluster. Empty if it does not exist."""
        topic = self.topic(name)
        # A broker before 2.8 gives every topic the id zero, which would match another cluster's.
        return {Identity(topic.id, (name,))} if topic and topic.id.strip("A") else set()

    def ensure_topic(self, name: str, settings: Mapping[str, str], partitions: int = -1) -> Topic:
        """Return the topic, and create it if it is missing. -1 stands for the broker's default."""

        def find_or_create() -> Topic:
            if not self.topic(name):
                answer = self._admin.create_topics([NewTopic(name, partitions, config=dict(settings))])[name]
                if not _has_code(answer.exception(), KafkaError.TOPIC_ALREADY_EXISTS):
                    answer.result()
                time.sleep(0.2)  # the brokers hear of it a moment later; this spares the log a retry
            if not (topic := self.topic(name)):
                raise TransientError(f"The new topic '{name}' is not ready yet.")
            self.offsets(topic)  # waits until each partition has a leader
            return topic

        return self._call(find_or_create, _Request("Create", name, f"creating the topic '{name}'"))

    def offsets(self, topic: Topic) -> list[range]:
        """Return each partition's range of offsets, up to any transaction that is still open."""

        def at(spec: Any) -> list[int]:
            answers = self._admin.list_offsets(
                {TopicPartition(topic.name, number): spec for number in range(topic.partitions)},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            by_number = {asked.partition: answer.result().offset for asked, answer in answers.items()}
            return [by_number[number] for number in range(topic.partitions)]

        first, last = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
        return self._call(
            lambda: list(map(range, at(first), at(last))), _Request(self._operation, topic.name)
        )

    def tombstone_seconds(self, topic: str) -> float:
        """Return how long the topic keeps a tombstone at least: for ever, unless it is compacted."""

        def describe() -> float:
            asked = ConfigResource("topic", topic)
            found = self._admin.describe_configs([asked], request_timeout=REQUEST_SECONDS)[asked].result()
            is_compacted = "compact" in found["cleanup.policy"].value
            return int(found["delete.retention.ms"].value) / 1000 if is_compacted else math.inf

        return self._call(describe, _Request("DescribeConfigs", topic, f"reading the settings of '{topic}'"))

    def read(self, topic: Topic, partition: int, offsets: range) -> Iterator[list[Any]]:
        """Yield the messages in order, a few at a time. Transactions and compaction leave offsets unused."""
        if not offsets:
            return
        label = f"{topic.name}[{partition}]"
        context = _Request("Read", topic.name, f"reading {label}")
        consumer = self._idle.pop(topic.id, None) or self._open(Consumer, _READING, _ALWAYS_READING)
        try:
            consumer.assign([TopicPartition(topic.name, partition, offsets.start)])
            reached, heard_at = offsets.start, time.monotonic()
            while reached < offsets.stop:
                with self._explained(context):
                    events = consumer.consume(min(MESSAGES_AT_ONCE, offsets.stop - reached), timeout=0.05)
                messages, before = [], reached
                for event in events:
                    if (error := event.error()) is None:
                        reached = event.offset() + 1
                        if reached <= offsets.stop:
                            messages.append(event)
                    elif error.code() == KafkaError._PARTITION_EOF:
                        reached = max(reached, event.offset())
                    elif error.code() == KafkaError._AUTO_OFFSET_RESET and reached < offsets.stop:
                        raise _expired(label, reached)
                    # The client looks for its group, which is never joined.
                    elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED and reached < offsets.stop:
                        raise self._failure(error, context)
                if messages:
                    yield messages
                if reached > before:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > errors.RETRY_SECONDS:
                    raise self._failure(KafkaError(KafkaError._TIMED_OUT), context)
            consumer.unassign()
        except BaseException:
            consumer.close()
            raise
        if self._idle.setdefault(topic.id, consumer) is not consumer:
            consumer.close()

    def send(self, topic: str, entries: Sequence[Entry]) -> list[Entry]:
        """Send the entries, and wait until they are acknowledged. Return those that are too large."""
        failed: list[tuple[KafkaError, bytes]] = []

        def on_delivery(error: KafkaError, message: Any) -> None:
            failed.append((error, message.key() or b""))

        context = _Request("Write", topic, f"writing to '{topic}'")
        if "_producer" not in vars(self):
            # Without this, a new producer waits half a second before it asks for its id. Sending reports any
            # error.
            with suppress(KafkaException):
                self._producer.list_topics(topic, timeout=0.5)
        produce = self._producer.produce
        for key, value in entries:
            try:
                produce(topic, value, key, on_delivery=on_delivery)
            except KafkaException as error:
                failed.append((error.args[0], key))
        with self._explained(context):
            self._producer.flush()
        for problem, _ in failed:
            if problem.code() not in _TOO_LARGE:
                del self._producer  # after a fatal error it takes nothing more
                raise self._failure(problem, context)
        if not failed or len(entries) == 1:
            return [entries[0]] if failed else []
        # The broker refuses a whole batch for one message. Only a key's newest value may go again.
        newest = dict(entries)
        again = list({key: newest[key] for _, key in failed}.items())
        half = len(again) // 2
        return self.send(topic, again[:half]) + self.send(topic, again[half:])

    def close(self) -> None:
        for client in ("_admin", "_producer"):
            vars(self).pop(client, None)
        while self._idle:
            self._idle.popitem()[1].close()

    @cached_property
    def _admin(self) -> Any:
        return self._open(AdminClient, {}, {})

    @cached_property
    def _producer(self) -> Any:
        timeout = {"message.timeout.ms": int(errors.RETRY_SECONDS * 1000)}
        return self._open(Producer, _WRITING | timeout, _ALWAYS_WRITING)

    def _open(self, client: Any, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Any:
        common = {"error_cb": self._on_error, "allow.auto.create.topics": False}
        try:
            return client(
                {"client.id": "rowferry", "log_level": 0, **defaults, **self._settings, **fixed, **common}
            )
        except KafkaException as error:
            raise PermanentError(
                f"Connection '{self._conn_id}' has a wrong setting: {error.args[0].str()}. Correct it."
            ) from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _call(self, request: Callable[[], T], context: _Request) -> T:
        def once() -> T:
            with self._explained(context):
                return request()

        return with_retries(once)

    @contextmanager
    def _explained(self, context: _Request) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._failure(error.args[0], context) from None

    def _failure(self, error: KafkaError, context: _Request) -> RowferryError:
        if "_admin" in vars(self):
            self._admin.poll(0)
        # A request only reports a timeout. The reason why the connection failed arrives by the error
        # callback.
        is_silence = error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT)
        cause, self._last_error = (is_silence and self._last_error) or error, None
        doing = context.doing and f" while {context.doing}"
        text = f"Kafka (connection '{self._conn_id}') failed{doing}: {cause.str().rstrip('.')}."
        if cause.code() in _NO_ACL:
            return PermanentError(
                f"{text} Give the user the ACL {context.acl} on the topic '{context.topic}'."
            )
        if cause.code() == KafkaError._SSL:
            return PermanentError(
                f"{text} Check ssl.ca.location, and that the certificate has the names in bootstrap.servers."
            )
        if cause.code() in _NO_LOGIN:
            return PermanentError(f"{text} Check the credentials in the extras.")
        if cause.code() in _REFUSED:
            return PermanentError(f"{text} Check the extras, and the settings of the broker and the topic.")
        return TransientError(f"{text} Check that the brokers are up, and bootstrap.servers.")


def _expired(partition: str, offset: int) -> PermanentError:
    return PermanentError(
        f"{partition} no longer holds offset {offset}: retention deleted it before it was read, or the "
        "topic was made again. Start a new run."
    )


def _has_code(error: BaseException | None, code: int) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() == code


def _settings_of(connection: Connection) -> dict[str, Any]:
    extra = connection.extra
    if not extra.get("bootstrap.servers"):
        raise PermanentError(
            f"Connection '{connection.conn_id}' names no broker. Put "
            '{"bootstrap.servers": "host:9092"} in its extras.'
        )
    if "oauth_cb" in extra:
        raise PermanentError(
            f"Connection '{connection.conn_id}' sets oauth_cb, and Rowferry runs no callback. "
            'Use "sasl.oauthbearer.method": "oidc" with its settings instead.'
        )
    # The connection may also serve Airflow's own Kafka operators.
    return {
        name: value
        for name, value in extra.items()
        if not name.endswith("_cb") and name not in ("on_commit", "transactional.id")
    }
