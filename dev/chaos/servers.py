"""Servers that only this run uses, since it restarts them."""

import os
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from dev.stack import lifecycle, ports, quick, services, supervision
from dev.stack.service import folder
from dev.stack.services import mariadb, mysql, opensearch, postgres, solr

_DEFINITIONS = {"mariadb": mariadb.define, "postgres": postgres.define, "opensearch": opensearch.define}


class Server:
    def __init__(self, kind: str, lane: str) -> None:
        self.kind = kind
        name, port = f"chaos-{os.getpid()}-{lane}-{kind}", cache(lambda _: ports.spare_port())
        if kind == "mysql":
            service = mysql.define(name, "8.4", port, programs=kind)
        elif kind == "solr":
            node = solr.define(name, port)
            service = replace(
                node, healthy=lambda: node.healthy() and solr.serves_all_collections(port(kind))
            )
        else:
            service = _DEFINITIONS[kind](name, port)
        if make_quick := quick.QUICK.get(kind):
            service = make_quick(service)
        # No packages: it runs the programs of the stack's own service.
        self._service = replace(service, packages=())
        self.connection = dict(service.connection)
        self._starts = 0
        self._is_up = False

    def uptime(self) -> int | None:
        """None while the server is down; otherwise the number of its starts."""
        return self._starts if self._is_up else None

    def start(self) -> None:
        with lifecycle.lock(self.kind):
            lifecycle.install(services.find(self.kind))
        lifecycle.ensure_running(self._service)
        self._starts += 1
        self._is_up = True

    def restart(self, stopped: threading.Event) -> None:
        self._is_up = False
        try:
            supervision.remove(self._service.name)
        finally:
            stopped.set()
        self.start()

    def remove(self) -> None:
        supervision.kill(self._service.name)
        shutil.rmtree(folder(self._service.name), ignore_errors=True)


@contextmanager
def running(kind: str, lane: str) -> Iterator[Server]:
    server = Server(kind, lane)
    try:
        server.start()
        yield server
    finally:
        server.remove()


@contextmanager
def private_servers(kinds: dict[str, tuple[str, str]]) -> Iterator[list[tuple[Server, Server]]]:
    """Start a source and a target for each lane, so that one lane's restart is no fault in another."""
    pairs = [
        (Server(source, f"{lane}-source"), Server(target, lane)) for lane, (source, target) in kinds.items()
    ]
    servers = [server for pair in pairs for server in pair]
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.start, servers))
        yield pairs
    finally:
        for server in servers:
            server.remove()
