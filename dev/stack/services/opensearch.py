"""One OpenSearch node, without plugins."""

import os

from dev.stack.ports import HOST, port
from dev.stack.service import Command, Service, folder, get_json, http_connection, prefix

# The server refuses root. `nobody` keeps one capability, since a folder above the checkout may be closed
# to it; no_setuid_fixup makes access(2), which Java calls, honour that capability.
AS_NOBODY = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
)

JVM_OPTIONS = "-Xms1g\n-Xmx1g\n-XX:+UseG1GC\n-XX:-UsePerfData\n"
OPENSEARCH_JVM_OPTIONS = """\
-Djava.io.tmpdir=${OPENSEARCH_TMPDIR}
-javaagent:agent/opensearch-agent.jar
--add-modules=jdk.incubator.vector
--add-opens=java.base/java.nio=ALL-UNNAMED
"""

LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def define() -> Service:
    home, programs = folder("opensearch"), prefix("opensearch")
    return Service(
        name="opensearch",
        packages=["opensearch=3", "openjdk=21"],
        ports=[port("opensearch"), port("opensearch-transport")],
        files={
            "config/opensearch.yml": node_settings("opensearch"),
            "config/log4j2.properties": LOGGING,
            "config/jvm.options": JVM_OPTIONS + OPENSEARCH_JVM_OPTIONS,
        },
        env={
            "OPENSEARCH_JAVA_HOME": str(programs / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(home / "config"),
            "OPENSEARCH_TMPDIR": str(home / "tmp"),
        },
        prepare=_make_folders,
        processes={"server": without_root([programs / "libexec/opensearch/bin/opensearch"])},
        healthy=lambda: cluster_is_ready("opensearch"),
        connection=http_connection("elasticsearch", port("opensearch")),
    )


def node_settings(name: str) -> str:
    return f"""\
cluster.name: rowferry
node.name: {name}
discovery.type: single-node
network.host: {HOST}
http.port: {port(name)}
transport.port: {port(f"{name}-transport")}
path.data: {folder(name) / "data"}
path.logs: {folder(name) / "logs"}
cluster.routing.allocation.disk.threshold_enabled: false
"""


def without_root(command: Command) -> Command:
    return [*AS_NOBODY, *command] if os.geteuid() == 0 else command


def cluster_is_ready(name: str) -> bool:
    return get_json(port(name), "/_cluster/health").get("status") in ("green", "yellow")


def _make_folders() -> None:
    (prefix("opensearch") / "libexec/opensearch/plugins").mkdir(exist_ok=True)
    (folder("opensearch") / "tmp").mkdir(exist_ok=True)
