"""The addresses of a cluster's nodes: scheme, host, port and any path prefix, and never credentials."""

from urllib.parse import urlsplit

from rowferry.errors import PermanentError
from rowferry.model.connections import Connection
from rowferry.targets.search.http.connection_extras import ElasticsearchExtras, Extras


def urls_of(connection: Connection, extras: Extras, default_port: int) -> list[str]:
    about = f"Connection '{connection.conn_id}'"
    hosts = [host.strip() for host in (connection.host, *extras.hosts) if host]
    needing_tls = ["use_ssl", "client_cert"]
    if isinstance(extras, ElasticsearchExtras):
        needing_tls.append("ssl_assert_fingerprint")
        if extras.cloud_id and hosts:
            raise PermanentError(f"{about} has both a host and the extra cloud_id. Remove one of them.")
        hosts = [_cloud_url(extras.cloud_id, about)] if extras.cloud_id else hosts
    urls = list(dict.fromkeys(_url(host, connection, extras, default_port) for host in hosts))
    for key in needing_tls:
        if getattr(extras, key) and not all(url.startswith("https:") for url in urls):
            raise PermanentError(f"{about} has the extra {key}, and an address without TLS. Make it https.")
    return urls


def scheme_label(connection: Connection) -> str:
    """Return what Airflow's form calls the field that holds http or https."""
    return "scheme" if connection.conn_type == "solr" else "schema"


def _url(host: str, connection: Connection, extras: Extras, default_port: int) -> str:
    scheme = "https" if extras.use_ssl else extras.scheme or (connection.schema or "http").lower()
    try:
        parts = urlsplit(host if "://" in host else f"{scheme}://{host}")
        port = parts.port or connection.port or (443 if host.startswith("https://") else default_port)
    except ValueError:
        parts = urlsplit("")
    # After a password with a slash, the @ lies in the path.
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.geturl():
        raise PermanentError(
            f"Connection '{connection.conn_id}' gives no usable address. Its {scheme_label(connection)} is "
            "http or https, its host a name or URL, and credentials go into login and password."
        )
    name = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    path = parts.path.rstrip("/") or f"/{extras.url_prefix.strip('/')}".rstrip("/")
    return f"{parts.scheme}://{name}:{port}{path}"


def _cloud_url(cloud_id: str, about: str) -> str:
    from elastic_transport.client_utils import parse_cloud_id

    try:
        address = parse_cloud_id(cloud_id.strip()).es_address
    except ValueError:
        address = None
    if not address:
        raise PermanentError(
            f"{about} has a cloud_id that names no cluster. Copy it again from Elastic Cloud."
        )
    return f"https://{address[0]}:{address[1]}"
