"""PgBouncer in transaction mode, in front of a test's database. conda-forge lacks it, so it is Debian's."""

import socket
from contextlib import contextmanager

from dev.stack import debian, lifecycle, ports, supervision
from dev.stack.service import Service, prefix
from dev.stack.services.search_node import without_root
from tests.support import locks

NAME = "pgbouncer"
PACKAGES = ["pgbouncer", "libc-ares2", "libevent-2.1-7"]
# Round robin gives each transaction the session that has waited longest, and so never the last one's.
SETTINGS = """\
[databases]
* = host={host} port={port}
[pgbouncer]
listen_addr = {host}
listen_port = {own_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = {sessions}
server_round_robin = 1
"""


@contextmanager
def pooled(connection, sessions):
    """The fields of a connection through the pool."""
    port = ports.spare_port()

    def is_ready():
        with socket.socket() as client:
            return not client.connect_ex((ports.HOST, port))

    program = debian.program(NAME, PACKAGES)
    service = Service(
        name=NAME,
        ports=[port],
        files={
            "pgbouncer.ini": SETTINGS.format(**connection, own_port=port, sessions=sessions),
            "users.txt": '"{login}" "{password}"\n'.format(**connection),
        },
        env={"LD_LIBRARY_PATH": ":".join(map(str, prefix(NAME).glob("usr/lib/*-linux-gnu")))},
        processes={"server": without_root([program, "pgbouncer.ini"])},
        healthy=is_ready,
    )
    with locks.one_at_a_time(NAME):
        try:
            lifecycle.ensure_running(service)
            yield connection | {"port": port}
        finally:
            supervision.remove(NAME)
