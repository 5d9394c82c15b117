"""Each checkout has its own block of loopback ports."""

import secrets
import socket
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, cycle
from pathlib import Path

from filelock import FileLock

from dev.paths import ROOT
from dev.stack.errors import StackError

HOST = "127.0.0.1"
BLOCK_SIZE = 64
# Below 32768, where Linux starts handing out ports to outgoing connections.
BLOCK_STARTS = range(10000, 32000, BLOCK_SIZE)
# Above those of outgoing connections, one of which could take a port before its server has bound it.
_SPARE = cycle(secrets.SystemRandom().sample(range(61000, 64500), 3000))

# A port is the block's first plus the position of its name here, so new names go at the end.
NAMES = (
    "supervisor",
    "mysql",
    "solr",
    "solr-stop",
    "zookeeper",
    "opensearch",
    "opensearch-transport",
    "airflow",
    "elasticsearch",
    "elasticsearch-transport",
    "mysql80",
    "postgres",
    "kafka",
    "kafka-controller",
    "hdfs",
    "hdfs-http",
    "datanode",
    "datanode-ipc",
    "datanode-http",
    "hbase",
    "hbase-info",
    "hbase-master",
    "hbase-region",
    "hbase-zookeeper",
    "redis",
    "cluster-solr-1",
    "cluster-solr-1-stop",
    "cluster-solr-2",
    "cluster-solr-2-stop",
    "cluster-zookeeper",
    "cluster-airflow",
    "solr-standalone",
    "solr-standalone-stop",
    "solr8",
    "mysql57",
    "mysql9",
    "solr10",
    "solr10-stop",
    "solr10-zookeeper",
    "opensearch2",
    "opensearch2-transport",
    "opensearch2-second",
    "opensearch2-second-transport",
    "mysql-tls",
    "opensearch-tls",
    "opensearch-tls-transport",
    "solr-tls",
    "solr-tls-stop",
    "solr-tls-zookeeper",
    "kafka-tls",
    "kafka-tls-controller",
    "mariadb",
)


def port(name: str, checkout: Path = ROOT) -> int:
    return _first_port(checkout) + NAMES.index(name)


def require_free(ports: Iterable[int], server: str) -> None:
    for number in ports:
        if not _is_free(number):
            raise StackError(
                f"Cannot start {server}: port {number} on {HOST} is in use by another program. Stop that "
                "program, or run `make down` and delete .dev/first-port to move this checkout to free ports."
            )


def spare_port() -> int:
    """Return a free port outside the block, which this process has not given out lately."""
    return next(filter(_is_free, _SPARE))


def _first_port(checkout: Path) -> int:
    record = checkout / ".dev" / "first-port"
    # The lock is slow, and needed only until the file is written.
    with suppress(FileNotFoundError, ValueError):
        return int(record.read_text())
    with FileLock(record.with_suffix(".lock")):
        if not record.exists():
            record.write_text(f"{_choose_block(checkout)}\n")
        return int(record.read_text())


def _choose_block(checkout: Path) -> int:
    preferred = zlib.crc32(bytes(checkout)) % len(BLOCK_STARTS)
    for first in chain(BLOCK_STARTS[preferred:], BLOCK_STARTS[:preferred]):
        if all(_is_free(number) for number in range(first, first + BLOCK_SIZE)):
            return first
    raise StackError(f"No {BLOCK_SIZE} ports in a row are free on {HOST}. Stop some other servers.")


def _is_free(number: int) -> bool:
    try:
        socket.create_server((HOST, number)).close()
    except OSError:
        return False
    return True
