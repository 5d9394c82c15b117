"""A TCP proxy on loopback that makes a server seem to be down."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Outage:
    def __init__(self, connection):
        self._flows, self._refuses = threading.Event(), False
        self._flows.set()
        relay, address = self._relay, (connection["host"], connection["port"])

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError), socket.create_connection(address) as server:
                    relay(self.request, server)

        self._listener = ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._listener.daemon_threads = True
        self.connection = connection | {"host": "127.0.0.1", "port": self._listener.server_address[1]}
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()

    def refuse(self):
        """Hang up on every client."""
        self._refuses = True

    def hang(self):
        """Keep the connections, and pass nothing on."""
        self._flows.clear()

    def end(self):
        self._refuses = False
        self._flows.set()

    def close(self):
        self.end()
        self._listener.shutdown()
        self._listener.server_close()

    def _relay(self, client, server):
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            for end in select.select([client, server], [], [])[0]:
                self._flows.wait()
                if self._refuses or not (data := end.recv(1 << 16)):
                    return
                (server if end is client else client).sendall(data)
