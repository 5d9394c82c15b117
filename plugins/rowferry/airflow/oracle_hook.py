"""The provider's hook, on a connection that was already looked up."""

from collections.abc import Mapping
from typing import Any

from airflow.providers.oracle.hooks.oracle import OracleHook


class TunedHook(OracleHook):
    def __init__(self, connection: Any, driver_options: Mapping[str, Any]) -> None:
        super().__init__(oracle_conn_id=connection.conn_id)
        self._found = connection

    def get_connection(self, conn_id: str) -> Any:
        return self._found
