"""One OpenSearch node, without plugins."""

from collections.abc import Callable

from dev.stack.ports import port
from dev.stack.service import Service, folder, http_connection, prefix
from dev.stack.services.search_node import JVM_OPTIONS, LOGGING, cluster_is_ready, node_settings, without_root

OPENSEARCH_JVM_OPTIONS = """\
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
-javaagent:agent/opensearch-agent.jar
--add-modules=jdk.incubator.vector
--add-opens=java.base/java.nio=ALL-UNNAMED
"""


def define(name: str = "opensearch", port: Callable[[str], int] = port) -> Service:
    home, programs = folder(name), prefix("opensearch")
    return Service(
        name=name,
        packages=["opensearch=3", "openjdk=21"],
        ports=[port(name), port(f"{name}-transport")],
        files={
            "config/opensearch.yml": node_settings(name, port),
            "config/log4j2.properties": LOGGING,
            "config/jvm.options": JVM_OPTIONS + OPENSEARCH_JVM_OPTIONS,
        },
        env={
            "OPENSEARCH_JAVA_HOME": str(programs / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(home / "config"),
            "OPENSEARCH_TMPDIR": str(home / "tmp"),
        },
        prepare=lambda: _make_folders(name),
        processes={"server": without_root([programs / "libexec/opensearch/bin/opensearch"])},
        healthy=lambda: cluster_is_ready(name, port),
        connection=http_connection("elasticsearch", port(name)),
    )


def _make_folders(name: str) -> None:
    (prefix("opensearch") / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    (folder(name) / "tmp").mkdir(exist_ok=True)
