"""The provider's MySQL hook, with the character set and the timeouts that it lacks."""

from collections.abc import Mapping
from typing import Any

from airflow.providers.mysql.hooks.mysql import MySqlHook

from rowferry.errors import PermanentError


class TunedHook(MySqlHook):
    def __init__(self, connection: Any, driver_options: Mapping[str, Any]) -> None:
        if connection.extra_dejson.get("client", "mysqlclient") != "mysqlclient":
            raise PermanentError(
                f"Connection '{connection.conn_id}' picks another driver than mysqlclient. "
                "Use a connection without the extra 'client'."
            )
        if connection.login is None:
            raise PermanentError(
                f"Connection '{connection.conn_id}' has no login. Give it a MySQL user's name."
            )
        super().__init__(mysql_conn_id=connection.conn_id)
        self._found = connection
        self._driver_options = driver_options

    def get_connection(self, conn_id: str) -> Any:
        return self._found

    def _get_conn_config_mysql_client(self, conn: Any) -> dict[str, Any]:
        config = super()._get_conn_config_mysql_client(conn)
        # Rows are read as tuples, whatever other DAGs want of this connection.
        config.pop("cursorclass", None)
        return {**config, **self._driver_options}
