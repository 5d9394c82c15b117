"""Looks up and opens Airflow's connections."""

import json
import os
import re
from contextlib import suppress
from typing import Any

from rowferry.airflow.compat import AirflowNotFoundException, find_connection
from rowferry.airflow.supervisor import one_at_a_time
from rowferry.airflow.variables import TaskVariables
from rowferry.errors import PermanentError
from rowferry.model.connections import Connection, Variables
from rowferry.util.extras import import_extra

# The connection types that have a hook here, and the extra that brings each provider.
_EXTRAS = {"mysql": "mysql", "postgres": "sql", "oracle": "oracle"}
# An @ in a URI's path or fragment. Airflow would read part of the password as the host, and errors would show
# it.
_CUT_PASSWORD = re.compile(r"[\w+-]+://[^/?#]*(/[^?#]*|[^#]*#.*)@")


class AirflowConnections:
    def __init__(self, variables: Variables | None = None) -> None:
        self._variables = variables or TaskVariables()
        # Each lookup may be a request to Airflow, whose API server may be down later.
        self._found: dict[str, tuple[Any, Connection]] = {}

    def variables(self) -> Variables:
        return self._variables

    def get(self, conn_id: str) -> Connection:
        return self._find(conn_id)[1]

    def open(self, conn_id: str, **driver_options: Any) -> Any:
        conn_type = str(self.get(conn_id).of_type(*_EXTRAS).conn_type)
        module = import_extra(f"{__package__}.hooks.{conn_type}", _EXTRAS[conn_type])
        return module.TunedHook(self._find(conn_id)[0], driver_options).get_conn()

    def refresh(self) -> bool:
        """Look up the known connections again, and tell whether one has changed. Keep any that fails."""
        has_changed = False
        for conn_id, (_, known) in self._found.copy().items():
            with suppress(PermanentError), one_at_a_time:
                self._found[conn_id] = found = _look_up(conn_id)
                has_changed |= found[1] != known
        return has_changed

    def _find(self, conn_id: str) -> tuple[Any, Connection]:
        if conn_id not in self._found:
            with one_at_a_time:
                if conn_id not in self._found:
                    self._found[conn_id] = _look_up(conn_id)
        return self._found[conn_id]


def _look_up(conn_id: str) -> tuple[Any, Connection]:
    """Return Airflow's own object for a connection, and Rowferry's."""
    if _CUT_PASSWORD.match(os.environ.get(variable := f"AIRFLOW_CONN_{conn_id.upper()}", "")):
        raise PermanentError(
            f"{variable} has an @ after its host. Write it as JSON, or as a URI with its special "
            "characters percent-encoded."
        )
    try:
        found = find_connection(conn_id)
    except AirflowNotFoundException:
        if (variable := f"AIRFLOW_CONN_{conn_id.upper()}") in os.environ:
            raise PermanentError(
                f"Airflow can't read {variable}. Write it as a URI with its special characters "
                "percent-encoded, or as JSON with no other keys than conn_type, host, port (a "
                "number), schema, login, password and extra."
            ) from None
        raise PermanentError(
            f"Airflow has no connection '{conn_id}'. Add it under Admin > Connections or as the "
            f"variable {variable}, or correct conn_id."
        ) from None
    # Airflow would ignore invalid extras, and with them any TLS settings.
    if found.extra and not _is_object(found.extra):
        raise PermanentError(f"The extras of connection '{conn_id}' are no JSON object. Correct them.")
    return found, from_airflow(conn_id, found)


def from_airflow(conn_id: str, found: Any) -> Connection:
    """Convert one of Airflow's connection objects."""
    fields = (found.conn_type, found.host, found.port, found.schema, found.login, found.password)
    return Connection(conn_id, *fields, extra=found.extra_dejson)


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
