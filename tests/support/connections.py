"""Connections to the local stack, for tests that run the core without Airflow."""

from functools import cache

import MySQLdb

from dev import stack
from rowferry.errors import PermanentError
from rowferry.model.connections import Connection
from tests.support import locks

# No test stops these, so one health check in each process is enough.
NEVER_STOPPED = {"mysql", "postgres", "opensearch", "elasticsearch", "solr", "solr-standalone"}
_seen_healthy = set()
# The client's error for a password that the server has not cached.
LOGIN_NEEDS_TLS = 2061

# The extras that Airflow saves for a Solr connection whose form is left as it opens.
UNTOUCHED_FORM = dict.fromkeys(("hosts", "api_key", "ca_certs", "client_cert", "client_key")) | {
    "verify_certs": True
}


class MemoryShelf(dict):
    put = dict.__setitem__


class LocalConnections:
    """Connections by id. Each is given as the fields of an Airflow connection."""

    def __init__(self, **fields_by_id):
        self.fields = fields_by_id
        self.shelved = MemoryShelf()

    def variables(self):
        return self.shelved

    def get(self, conn_id):
        if conn_id not in self.fields:
            raise PermanentError(f"There is no connection '{conn_id}'.")
        return Connection(conn_id, **self.fields[conn_id])

    def open(self, conn_id, **driver_options):
        to = self.get(conn_id)
        if to.conn_type == "postgres":
            import psycopg

            login = {"user": to.login, "password": to.password, "dbname": to.schema}
            return psycopg.connect(host=to.host, port=to.port, **login, **driver_options, **to.extra)
        options = {key: to.extra[key] for key in ("ssl", "ssl_mode") if key in to.extra} | driver_options
        return connect_to_mysql(
            host=to.host, port=to.port, user=to.login, password=to.password, db=to.schema, **options
        )


def connect_to_mysql(**options):
    """The stack's own login reaches the shared server in plain text, which takes a thirtieth of the CPU."""
    if (options["port"], options["user"]) == _shared_login() and not options.keys() & {"ssl", "ssl_mode"}:
        try:
            return MySQLdb.connect(**options, ssl_mode="DISABLED")
        except MySQLdb.OperationalError as error:
            if error.args[0] != LOGIN_NEEDS_TLS:
                raise
    return MySQLdb.connect(**options)


@cache
def _shared_login():
    shared = stack.connection("mysql")
    return shared["port"], shared["login"]


def started(service):
    """The connection fields of a service, which is started if need be."""
    locks.share(service)
    if service not in _seen_healthy:
        stack.start(service)
        _seen_healthy.update({service} & NEVER_STOPPED)
    return stack.connection(service)
