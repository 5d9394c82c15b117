"""MySQL, tuned for loading throw-away data."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution

import MySQLdb

from dev.paths import PYTHON_PREFIX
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
local-infile = ON
max-allowed-packet = 256M
max-connections = 300
innodb-buffer-pool-size = 768M
innodb-flush-log-at-trx-commit = 2
innodb-doublewrite = OFF
"""
SINCE_8 = """\
binlog-expire-logs-seconds = 86400
innodb-redo-log-capacity = 512M
# With few cores, handing each commit to another thread only costs CPU.
innodb-log-writer-threads = OFF
"""
# It keeps no binary log unless asked.
ONLY_5_7 = "log-bin = binlog\nserver-id = 1\nexpire-logs-days = 1\n"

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
        *own_folders(programs or name),
        *(["--user=root"] if os.geteuid() == 0 else []),
    ]
    package, settings = ("mysql", ONLY_5_7) if version == "5.7" else ("mysql-server", SINCE_8)
    return Service(
        name=name,
        packages=[f"{package}={version}"],
        ports=[port(name)],
        files={"my.cnf": SETTINGS.format(host=HOST, port=port(name)) + settings, "first-run.sql": FIRST_RUN},
        prepare=partial(_prepare, name, version, mysqld),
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


def own_folders(programs: str) -> list[str]:
    """conda-forge's 5.7 does not find its messages and plugins by itself."""
    home = prefix(programs)
    folders = [f"--lc-messages-dir={home / 'share/mysql'}", f"--plugin-dir={home / 'lib/plugin'}"]
    return folders if programs == "mysql57" else []


def allow_native_passwords() -> None:
    """MySQL 5.7 logs in so, and conda-forge's client lacks that plugin. Airflow's provider brings one."""
    name = "plugin/mysql_native_password.so"
    if not (link := PYTHON_PREFIX / "lib" / name).is_symlink():
        link.parent.mkdir(exist_ok=True)
        plugin = distribution("mysql-connector-python").locate_file(f"mysql/vendor/{name}")
        link.symlink_to(os.path.realpath(str(plugin)))


def _prepare(name: str, version: str, mysqld: Command) -> None:
    if version == "5.7":
        allow_native_passwords()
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
