"""Private MySQL servers on loopback, which a test may set up, restart, reset and replicate."""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import MySQLdb
from filelock import FileLock
from MySQLdb.constants import CLIENT

from dev.paths import CACHE
from dev.stack import lifecycle, services
from dev.stack.commands import run, tail
from dev.stack.ports import HOST, spare_port
from dev.stack.service import prefix
from dev.stack.services import mariadb
from dev.stack.services.mysql import FIRST_RUN, LOGIN, PASSWORD, allow_native_passwords, own_folders
from tests.support.database import Database

DEFAULT_PROGRAMS = os.environ.get("ROWFERRY_TEST_MYSQL", "mysql")
AS_USER = ["--user=root"] if os.geteuid() == 0 else []
# For a quick start. What the log holds is left at MySQL's defaults.
SMALL = {
    "performance_schema": "OFF",
    "loose_mysqlx": "OFF",
    "skip_name_resolve": "ON",
    "sync_binlog": 0,
    "innodb_flush_log_at_trx_commit": 2,
    "innodb_flush_method": "nosync",
    "innodb_doublewrite": "OFF",
    "loose_innodb_redo_log_capacity": "32M",
}
# MySQL 5.7 and MariaDB need these to log as MySQL 8 does.
LOGGING = {"log_bin": "binlog", "log_slave_updates": True, "binlog_format": "ROW"}
SMALL_MARIADB = {"innodb_log_file_size": "8M"}
WITH_OLD_WORDS = ("mysql57", "mariadb")
GTID_MODES = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]


