"""Private PostgreSQL servers on loopback, which a test may set up, restart and fail over."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from dev.stack import lifecycle, services
from dev.stack.commands import run
from dev.stack.ports import HOST, spare_port
from dev.stack.service import prefix
from dev.stack.services.search_node import without_root
from tests.contract.kits.postgres import PostgresDatabase
from tests.support.replication import wait_until

# Ready for `wal: true`, and quick.
SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "fsync": "off",
    "wal_level": "logical",
    "max_slot_wal_keep_size": "1GB",
    "wal_writer_delay": "10ms",
}
_SLOTS = "SELECT slot_name FROM pg_replication_slots WHERE NOT temporary ORDER BY 1"


class PrivatePostgres:
    """Settings are those of postgresql.conf. With `standby_of`, it is that server's standby."""

    def __init__(self, standby_of=None, **settings):
        service = services.find("postgres")
        lifecycle.install(service)
        self._folder = Path(tempfile.mkdtemp(prefix="postgres"))
        self._folder.chmod(0o777 if os.geteuid() == 0 else 0o700)
        self._data = self._folder / "data"
        self.connection = service.connection | {"port": spare_port()}
        self._settings, self._changed = SETTINGS | settings, set()
        atexit.register(self.close)
        login = f"--username={self.connection['login']}"
        if standby_of:
            address = f"--host={HOST}", f"--port={standby_of.connection['port']}"
            _call("pg_basebackup", *address, login, "--checkpoint=fast", "-R", "-N", "-D", self._data)
        else:
            _call("initdb", login, "--auth=trust", "--encoding=UTF8", "--locale=C", "-N", self._data)
        self.start()

    def database(self):
        return PostgresDatabase(self.connection)

    def run(self, script, values=None):
        """Run statements in a new session, which waits for no standby, and return the rows of the first."""
        import psycopg

        to = self.connection
        address = {"host": to["host"], "port": to["port"], "user": to["login"], "dbname": to["schema"]}
        with psycopg.connect(**address, autocommit=True, options="-c synchronous_commit=local") as session:
            cursor = session.execute(script, values)
            return cursor.fetchall() if cursor.description else []

    def set(self, **settings):
        """Change settings that need no restart, until `clear`. None resets one."""
        for name, value in settings.items():
            self._changed.add(name)
            self.run(
                f"ALTER SYSTEM RESET {name}" if value is None else f"ALTER SYSTEM SET {name} = '{value}'"
            )
        loaded = self.run("SELECT pg_conf_load_time()")
        self.run("SELECT pg_reload_conf()")
        wait_until(lambda: self.run("SELECT pg_conf_load_time()") != loaded)

    def slots(self):
        return [name for (name,) in self.run(_SLOTS)]

    def drop_slots(self):
        import psycopg

        def are_gone():
            with suppress(psycopg.errors.ObjectInUse):
                self.run(f"SELECT pg_drop_replication_slot(slot_name) FROM ({_SLOTS}) kept")
            return not self.slots()

        wait_until(are_gone)

    def take_over(self, primary):
        """A failover: the primary dies, and this standby answers at its address."""
        [(end,)] = primary.run("SELECT pg_current_wal_flush_lsn()::text")
        wait_until(lambda: self.run("SELECT pg_last_wal_replay_lsn() >= %s", (end,))[0][0])
        primary.stop("immediate")
        self.run("SELECT pg_promote()")
        self.stop()
        self.connection = primary.connection
        self.start()

    def start(self, **settings):
        """The settings are added to those of the last start."""
        self._settings |= settings | {"port": self.connection["port"]}
        lines = (f"{name} = '{value}'\n" for name, value in self._settings.items())
        (self._data / "postgresql.conf").write_text("".join(lines))
        _call("pg_ctl", "start", "-D", self._data, "-l", self._folder / "server.log")

    def stop(self, mode="fast"):
        _call("pg_ctl", "stop", "-D", self._data, "-m", mode)

    def restart(self, **settings):
        self.stop()
        self.start(**settings)

    def clear(self):
        """With no slots, and the settings that it began with."""
        if self._changed:
            self.set(**dict.fromkeys(self._changed))
            self._changed.clear()
        self.drop_slots()

    def close(self):
        if (self._data / "postmaster.pid").exists():
            subprocess.run(_command("pg_ctl", "stop", "-s", "-D", self._data, "-m", "immediate"), check=False)
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def shared_postgres():
    """One server, kept for the whole test run, and cleared for each taker."""
    server = _kept_server()
    server.clear()
    return server


@functools.cache
def _kept_server():
    return PrivatePostgres()


def _command(program, *arguments):
    return without_root([prefix("postgres") / "bin" / program, *arguments])


def _call(program, *arguments):
    run(_command(program, *arguments))
