"""Every service by name. A definition is built on demand, since it depends on the checkout's ports."""

from collections.abc import Callable
from typing import Any

from dev.stack.errors import StackError
from dev.stack.service import Service
from dev.stack.services import (
    airflow,
    elasticsearch,
    hbase,
    hdfs,
    kafka,
    mariadb,
    mysql,
    mysql_tls,
    opensearch,
    opensearch2,
    opensearch_tls,
    postgres,
    redis,
    solr,
    solr8,
    solr10,
    solr_tls,
)

DEFINITIONS: dict[str, Callable[[], Service]] = {
    "mysql": lambda: mysql.define("mysql", version="8.4"),
    "mysql57": lambda: mysql.define("mysql57", version="5.7"),
    "mysql80": lambda: mysql.define("mysql80", version="8.0"),
    "mysql9": lambda: mysql.define("mysql9", version="9.6"),
    "mariadb": mariadb.define,
    "solr": solr.define,
    "solr8": solr8.define,
    "solr10": solr10.define,
    "solr-standalone": solr.define_standalone,
    "opensearch": opensearch.define,
    "opensearch2": opensearch2.define,
    "opensearch2-second": lambda: opensearch2.define("opensearch2-second"),
    "elasticsearch": elasticsearch.define,
    "postgres": postgres.define,
    "kafka": kafka.define,
    "hdfs": hdfs.define,
    "hbase": hbase.define,
    "redis": redis.define,
    "mysql-tls": mysql_tls.define,
    "opensearch-tls": opensearch_tls.define,
    "solr-tls": solr_tls.define,
    "kafka-tls": lambda: kafka.define("kafka-tls", is_secure=True),
    "airflow": lambda: airflow.define(airflow_connections()),
}

SERVICE_BY_CONN_ID = {"mysql": "mysql", "solr": "solr", "elasticsearch": "opensearch"} | {
    name: name for name in ("postgres", "kafka", "hdfs", "hbase")
}


def find(name: str) -> Service:
    if name not in DEFINITIONS:
        raise StackError(f"There is no service {name!r}. Choose from: {', '.join(DEFINITIONS)}.")
    return DEFINITIONS[name]()


def airflow_connections() -> dict[str, dict[str, Any]]:
    """The connections that the example jobs use, by id."""
    return {conn_id: dict(find(name).connection) for conn_id, name in SERVICE_BY_CONN_ID.items()}
