"""What `init` does differently on each database: the questions to its catalog, and how it spells SQL."""

from rowferry.errors import PermanentError
from rowferry.model.connections import Connections
from rowferry.scaffold.init.dialects.base import Dialect
from rowferry.util.extras import import_extra

# By connection type, which is also the name of the module and of the extra that brings its driver.
_CLASSES = {"mysql": "MySqlDialect", "postgres": "PostgresDialect"}


def open_dialect(connections: Connections, conn_id: str) -> Dialect:
    if (kind := str(connections.get(conn_id).conn_type)) not in _CLASSES:
        raise PermanentError(
            f"init reads MySQL and PostgreSQL, and connection '{conn_id}' has the type '{kind}'. Name "
            "another as --source, or write the job file by hand."
        )
    dialect: Dialect = getattr(import_extra(f"{__name__}.{kind}", kind), _CLASSES[kind])(connections, conn_id)
    return dialect
