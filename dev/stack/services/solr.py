"""One SolrCloud node with its embedded ZooKeeper."""

from collections.abc import Callable

from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder, get_json, http_connection, prefix

ZOOKEEPER = """\
clientPort={port}
clientPortAddress={host}
tickTime=2000
forceSync=no
admin.enableServer=false
4lw.commands.whitelist=mntr,conf,ruok
"""


def define(name: str = "solr", port: Callable[[str], int] = port) -> Service:
    home, programs = folder(name), prefix("solr")
    return Service(
        name=name,
        packages=["apache-solr=9", "openjdk=21"],
        ports=[port("solr"), port("solr-stop"), port("zookeeper")],
        files={"data/zoo.cfg": ZOOKEEPER.format(host=HOST, port=port("zookeeper"))},
        env={
            "SOLR_JAVA_HOME": str(programs / "lib/jvm"),
            "SOLR_HOME": str(home / "data"),
            "SOLR_LOGS_DIR": str(home / "logs"),
            "SOLR_PID_DIR": str(home),
            "SOLR_HOST": HOST,
            "SOLR_JETTY_HOST": HOST,
            "SOLR_PORT": str(port("solr")),
            "STOP_PORT": str(port("solr-stop")),
            "SOLR_HEAP": "1g",
            "GC_TUNE": "-XX:+UseParallelGC",
            "SOLR_SECURITY_MANAGER_ENABLED": "false",
            "SOLR_REQUESTLOG_ENABLED": "false",
            "SOLR_ULIMIT_CHECKS": "false",
        },
        # --force lets it run as root.
        processes={"server": [programs / "libexec/apache-solr/bin/solr", "start", "-f", "-c", "--force"]},
        healthy=lambda: _healthy(port("solr")),
        connection=http_connection("solr", port("solr")),
    )


def serves_all_collections(number: int) -> bool:
    """A restarted node calls itself healthy a moment before the cluster routes searches to it."""
    cluster = get_json(number, "/solr/admin/collections?action=CLUSTERSTATUS").get("cluster")
    return bool(cluster) and all(about["health"] == "GREEN" for about in cluster["collections"].values())


def _healthy(number: int) -> bool:
    answer = get_json(number, "/solr/admin/info/health?requireHealthyCores=true")
    return bool(answer.get("status") == "OK")
