"""The replication connection. It uses PyMySQL, which unlike mysqlclient gives access to raw packets."""

import contextlib
import json
import math
import secrets
import ssl
import struct
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pymysql
from pymysql.constants import CLIENT, COMMAND

from rowferry.connectors.sql.mysql import code_and_text, explain
from rowferry.errors import PermanentError, RowferryError, TransientError
from rowferry.model.connections import Connection
from rowferry.sources.sql.changes.binlog.types import FileOffset, LogGapError

READ_TIMEOUT_SECONDS = 60
# The server notices that a reader has left only when it next writes to it.
HEARTBEAT_SECONDS = 0.5
FULL_PACKET = 0xFFFFFF
NO_PRIVILEGE = 1227

_UNREADABLE_LOG = 1236
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_REMEDIES = {NO_PRIVILEGE: "Grant REPLICATION SLAVE and REPLICATION CLIENT on *.* to the connection's login."}
# Each variable has an old name and a new one. A server ends the older of two readers with one uuid. The
# long write timeout lets the consumer of the rows be slow. The capability asks MariaDB for its own events.
_REPLICA_SETTINGS = """SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32',
    @master_heartbeat_period = %(beat)s, @source_heartbeat_period = %(beat)s,
    @slave_uuid = %(uuid)s, @replica_uuid = %(uuid)s, net_write_timeout = 3600,
    @mariadb_slave_capability = 4"""
# Without it, MariaDB leaves out the events that quote a statement, and offsets could not be checked.
_SEND_STATEMENTS = 2


class _Driver(pymysql.Connection):  # type: ignore[misc]
    needs_tls = False

    def _request_authentication(self) -> None:
        # Left to itself, PyMySQL would go on in plain text.
        if not self.server_capabilities & CLIENT.SSL:
            if self.needs_tls:
                raise PermanentError("the server offers none")
            self.ssl = False
            self.client_flag &= ~CLIENT.SSL
        super()._request_authentication()


class BinlogClient:
    """Runs statements, returning text as bytes, until `request_dump` turns it into a stream of packets."""

    def __init__(self, to: Connection, default_socket: str, read_timeout: float = math.inf) -> None:
        self._conn_id, self._read_timeout = to.conn_id, min(read_timeout, READ_TIMEOUT_SECONDS)
        if to.extra.get("iam"):
            raise PermanentError(
                f"Connection '{to.conn_id}' logs in by IAM, which Rowferry can't do for the binary log. "
                "Use a login with a password."
            )
        # As in mysqlclient, this host means the socket, and any other host means TCP.
        is_local = (to.host or "localhost") == "localhost"
        try:
            mode, context = _tls(to.extra, is_local)
            self._driver = _Driver(
                host=to.host,
                port=int(to.port or 3306),
                unix_socket=(to.extra.get("unix_socket") or default_socket) if is_local else None,
                user=to.login,
                password=(to.password or "").encode(),
                ssl=context,
                ssl_disabled=context is None,
                charset="utf8mb4",
                use_unicode=False,
                autocommit=True,
                connect_timeout=10,
                read_timeout=self._read_timeout,
                # The TLS handshake follows a write, and so waits under this limit.
                write_timeout=self._read_timeout,
                program_name="rowferry",
                defer_connect=True,
            )
            self._driver.needs_tls = mode != "PREFERRED" and context is not None
            self._driver.connect()
        except pymysql.Error as error:
            if isinstance(cause := getattr(error, "original_exception", None), ssl.SSLCertVerificationError):
                raise self._without_tls(cause) from None
            raise self._explain(error) from None
        except (PermanentError, OSError, ValueError) as error:
            raise self._without_tls(error) from None
        self.is_mariadb = "MariaDB" in self._driver.get_server_info()

    def rows(self, statement: str, values: Any = None) -> Sequence[Sequence[Any]]:
        with self._explaining(), self._driver.cursor() as cursor:
            cursor.execute(statement, values)
            return list(cursor.fetchall())

    def request_dump(self, start: FileOffset) -> None:
        """Ask the server to stream its log from `start`, with heartbeats while it is idle."""
        self.rows(_REPLICA_SETTINGS, {"beat": int(HEARTBEAT_SECONDS * 1e9), "uuid": str(uuid.uuid4())})
        flags, replica_id = _SEND_STATEMENTS if self.is_mariadb else 0, 1 << 31 | secrets.randbits(31)
        request = struct.pack("<IHI", start.offset, flags, replica_id) + start.file.encode()
        with self._explaining():
            self._driver._execute_command(COMMAND.COM_BINLOG_DUMP, request)
        self._driver._sock.settimeout(self._read_timeout)
        self._read = self._driver._rfile.read

    def packet(self) -> bytes:
        """Read the next packet. One of FULL_PACKET bytes is continued by another."""
        try:
            head = self._read(4)
            size = int.from_bytes(head[:3], "little")
            data: bytes = self._read(size)
            if len(head) == 4 and len(data) == size:
                return data
        except OSError as error:
            raise self._lost(str(error)) from None
        raise self._lost("the server closed it")

    def error_from(self, packet: bytes) -> RowferryError:
        """Return the error that a packet stands for if it is no event."""
        if packet[:1] != b"\xff":
            return self._lost("the server ended the stream")
        code, text = int.from_bytes(packet[1:3], "little"), packet[9:].decode(errors="replace")
        if code == _UNREADABLE_LOG:
            return LogGapError(f"the server can't read its log from the stored position ({text})")
        return self._explain(pymysql.OperationalError(code, text))

    def close(self) -> None:
        with contextlib.suppress(pymysql.Error):
            self._driver.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> RowferryError:
        code, text = code_and_text(error)
        return explain(error, self._conn_id, _REMEDIES, "Check the connection.") if code else self._lost(text)

    def _lost(self, reason: str) -> TransientError:
        return TransientError(f"Connection '{self._conn_id}' was lost while reading the log: {reason}.")

    def _without_tls(self, reason: Exception) -> PermanentError:
        return PermanentError(
            f"Connection '{self._conn_id}' can't have the TLS that it asks for: {reason}. "
            "Correct its extras 'ssl' and 'ssl_mode'."
        )


def _tls(extra: Mapping[str, Any], is_local: bool) -> tuple[str, ssl.SSLContext | None]:
    """Return the `ssl_mode` that a connection's extras ask for, and its context, or None for plain text."""
    given = extra.get("ssl")
    given = json.loads(given) if given and isinstance(given, str) else given
    files = given if isinstance(given, dict) else {}
    mode = str(extra.get("ssl_mode") or ("REQUIRED" if given else "PREFERRED")).upper()
    if mode not in _MODES:
        raise ValueError(f"ssl_mode is none of {', '.join(_MODES)}")
    if mode == "DISABLED" or (mode == "PREFERRED" and is_local):
        return mode, None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    if files.get("ca") or files.get("capath"):
        context.load_verify_locations(files.get("ca"), files.get("capath"))
    elif mode.startswith("VERIFY"):
        context.load_default_certs()
    else:
        context.verify_mode = ssl.CERT_NONE
    if files.get("cert"):
        context.load_cert_chain(files["cert"], files.get("key"))
    if files.get("cipher"):
        context.set_ciphers(files["cipher"])
    return mode, context
