"""A proxy on loopback in front of MySQL. Its rule meets statements as the HTTP proxy's meets requests."""

import re
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

HOST = "127.0.0.1"
_QUERY, _ERROR, _CAN_TLS = b"\x03", b"\xff", 0x08
_LOCK_TIMEOUT, _DEADLOCK = 1205, 1213
# What a storm's answers become.
_ERRORS = {
    429: (_LOCK_TIMEOUT, b"HY000Lock wait timeout exceeded; try restarting transaction"),
    503: (_DEADLOCK, b"40001Deadlock found when trying to get lock; try restarting transaction"),
}
# The rule meets only these, and the COMMIT of a write.
_TOUCHES_ROWS = re.compile(rb"\s*(INSERT|UPDATE|DELETE|SELECT\b.*\bFROM)\b", re.DOTALL)
_LOCKS = re.compile(rb"\s*(INSERT|UPDATE|DELETE|SELECT\b.*\bFOR UPDATE)\b", re.DOTALL)

Answer = tuple[int, bytes] | None


@dataclass
class Statement:
    # Sends it to the real server. Gives 200, or 400 for an error, and the first packet of the answer.
    forward: Callable[[], tuple[int, bytes]]
    # Tells which process sent it.
    client_port: int
    # Whether earlier statements of its transaction have locked rows.
    holds_locks: bool
    commits_a_write: bool
    # The drill counts no rows that are sent again.
    is_bulk = False


class SqlProxy:
    """`rule(statement)` returns what `forward` gave, 429 or 503 for an error, or None to hang up."""

    def __init__(self, connection: dict[str, Any], is_up: Callable[[], bool]) -> None:
        self.rule: Callable[[Statement], Answer] = lambda statement: statement.forward()
        proxy = self

        class Handler(BaseRequestHandler):
            def handle(self) -> None:
                # Without TLS a login works only once MySQL has cached it, which the check of its health does.
                if is_up():
                    address = connection["host"], connection["port"]
                    with suppress(OSError), socket.create_connection(address) as server:
                        _Session(proxy, self.request, server).relay()

        listener = ThreadingTCPServer((HOST, 0), Handler)
        listener.daemon_threads = True
        self.connection = connection | {"host": HOST, "port": listener.server_address[1]}
        threading.Thread(target=listener.serve_forever, daemon=True).start()


class _Session:
    def __init__(self, proxy: SqlProxy, client: socket.socket, server: socket.socket) -> None:
        self._proxy, self._client, self._server = proxy, client, server
        self._holds_locks = False
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def relay(self) -> None:
        """Until either side, or the rule, hangs up."""
        self._client.sendall(_without_tls(_read(self._server)))
        while True:
            if self._server in select.select([self._client, self._server], [], [])[0]:
                if not (more := self._server.recv(1 << 16)):
                    return
                self._client.sendall(more)
            elif (packet := _read(self._client))[3:5] != b"\0" + _QUERY:
                self._server.sendall(packet)
            elif answer := self._answer(packet):
                self._client.sendall(answer)
            else:
                return

    def _answer(self, packet: bytes) -> bytes | None:
        def forward() -> tuple[int, bytes]:
            self._server.sendall(packet)
            first = _read(self._server)
            return 400 if first[4:5] == _ERROR else 200, first

        # A client may count its query's attributes before the text: none, in one set.
        text, held = packet[5:].removeprefix(b"\0\1"), self._holds_locks
        self._holds_locks = text.upper() not in (b"COMMIT", b"ROLLBACK") and (
            held or bool(_LOCKS.match(text))
        )
        commits_a_write = held and text.upper() == b"COMMIT"
        if not (commits_a_write or _TOUCHES_ROWS.match(text)):
            return forward()[1]
        answer = self._proxy.rule(Statement(forward, self._client.getpeername()[1], held, commits_a_write))
        if not answer or answer[0] not in _ERRORS:
            return answer[1] if answer else None
        code, message = _ERRORS[answer[0]]
        if code == _DEADLOCK or commits_a_write:
            # As MySQL would, with the transaction's savepoints.
            self._server.sendall(_packet(0, packet[4 : len(packet) - len(text)] + b"ROLLBACK"))
            _read(self._server)
        return _packet(1, _ERROR + code.to_bytes(2, "little") + b"#" + message)


def _read(end: socket.socket) -> bytes:
    """One packet, with its header."""
    packet, size = b"", 4
    while len(packet) < size:
        if not (more := end.recv(size - len(packet))):
            raise ConnectionResetError
        packet += more
        if len(packet) >= 4:
            size = 4 + int.from_bytes(packet[:3], "little")
    return packet


def _packet(number: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([number]) + payload


def _without_tls(greeting: bytes) -> bytes:
    """So that the client's statements can be read."""
    if greeting[4:5] == _ERROR:
        return greeting
    # After the server's version come the session's id, a part of the salt, a zero and the capabilities.
    at = greeting.index(b"\0", 5) + 1 + 4 + 8 + 1 + 1
    return greeting[:at] + bytes([greeting[at] & ~_CAN_TLS]) + greeting[at + 1 :]
