"""Two Solr nodes, and a ZooKeeper of its own that outlives either."""

import socket
from dataclasses import replace
from functools import partial
from typing import Any

from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder, get_json, http_connection, prefix
from dev.stack.services import solr

ZOOKEEPER = "cluster-zookeeper"
NODES = ("cluster-solr-1", "cluster-solr-2")

# Solr ships ZooKeeper's server among its libraries, so one installation serves all three.
_JAVA_HOME = prefix(ZOOKEEPER) / "lib/jvm"
_SOLR = prefix(ZOOKEEPER) / "libexec/apache-solr"


def zookeeper() -> Service:
    libraries = f"{_SOLR}/server/solr-webapp/webapp/WEB-INF/lib/*:{_SOLR}/server/lib/ext/*"
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    return Service(
        name=ZOOKEEPER,
        packages=solr.define().packages,
        ports=[port(ZOOKEEPER)],
        files={"zoo.cfg": solr.ZOOKEEPER.format(host=HOST, port=port(ZOOKEEPER)) + "dataDir=data\n"},
        processes={"server": [_JAVA_HOME / "bin/java", "-Xmx128m", "-cp", libraries, main, "zoo.cfg"]},
        healthy=_zookeeper_is_ready,
    )


def node(name: str) -> Service:
    single, home = solr.define(), folder(name)
    return replace(
        single,
        name=name,
        packages=(),
        ports=[port(name), port(f"{name}-stop")],
        files={},
        prepare=partial((home / "data").mkdir, exist_ok=True),
        env={
            **single.env,
            "ZK_HOST": f"{HOST}:{port(ZOOKEEPER)}",
            "SOLR_JAVA_HOME": str(_JAVA_HOME),
            "SOLR_HOME": str(home / "data"),
            "SOLR_LOGS_DIR": str(home / "logs"),
            "SOLR_PID_DIR": str(home),
            "SOLR_PORT": str(port(name)),
            "STOP_PORT": str(port(f"{name}-stop")),
            "SOLR_HEAP": "512m",
        },
        processes={"server": [_SOLR / "bin/solr", "start", "-f", "-c", "--force"]},
        healthy=lambda: get_json(port(name), "/solr/admin/info/health").get("status") == "OK",
        connection=http_connection("solr", port(name)),
    )


def connection() -> dict[str, Any]:
    """One Airflow connection to all the nodes."""
    hosts = [f"{HOST}:{port(name)}" for name in NODES]
    return http_connection("solr", port(NODES[0])) | {"extra": {"hosts": hosts}}


def _zookeeper_is_ready() -> bool:
    try:
        with socket.create_connection((HOST, port(ZOOKEEPER)), timeout=5) as server:
            server.sendall(b"mntr")
            return server.recv(64).startswith(b"zk_version")
    except OSError:
        return False
