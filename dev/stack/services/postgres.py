"""PostgreSQL, tuned for loading throw-away data."""

import shutil
import subprocess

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


def define() -> Service:
    home = folder(NAME)
    return Service(
        name=NAME,
        packages=["postgresql=17"],
        ports=[port(NAME)],
        files={"postgresql.conf": SETTINGS.format(host=HOST, port=port(NAME)), "password": PASSWORD},
        prepare=_create_data_folder,
        processes={
            "server": without_root(
                [
                    prefix(NAME) / "bin/postgres",
                    *("-D", home / "data"),
                    *("-c", f"config_file={home / 'postgresql.conf'}"),
                ]
            )
        },
        healthy=_is_ready,
        connection={
            "conn_type": "postgres",
            "host": HOST,
            "port": port(NAME),
            "login": LOGIN,
            "password": PASSWORD,
            "schema": DATABASE,
            "extra": {},
        },
    )


def _create_data_folder() -> None:
    data, draft = folder(NAME) / "data", folder(NAME) / "data.new"
    if not data.exists():
        shutil.rmtree(draft, ignore_errors=True)  # left by an interrupted first run
        login = [f"--username={LOGIN}", f"--pwfile={folder(NAME) / 'password'}", "--auth=scram-sha-256"]
        options = ["--encoding=UTF8", "--locale=C", "--no-sync"]
        run(without_root([prefix(NAME) / "bin/initdb", *login, *options, draft]))
        draft.rename(data)


def _is_ready() -> bool:
    command = [str(prefix(NAME) / "bin/pg_isready"), f"--host={HOST}", f"--port={port(NAME)}"]
    return not subprocess.run([*command, f"--username={LOGIN}", f"--dbname={DATABASE}", "--quiet"]).returncode