def wait_until(is_so, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline, f"Waited {seconds} s in vain."
        time.sleep(0.01)


class PrivateServer:
    """`programs` is the stack's MySQL service. Options are mysqld's; True stands for a bare flag."""

    def __init__(self, programs=DEFAULT_PROGRAMS, **options):
        self._programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="mysql"))
        self.data = shutil.copytree(
            _empty_data(programs, options.get("lower_case_table_names", 0)), self._folder / "data"
        )
        port = spare_port()
        self._options = (
            SMALL | {"port": port, "server_id": port} | (LOGGING if programs in WITH_OLD_WORDS else {})
        )
        self.is_mariadb = programs == "mariadb"
        self._options |= SMALL_MARIADB if self.is_mariadb else {}
        self._process, self._originals = None, {}
        atexit.register(self.close)
        self.start(**options)

    @property
    def connection(self):
        """The fields of an Airflow connection."""
        return services.find(self._programs).connection | {"port": self._options["port"]}

    def database(self):
        return _PrivateDatabase(self)

    def run(self, script, values=None):
        """Run one or more statements in a new session, and return the rows of the first."""
        login = {"user": LOGIN, "password": PASSWORD, "client_flag": CLIENT.MULTI_STATEMENTS}
        address = {"unix_socket": str(self.data / "mysql.sock")}
        with contextlib.closing(
            MySQLdb.connect(**address, **login, autocommit=True, local_infile=True)
        ) as session:
            cursor = session.cursor()
            cursor.execute(script, values)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                pass
            return rows

    def set(self, **variables):
        """Change global variables, until `clear`."""
        for name, value in variables.items():
            self._originals.setdefault(name, self.run(f"SELECT @@GLOBAL.{name}")[0][0])
            self.run(f"SET GLOBAL {name} = %s", (value,))

    def use_gtids(self, is_on=True):
        """MariaDB always has them."""
        if self.is_mariadb:
            return
        at = GTID_MODES.index(self.run("SELECT @@gtid_mode")[0][0])
        if steps := GTID_MODES[at + 1 :] if is_on else GTID_MODES[:at][::-1]:
            changes = ["enforce_gtid_consistency = ON", *(f"gtid_mode = {mode}" for mode in steps)]
            changes.append(f"enforce_gtid_consistency = {int(is_on)}")
            self.run("; ".join(f"SET GLOBAL {change}" for change in changes))

    def reset_log(self):
        self.run(
            "RESET MASTER"
            if self._programs in (*WITH_OLD_WORDS, "mysql80")
            else "RESET BINARY LOGS AND GTIDS"
        )

    def purge_log(self):
        """Begin a new file, and remove all others that no reader is in."""
        self.run("FLUSH BINARY LOGS")
        self.run("PURGE BINARY LOGS TO %s", (self._end()[0],))

    def replicate(self, primary):
        """Apply what the primary logs from now on, so call this before `primary.database()`."""
        self.use_gtids(primary.run("SHOW VARIABLES LIKE 'gtid_mode'") == [("gtid_mode", "ON")])
        self._steer(
            """CHANGE REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %s, SOURCE_USER = %s,
                SOURCE_PASSWORD = %s, SOURCE_SSL = 1, SOURCE_LOG_FILE = %s, SOURCE_LOG_POS = %s;
            START REPLICA""",
            (HOST, primary.connection["port"], LOGIN, PASSWORD, *primary._end()),
        )

    def catch_up(self, primary):
        [(events,)] = self._steer("SELECT SOURCE_POS_WAIT(%s, %s, 60)", primary._end())
        assert events not in (None, -1), self._steer("SHOW REPLICA STATUS")

    def promote(self):
        self._steer("STOP REPLICA; RESET REPLICA ALL")

    def take_over(self, primary):
        """A failover: the primary dies, and this replica answers at its address."""
        self.promote()
        primary.stop(kill=True)
        port, primary._options["port"] = primary._options["port"], spare_port()
        self.restart(port=port)

    def start(self, **options):
        """The options are added to those of the last start."""
        self._options |= options
        place = {"datadir": self.data, "bind_address": HOST, "socket": "mysql.sock"}
        log = self._folder / "server.log"
        with log.open("w") as output:
            command = _mysqld(self._programs, self._options | place)
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

        def is_up():
            assert self._process.poll() is None, tail(log.read_text(errors="replace"))
            with contextlib.suppress(MySQLdb.OperationalError):
                return self.run("SELECT 1")

        wait_until(is_up)

    def stop(self, kill=False):
        if self._process:
            self._process.kill() if kill else self._process.terminate()
            self._process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """The server keeps its connections open, and says nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def restart(self, kill=False, **options):
        self.stop(kill)
        self.start(**options)

    def clear(self, gtids=False):
        """Running, with no other sessions, no primary, an empty log, and the variables that it began with."""
        if self._process.poll() is not None:
            self.start()
        self.promote()
        others = "SELECT id FROM information_schema.PROCESSLIST WHERE id != CONNECTION_ID() AND host LIKE %s"
        for (session,) in self.run(others, (f"{HOST}%",)):
            with contextlib.suppress(MySQLdb.OperationalError):  # it has just ended
                self.run(f"KILL {session}")
        self.set(**self._originals)
        self._originals = {}
        self.use_gtids(gtids)
        self.reset_log()
        if self.is_mariadb:
            self.run("SET GLOBAL gtid_slave_pos = ''")

    def close(self):
        self.stop(kill=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _steer(self, script, values=None):
        """Statements about replication, which MySQL 5.7 and MariaDB word otherwise."""
        if self._programs in WITH_OLD_WORDS:
            script = script.replace("REPLICATION ", "").replace("SOURCE_SSL = 1,", "")
            script = script.replace("SOURCE", "MASTER").replace("REPLICA", "SLAVE")
        return self.run(script, values)

    def _end(self):
        return self.run("SHOW BINARY LOGS")[-1][:2]


def shared_server(role="primary", *, gtids=False, programs=DEFAULT_PROGRAMS):
    """One server for each role, kept for the whole test run, and cleared for each taker.

    A test that changes a server's options needs a PrivateServer of its own.
    """
    server = _server_for(role, programs)
    server.clear(gtids)
    return server


@functools.cache
def _server_for(role, programs):
    return PrivateServer(programs)


class _PrivateDatabase(Database):
    """Needs no `drop`: it goes with its server."""

    def __init__(self, server):
        self.name = f"test_{os.urandom(5).hex()}"
        server.run(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4")
        self.reconnect(server)

    def reconnect(self, server):
        """After a restart, or to go on with a replica's copy."""
        self.connection = server.connection | {"schema": self.name}
        self._session = self.connect()

    def detach_xa(self):
        """Let any session finish this one's prepared transaction. MariaDB allows that once it has left."""
        if "MariaDB" in self._session.get_server_info():
            old = self._session.thread_id()
            self._session.close()
            self._session = self.connect()
            wait_until(lambda: old not in [row[0] for row in self.run("SHOW PROCESSLIST")])


def _mysqld(programs, options):
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    return [prefix(programs) / "bin/mysqld", "--no-defaults", *own_folders(programs), *AS_USER, *flags]


def _empty_data(programs, folds_names):
    """A data folder to copy, which is much faster than making one."""
    service = services.find(programs)
    lifecycle.install(service)
    if programs == "mysql57":
        allow_native_passwords()
    data = CACHE / f"empty-{next(iter(service.packages), programs)}-{folds_names}"
    with FileLock(f"{data}.lock"), tempfile.TemporaryDirectory(dir=CACHE) as folder:
        draft, script = Path(folder, "data"), Path(folder, "first-run.sql")
        if not data.exists() and programs == "mariadb":
            options = SMALL_MARIADB | {"lower_case_table_names": folds_names}
            mariadb.create_data_folder(draft, [f"--{name}={value}" for name, value in options.items()])
            draft.rename(data)
        elif not data.exists():
            script.write_text(FIRST_RUN)
            first = {"initialize": True, "skip_log_bin": True, "datadir": draft, "init_file": script}
            run(_mysqld(programs, SMALL | first | {"lower_case_table_names": folds_names}))
            # Each copy then draws a server_uuid of its own.
            (draft / "auto.cnf").unlink()
            draft.rename(data)
    return data
