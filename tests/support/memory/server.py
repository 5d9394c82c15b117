"""What the servers in memory share: each call can be watched, held up, or be its caller's last."""

from functools import partial, wraps


class Killed(BaseException):
    """Stands for SIGKILL."""


class Server:
    def serve(self, call, name, changes):
        """Carry out one call. A test may put its own function in this one's place."""
        return call()

    @property
    def connection(self):
        return {"conn_type": "memory", "extra": {"server": self}}


def server_of(connections, conn_id):
    """Return the server in memory that a connection leads to, or None."""
    return connections.fields.get(conn_id, {}).get("extra", {}).get("server")


def is_in_memory(connection):
    return bool(connection) and connection.get("conn_type") == "memory"


def _served(method, changes):
    @wraps(method)
    def call(client, *args, **options):
        return client.server.serve(partial(method, client, *args, **options), method.__name__, changes)

    return call


# For the methods of a client, which has a `server`.
reads, changes = partial(_served, changes=False), partial(_served, changes=True)
