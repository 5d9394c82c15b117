"""How to reach a search cluster, and what its statuses mean."""

import base64
import re
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from rowferry.errors import DeniedError, PermanentError, RefusedError, RowferryError, TransientError
from rowferry.model.connections import Connection
from rowferry.targets.search.http import tls
from rowferry.targets.search.http.addresses import scheme_label, urls_of
from rowferry.targets.search.http.connection_extras import ElasticsearchExtras, Extras

E = TypeVar("E", bound=Extras)

CONNECT_SECONDS = 10
ANSWER_SECONDS = 120
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [ -~]*", re.ASCII)
_SHORTEST_SECRET = 8
_BLOCKED = (
    'Lift the block, or open the index. One that Rowferry made can be replaced with {"mode": "rebuild"}.'
)


@dataclass(frozen=True)
class Cluster(Generic[E]):
    """A connection to a cluster: its nodes' addresses, its headers, and the errors that name it."""

    engine: str
    connection: Connection
    extras: E
    urls: list[str]
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def of(
        cls, connection: Connection, engine: str, extras: E, default_port: int, key_scheme: str
    ) -> "Cluster[E]":
        about = f"Connection '{connection.conn_id}'"
        tls.check_files(extras, about)
        if not (urls := urls_of(connection, extras, default_port)):
            raise PermanentError(f"{about} has no host. Set it to the {engine} server's name.")
        headers = _headers(connection, extras, key_scheme)
        # The HTTP libraries would quote such a header in their errors.
        if not all(_HEADER.fullmatch(f"{name}: {value}") for name, value in headers.items()):
            raise PermanentError(
                f"{about} has a line break or a character beyond ASCII in a key, a token or a header. "
                "Correct its extras."
            )
        return cls(engine, connection, extras, urls, headers)

    @property
    def _name(self) -> str:
        return f"{self.engine} (connection '{self.connection.conn_id}')"

    def failure(self, status: int, reason: str, privilege: str = "") -> RowferryError:
        """Return the error for an HTTP status.

        `privilege` is what the request needs, if the engine omits it.
        """
        reason = self._without_secrets(reason)
        reason = reason if len(reason) <= 500 else f"{reason[:350]} ... {reason[-145:]}"
        said = f"{self._name} answered {status}: {reason.rstrip('.')}."
        if is_transient(status):
            return TransientError(said)
        if status == 401:
            cure = "Correct the connection's login and password, or its api_key or client_cert."
            return DeniedError(f"{said} {cure}", status, reason)
        if status != 403:
            return RefusedError(said, status, reason)
        if re.search("cluster_block|index_closed|read-only", reason):
            return RefusedError(f"{said} {_BLOCKED}", status, reason)
        return DeniedError(
            f"{said} Give the connection's user {privilege or 'the right to do this'}.", 403, reason
        )

    def unreachable(self, error: BaseException) -> RowferryError:
        while cause := error.__cause__ or error.__context__:
            error = cause
        said = f"Can't reach {self._name} at {', '.join(self.urls)}: {str(error).rstrip('.')}."
        if cure := tls.cure_for(error):
            return PermanentError(f"{said} {cure}")
        # A server that wants a certificate may just hang up.
        hung_up = self.urls[0].startswith("https:") and re.search("EOF|reset|closed|pipe", str(error))
        more = " If it asks for a client certificate, check the extra client_cert." if hung_up else ""
        fields = f"host, port and {scheme_label(self.connection)}"
        return TransientError(f"{said} Check that it is up, and the connection's {fields}.{more}")

    def _without_secrets(self, text: str) -> str:
        """Mask the credentials in a text, since a gateway may quote the request that it refuses."""
        for value in self.headers.values():
            if len(secret := value.rpartition(" ")[2]) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _headers(connection: Connection, extras: Extras, key_scheme: str) -> dict[str, str]:
    headers = {name.title(): value.strip() for name, value in extras.headers.items()}
    login = (connection.login, connection.password or "") if connection.login else None
    if isinstance(extras, ElasticsearchExtras):
        if extras.opaque_id:
            headers["X-Opaque-Id"] = extras.opaque_id
        if extras.aws_region:
            return headers  # each request is signed instead
    if key := extras.api_key:
        headers["Authorization"] = f"{key_scheme} {key.strip() if isinstance(key, str) else _joined(key)}"
    elif extras.bearer_auth:
        headers["Authorization"] = f"Bearer {extras.bearer_auth.strip()}"
    elif pair := login or extras.basic_auth or extras.http_auth:
        headers["Authorization"] = f"Basic {_joined(pair)}"
    return headers


def _joined(pair: tuple[str, str]) -> str:
    return base64.b64encode(":".join(pair).encode(errors="surrogateescape")).decode()
