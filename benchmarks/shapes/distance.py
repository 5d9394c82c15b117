"""A proxy on loopback that makes a server seem far away, and counts the round trips to it."""

import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from dev.stack.ports import HOST


class Distant(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, connection: dict[str, Any], seconds: float) -> None:
        super().__init__((HOST, 0), _Relay)
        self.upstream, self.seconds = (connection["host"], connection["port"]), seconds
        self.connection = connection | {"host": HOST, "port": self.server_address[1]}
        self.round_trips = 0
        self._lock = threading.Lock()

    def travel(self) -> None:
        with self._lock:
            self.round_trips += 1
        time.sleep(self.seconds)


class _Relay(BaseRequestHandler):
    server: Distant

    def handle(self) -> None:
        """Delay the handshake, and whatever the client sends first or after an answer."""
        self.server.travel()
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other = {self.request: upstream, upstream: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last = upstream
            while sent := (sender := select.select(list(other), [], [])[0][0]).recv(2**18):
                if sender is self.request and last is upstream:
                    self.server.travel()
                other[last := sender].sendall(sent)


@contextmanager
def distant(connection: dict[str, Any], seconds: float) -> Iterator[Distant]:
    with Distant(connection, seconds) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
