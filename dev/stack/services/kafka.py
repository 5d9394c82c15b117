"""One Kafka node that is both broker and controller, from Apache's jars on Maven Central."""

from dev.stack import maven
from dev.stack.commands import run
from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder

ARTIFACTS = ["org.apache.kafka:kafka_2.13:4.1.1", "org.slf4j:slf4j-simple:1.7.36"]
CLUSTER_ID = "cm93ZmVycnktZGV2LTAwMQ"

SETTINGS = """\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{broker},CONTROLLER://{controller}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
log.dirs={data}
auto.create.topics.enable=false
num.partitions=4
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=16777216
log.segment.delete.delay.ms=1000
"""


def define() -> Service:
    home = folder("kafka")
    broker, controller = f"{HOST}:{port('kafka')}", f"{HOST}:{port('kafka-controller')}"
    options = ["-Xmx512m", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    return Service(
        name="kafka",
        packages=maven.packages(),
        ports=[port("kafka"), port("kafka-controller")],
        files={
            "server.properties": SETTINGS.format(broker=broker, controller=controller, data=home / "data")
        },
        prepare=_prepare,
        processes={"server": [*maven.java("kafka"), *options, "kafka.Kafka", "server.properties"]},
        healthy=lambda: _answers(broker),
        connection={"conn_type": "kafka", "extra": {"bootstrap.servers": broker}},
    )


def _prepare() -> None:
    maven.fetch("kafka", ARTIFACTS)
    home = folder("kafka")
    if not (home / "data/meta.properties").exists():
        tool = [*maven.java("kafka"), "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool"]
        run([*tool, "format", "--cluster-id", CLUSTER_ID, "--config", home / "server.properties"])


def _answers(broker: str) -> bool:
    # Here, since every Airflow environment imports this module for its connection.
    from confluent_kafka import KafkaException
    from confluent_kafka.admin import AdminClient

    try:
        return bool(AdminClient({"bootstrap.servers": broker, "log_level": 0}).list_topics(timeout=2).brokers)
    except KafkaException:
        return False
