"""MariaDB, from the PATH or from Debian's packages, since conda-forge has no server."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from dev.stack import debian
from dev.stack.commands import run
from dev.stack.ports import port
from dev.stack.service import Service, folder, prefix
from dev.stack.services import mysql

NAME = "mariadb"
# The libraries' names differ between Debian's releases.
PACKAGES = [
    "mariadb-server-core",
    "mariadb-client-core",
    "mariadb-server",
    "liburing2",
    "libnuma1",
    "libaio1",
    "libaio1t64",
]
LOGGING = "log-bin = binlog\nbinlog-format = ROW\nlog-slave-updates\nexpire-logs-days = 1\n"


def define(name: str = NAME, port: Callable[[str], int] = port) -> Service:
    """Return MySQL's service with other programs, which `install` puts under `NAME`."""
    base = mysql.define(name, "", port, programs=NAME)
    settings = base.files["my.cnf"].replace(mysql.SINCE_8, LOGGING)
    return replace(base, packages=[], files={"my.cnf": settings}, prepare=partial(_prepare, name))


def install() -> None:
    """Write a `mysqld` that starts MariaDB with its own libraries and folders."""
    mysql.allow_native_passwords()
    script = prefix(NAME) / "bin/mysqld"
    with FileLock(prefix(NAME) / "install.lock"):
        if script.exists():
            return
        base = _base_folder()
        libraries = ":".join(map(str, prefix("mariadbd").glob("usr/lib/*-linux-*")))
        command = shlex.join(["env", f"LD_LIBRARY_PATH={libraries}", debian.program("mariadbd", PACKAGES)])
        script.parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\nexec {command} "$@" --basedir={shlex.quote(str(base))}\n')
        script.chmod(0o755)


def create_data_folder(data: Path, options: Sequence[str] = ()) -> None:
    install()
    script = data.with_name("first-run.sql")
    # Until then, the server runs without its grant tables.
    script.write_text(f"FLUSH PRIVILEGES;\n{mysql.FIRST_RUN}")
    run(
        [
            *("env", f"MYSQLD_BOOTSTRAP={prefix(NAME) / 'bin/mysqld'}"),
            *(_base_folder() / "bin/mariadb-install-db", "--no-defaults", f"--basedir={_base_folder()}"),
            *(f"--datadir={data}", f"--extra-file={script}", "--skip-test-db", "--force", *options),
        ]
    )


def _base_folder() -> Path:
    return Path(debian.program("mariadbd", PACKAGES)).resolve().parent.parent


def _prepare(name: str) -> None:
    install()
    data, draft = folder(name) / "data", folder(name) / "data.new"
    if not data.exists():
        shutil.rmtree(draft, ignore_errors=True)  # left by an interrupted first run
        create_data_folder(draft)
        draft.rename(data)
