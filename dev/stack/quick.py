"""Run the servers as suits a short run: Java without the optimizing compiler, all with less bookkeeping."""

import os
from dataclasses import replace

from dev.stack.service import Service, folder
from dev.stack.services import opensearch

# The first option alone would shrink the room for compiled code to 48 MB.
OPTION = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:MetaspaceSize=256m"
    " -XX:+UseTransparentHugePages -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
OPENSEARCH_SETTINGS = """\
# The serial collector lets garbage fill the heap, which must not count as a lack of memory.
indices.breaker.total.use_real_memory: false
# Each deletion of an index would write the names of the last 500 again.
cluster.indices.tombstones.size: 0
task_resource_tracking.enabled: false
search_backpressure.mode: disabled
"""
MYSQL_SETTINGS = """\
innodb-flush-method = nosync
performance-schema-instrument = 'memory/%=OFF'
performance-schema-consumer-statements-digest = OFF
performance-schema-consumer-events-statements-history = OFF
"""
VARIABLES = ("OPENSEARCH_JAVA_OPTS", "SOLR_OPTS")
# A file in the service's folder, which is empty unless the last start was a quick one.
RECORD = "quick"


def with_option(service: Service) -> Service:
    options = {name: f"{service.env.get(name, '')} {OPTION}".strip() for name in VARIABLES}
    return replace(service, env={**service.env, **options})


def _quick_opensearch(service: Service) -> Service:
    files = dict(service.files)
    # The agent walks the stack at each file operation. The server needs only its classes.
    classes = f"-Xbootclasspath/a:agent/opensearch-agent-bootstrap-{opensearch.VERSION}-SNAPSHOT.jar"
    options = files["config/jvm.options"].replace("-javaagent:agent/opensearch-agent.jar", classes)
    files["config/jvm.options"] = options.replace("UseG1GC", "UseSerialGC")
    files["config/opensearch.yml"] += OPENSEARCH_SETTINGS
    files["config/log4j2.properties"] += "logger.indexes.name = org.opensearch.index\n"
    files["config/log4j2.properties"] += "logger.indexes.level = warn\n"
    return replace(with_option(service), files=files)


def _quick_solr(service: Service) -> Service:
    return with_option(replace(service, env={**service.env, "SOLR_LOG_LEVEL": "WARN"}))


def _quick_kafka(service: Service) -> Service:
    return replace(service, env={**service.env, "JDK_JAVA_OPTIONS": OPTION})


def _quick_mysql(service: Service) -> Service:
    return replace(service, files={**service.files, "my.cnf": service.files["my.cnf"] + MYSQL_SETTINGS})


QUICK = {
    "mysql": _quick_mysql,
    "opensearch": _quick_opensearch,
    "solr": _quick_solr,
    "solr-standalone": _quick_solr,
    "kafka": _quick_kafka,
}


def if_requested(service: Service) -> Service:
    """Return the quick form of a service if ROWFERRY_QUICK_SERVERS is set, as `make test` does."""
    if service.name not in QUICK:
        return service
    if not os.environ.get("ROWFERRY_QUICK_SERVERS"):
        return replace(service, files={**service.files, RECORD: ""})
    changed = QUICK[service.name](service)
    return replace(changed, files={**changed.files, RECORD: OPTION})


def was_used(name: str) -> bool:
    record = folder(name) / RECORD
    return record.exists() and bool(record.read_text())
