"""MySQL, tuned for loading throw-away data."""

import os
import shutil
from collections.abc import Callable
from functools import partial

import MySQLdb

from dev.stack.commands import run
from dev.stack.ports import HOST, port
from dev.stack.service import Command, Service, folder, prefix

# Airflow masks a password wherever it appears in a log, so it must be no common word.
LOGIN, PASSWORD = "rowferry", "local-only"
SCHEMA = "demo"

SETTINGS = """\
[mysqld]
bind-address = {host}
port = {port}
# Relative to the data folder: a full path could pass the length limit of a unix socket.
socket = mysql.sock
loose-mysqlx = OFF
skip-name-resolve
sync-binlog = 0
max-binlog-size = 256M
binlog-expire-logs-seconds = 86400
local-infile = ON
max-allowed-packet = 256M
max-connections = 300
innodb-buffer-pool-size = 768M
innodb-redo-log-capacity = 512M
innodb-flush-log-at-trx-commit = 2
innodb-doublewrite = OFF
"""

FIRST_RUN = f"""\
CREATE DATABASE {SCHEMA};
CREATE USER '{LOGIN}'@'%' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON *.* TO '{LOGIN}'@'%' WITH GRANT OPTION;
"""


def define(name: str, version: str, port: Callable[[str], int] = port, programs: str = "") -> Service:
    """A second instance has a name and ports of its own, and runs the `programs` of the first."""
    mysqld: Command = [
        prefix(programs or name) / "bin/mysqld",
        f"--defaults-file={folder(name) / 'my.cnf'}",
        *(["--user=root"] if os.geteuid() == 0 else []),
    ]
    return Service(
        name=name,
        packages=[f"mysql-server={version}"],
        ports=[port(name)],
        files={"my.cnf": SETTINGS.format(host=HOST, port=port(name)), "first-run.sql": FIRST_RUN},
        prepare=partial(_create_data_folder, name, mysqld),
        processes={"server": [*mysqld, f"--datadir={folder(name) / 'data'}"]},
        healthy=partial(_accepts_login, port(name)),
        connection={
            "conn_type": "mysql",
            "host": HOST,
            "port": port(name),
            "login": LOGIN,
            "password": PASSWORD,
            "schema": SCHEMA,
            "extra": {},
        },
    )


def _create_data_folder(name: str, mysqld: Command) -> None:
    data, draft = folder(name) / "data", folder(name) / "data.new"
    if not data.exists():
        shutil.rmtree(draft, ignore_errors=True)  # left by an interrupted first run
        run([*mysqld, "--initialize", f"--datadir={draft}", f"--init-file={folder(name) / 'first-run.sql'}"])
        draft.rename(data)


def _accepts_login(number: int) -> bool:
    try:
        MySQLdb.connect(host=HOST, port=number, user=LOGIN, password=PASSWORD, connect_timeout=5).close()
    except MySQLdb.OperationalError:
        return False
    return True
