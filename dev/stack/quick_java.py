"""Run the Java servers as suits a short run: without the optimizing compiler, and with less bookkeeping."""

import os
from dataclasses import replace

from dev.stack.service import Service, folder
from dev.stack.services import opensearch

# The first option alone would shrink the room for compiled code to 48 MB.
OPTION = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:MetaspaceSize=256m"
VARIABLES = ("OPENSEARCH_JAVA_OPTS", "SOLR_OPTS")
# A file in the service's folder, which is empty unless the last start was a quick one.
RECORD = "quick-java"


def with_option(service: Service) -> Service:
    options = {name: f"{service.env.get(name, '')} {OPTION}".strip() for name in VARIABLES}
    return replace(service, env={**service.env, **options})


def _quick_opensearch(service: Service) -> Service:
    files = dict(service.files)
    # The agent walks the stack at each file operation. The server needs only its classes.
    classes = f"-Xbootclasspath/a:agent/opensearch-agent-bootstrap-{opensearch.VERSION}-SNAPSHOT.jar"
    options = files["config/jvm.options"].replace("-javaagent:agent/opensearch-agent.jar", classes)
    files["config/jvm.options"] = options.replace("UseG1GC", "UseSerialGC")
    # That collector lets garbage fill the heap, which must not count as a lack of memory.
    files["config/opensearch.yml"] += "indices.breaker.total.use_real_memory: false\n"
    files["config/log4j2.properties"] += "logger.indexes.name = org.opensearch.index\n"
    files["config/log4j2.properties"] += "logger.indexes.level = warn\n"
    return replace(with_option(service), files=files)


def _quick_solr(service: Service) -> Service:
    return with_option(replace(service, env={**service.env, "SOLR_LOG_LEVEL": "WARN"}))


def _quick_kafka(service: Service) -> Service:
    return replace(service, env={**service.env, "JDK_JAVA_OPTIONS": OPTION})


QUICK = {
    "opensearch": _quick_opensearch,
    "solr": _quick_solr,
    "solr-standalone": _quick_solr,
    "kafka": _quick_kafka,
}


def if_requested(service: Service) -> Service:
    """Return the quick form of a service if ROWFERRY_QUICK_JAVA is set, as `make test` does."""
    if service.name not in QUICK:
        return service
    if not os.environ.get("ROWFERRY_QUICK_JAVA"):
        return replace(service, files={**service.files, RECORD: ""})
    quick = QUICK[service.name](service)
    return replace(quick, files={**quick.files, RECORD: OPTION})


def was_used(name: str) -> bool:
    record = folder(name) / RECORD
    return record.exists() and bool(record.read_text())
