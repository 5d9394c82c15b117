"""What Elasticsearch and OpenSearch have in common."""

import os
from collections.abc import Callable

from dev.stack.ports import HOST, port
from dev.stack.service import Command, folder, get_json

# Both refuse root. `nobody` keeps one capability, since a folder above the checkout may be closed
# to it; no_setuid_fixup makes access(2), which Java calls, honour that capability.
AS_NOBODY = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
)

JVM_OPTIONS = "-Xms1g\n-Xmx1g\n-XX:+UseG1GC\n-XX:-UsePerfData\n"

LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def node_settings(name: str, port: Callable[[str], int] = port) -> str:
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


def cluster_is_ready(name: str, port: Callable[[str], int] = port) -> bool:
    return get_json(port(name), "/_cluster/health").get("status") in ("green", "yellow")
