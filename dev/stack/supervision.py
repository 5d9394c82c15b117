"""The checkout's supervisord, which runs each service as a group of processes."""

import os
import secrets
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any
from xmlrpc.client import ServerProxy

import psutil
from filelock import FileLock

from dev.paths import DEV, PYTHON_BIN
from dev.stack import ports
from dev.stack.errors import StackError
from dev.stack.service import Service, folder

HOME = DEV / "supervisor"
SETTINGS = HOME / "supervisord.conf"
PID_FILE = HOME / "supervisord.pid"
ADDRESS = HOME / "address"
ALIVE = {"STARTING", "RUNNING"}


def launch(service: Service) -> None:
    """Start a service's processes afresh, without waiting for them."""
    remove(service.name)
    ports.require_free(service.ports, service.name)
    with _lock():
        if _daemon() is None:
            _start_daemon()
        _group_file(service.name).write_text(_write_scripts(service))
        _api().reloadConfig()
        _api().addProcessGroup(service.name)
        _api().startProcessGroup(service.name, False)


def processes(name: str) -> list[dict[str, Any]]:
    return [process for process in _all_processes() if process["group"] == name]


def is_running(name: str) -> bool:
    states = {process["statename"] for process in processes(name)}
    return bool(states) and states <= ALIVE


def cpu_seconds(name: str) -> float:
    """What a service's processes and their children have used so far."""
    total = 0.0
    for pid in filter(None, (process["pid"] for process in processes(name))):
        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            total += sum(sum(one.cpu_times()[:4]) for one in (parent, *parent.children(recursive=True)))
    return total


def running() -> list[str]:
    return sorted({process["group"] for process in _all_processes() if process["statename"] in ALIVE})


def kill(name: str) -> None:
    if is_running(name):
        _api().signalProcessGroup(name, "KILL")
    remove(name)


def remove(name: str) -> None:
    """Stop a service's processes, wait for them, and forget the service."""
    if processes(name):
        _api().stopProcessGroup(name)
        with _lock():
            _api().removeProcessGroup(name)
            _group_file(name).unlink()


def shut_down() -> None:
    with _lock():
        if daemon := _daemon():
            _api().stopAllProcesses()
            daemon.terminate()
            daemon.wait()


def log_file(name: str, process: str) -> Path:
    return folder(name) / f"{process}.log"


def _lock() -> FileLock:
    return FileLock(HOME / "lock")


def _group_file(name: str) -> Path:
    return HOME / f"{name}.ini"


def _api() -> Any:
    return ServerProxy(ADDRESS.read_text()).supervisor


def _all_processes() -> list[dict[str, Any]]:
    with _lock():
        return list(_api().getAllProcessInfo()) if _daemon() else []


def _daemon() -> psutil.Process | None:
    try:
        process = psutil.Process(int(PID_FILE.read_text()))
        # After a reboot the recorded id may belong to another program.
        return process if str(SETTINGS) in process.cmdline() else None
    except (FileNotFoundError, psutil.Error):
        return None


def _start_daemon() -> None:
    port, password = ports.port("supervisor"), secrets.token_hex(16)
    ports.require_free([port], "supervisord")
    HOME.chmod(0o700)  # whoever reads the password can control the servers
    for stale in HOME.glob("*.ini"):
        stale.unlink()
    ADDRESS.write_text(f"http://stack:{password}@{ports.HOST}:{port}/RPC2")
    # TCP, because the path of a unix socket in a deep checkout would pass the limit of 107 bytes.
    SETTINGS.write_text(f"""\
[supervisord]
logfile = %(here)s/supervisord.log
pidfile = %(here)s/{PID_FILE.name}
childlogdir = %(here)s
[inet_http_server]
port = {ports.HOST}:{port}
username = stack
password = {password}
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[include]
files = *.ini
""")
    result = subprocess.run(
        [PYTHON_BIN / "python", "-m", "supervisor.supervisord", "--configuration", SETTINGS],
        # A developer's own Airflow settings must not reach the stack's Airflow.
        env={key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise StackError(f"supervisord did not start:\n{result.stderr}")
    _api().getState()  # answers once the daemon has written its id


def _write_scripts(service: Service) -> str:
    """Write a shell script for each process, and return the supervisord settings that run them."""
    home = folder(service.name)
    exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in service.env.items())
    settings = f"[group:{service.name}]\nprograms = "
    settings += ",".join(f"{service.name}.{process}" for process in service.processes) + "\n"
    for process, command in service.processes.items():
        (home / f"{process}.sh").write_text(f"{exports}exec {shlex.join(map(str, command))}\n")
        log_file(service.name, process).write_text("")
        settings += f"""\
[program:{service.name}.{process}]
command = /bin/sh {process}.sh
directory = {_escape(home)}
stdout_logfile = {_escape(log_file(service.name, process))}
stdout_logfile_backups = 1
redirect_stderr = true
autostart = false
autorestart = false
startsecs = 0
stopsignal = {service.stop_signal}
stopasgroup = true
stopwaitsecs = 30
"""
    return settings


def _escape(path: Path) -> str:
    return str(path).replace("%", "%%")
