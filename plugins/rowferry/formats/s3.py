"""S3, through the client that PyArrow has built in."""

from contextlib import suppress
from typing import Any

from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import S3FileSystem

from rowferry.connections import Connection


class S3(ArrowFSWrapper):  # type: ignore[misc]
    cachable = False
    root_marker = ""

    def __init__(self, connection: Connection) -> None:
        """The connection is read as Airflow's `aws` type; without keys, AWS's own settings apply."""
        extra = connection.extra
        client = S3FileSystem(
            access_key=connection.login or None,
            secret_key=connection.password or None,
            session_token=extra.get("aws_session_token"),
            region=extra.get("region_name"),
            endpoint_override=extra.get("endpoint_url"),
            request_timeout=120,
        )
        super().__init__(client)

    def rm(self, path: str, recursive: bool = False, **_: Any) -> None:
        with suppress(FileNotFoundError):
            self.fs.delete_dir(path) if recursive else self.fs.delete_file(path)

    def _make_entry(self, info: Any) -> Any:
        entry = super()._make_entry(info)
        # A listing may tell milliseconds, where the object itself tells only seconds.
        return entry | {"mtime": entry["mtime"] and entry["mtime"].replace(microsecond=0)}
