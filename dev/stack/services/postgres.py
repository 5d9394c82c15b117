"""PostgreSQL, tuned for loading throw-away data."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial

from dev.stack.commands import run
from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder, prefix
from dev.stack.services.search_node import without_root

NAME = "postgres"
LOGIN = "rowferry"
PASSWORD = "local-only"
DATABASE = "postgres"

SETTINGS = """\
listen_addresses = '{host}'
port = {port}
# None: a full path could pass the length limit of a unix socket.
unix_socket_directories = ''
max_connections = 200
shared_buffers = 256MB
max_wal_size = 2GB
synchronous_commit = off
# For `wal: true`. A commit that does not wait for its flush is streamed only after this delay.
wal_writer_delay = 10ms
wal_level = logical
max_slot_wal_keep_size = 8GB
max_replication_slots = 40
max_wal_senders = 40
"""


def define(name: str = NAME, port: Callable[[str], int] = port) -> Service:
    """A second instance has a name and a port of its own, and runs the programs of the first."""
    home = folder(name)
    return Service(
        name=name,
        packages=["postgresql=17"],
        ports=[port(name)],
        files={"postgresql.conf": SETTINGS.format(host=HOST, port=port(name)), "password": PASSWORD},
        prepare=partial(_create_data_folder, name),
        processes={
            "server": without_root(
                [
                    prefix(NAME) / "bin/postgres",
                    *("-D", home / "data"),
                    *("-c", f"config_file={home / 'postgresql.conf'}"),
                ]
            )
        },
        healthy=partial(_is_ready, port(name)),
        stop_signal="INT",
        connection={
            "conn_type": "postgres",
            "host": HOST,
            "port": port(name),
            "login": LOGIN,
            "password": PASSWORD,
            "schema": DATABASE,
            "extra": {},
        },
    )


def _create_data_folder(name: str) -> None:
    data, draft = folder(name) / "data", folder(name) / "data.new"
    if not data.exists():
        shutil.rmtree(draft, ignore_errors=True)  # left by an interrupted first run
        login = [f"--username={LOGIN}", f"--pwfile={folder(name) / 'password'}", "--auth=scram-sha-256"]
        options = ["--encoding=UTF8", "--locale=C", "--no-sync"]
        run(without_root([prefix(NAME) / "bin/initdb", *login, *options, draft]))
        draft.rename(data)


def _is_ready(number: int) -> bool:
    command = [str(prefix(NAME) / "bin/pg_isready"), f"--host={HOST}", f"--port={number}"]
    return not subprocess.run([*command, f"--username={LOGIN}", f"--dbname={DATABASE}", "--quiet"]).returncode
