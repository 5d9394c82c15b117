"""Refuses servers that are too old. Only `check` does, so that a job that runs on one keeps running."""

from collections.abc import Iterator
from contextlib import closing, suppress

from rowferry.errors import FIRST_CONTACT_SECONDS, RowferryError, with_retries
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.job.table_target import TableTargetSpec
from rowferry.job.targets import SearchTargetSpec
from rowferry.model.connections import Connection, Connections
from rowferry.targets.search.engine_factory import elasticsearch_cluster, solr_cluster
from rowferry.util.versions import refuse_old


def refuse_old_servers(job: Job, connections: Connections) -> None:
    for conn_id in dict.fromkeys(_conn_ids(job)):
        found = None
        # An account may not be allowed to ask. The checks that follow report any other failure.
        with suppress(RowferryError, KeyError):
            found = _product_and_version(connections, conn_id)
        if found:
            refuse_old(conn_id, *found)


def _conn_ids(job: Job) -> Iterator[str]:
    if isinstance(job.source, SqlSourceSpec):
        yield from sorted(job.source.conn_ids())
    if isinstance(job.target, SearchTargetSpec | TableTargetSpec):
        yield job.target.conn_id


def _product_and_version(connections: Connections, conn_id: str) -> tuple[str, str] | None:
    match (connection := connections.get(conn_id)).conn_type:
        case "mysql":
            return _of_mysql(connections, conn_id)
        case "solr":
            return _of_solr(connection)
        case "elasticsearch" | "opensearch":
            return _of_elasticsearch(connection)
    return None


def _of_mysql(connections: Connections, conn_id: str) -> tuple[str, str] | None:
    import MySQLdb

    # Connect without Rowferry's session settings, which an old server refuses.
    with suppress(MySQLdb.Error), closing(connections.open(conn_id, connect_timeout=10)) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT CONCAT(@@version)")
        version = cursor.fetchone()[0]
        return "MariaDB" if "MariaDB" in version else "MySQL", version.partition("-")[0]
    return None


def _of_solr(connection: Connection) -> tuple[str, str]:
    from rowferry.targets.search.solr.client import Client

    with closing(Client(solr_cluster(connection))) as client:
        return "Solr", with_retries(client.version, FIRST_CONTACT_SECONDS)


def _of_elasticsearch(connection: Connection) -> tuple[str, str]:
    from rowferry.targets.search.elasticsearch.client import Client

    with closing(Client(elasticsearch_cluster(connection))) as client:
        about = with_retries(lambda: client.call_once("GET", "/"), FIRST_CONTACT_SECONDS)["version"]
    return "OpenSearch" if about.get("distribution") == "opensearch" else "Elasticsearch", about["number"]
