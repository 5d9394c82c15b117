"""A shop on PostgreSQL."""

from functools import cache
from typing import ClassVar

from dev.chaos.databases.base import Database, execute
from dev.chaos.faults import Kind
from dev.chaos.servers import running
from dev.seed import seed_catalogue
from dev.seed.postgres import Rows, read_catalogue, write_catalogue

# Their primary keys do not name the product.
_LOGGED_WHOLE = ("image", "review", "variant")
_SLOT = "pg_replication_slots WHERE database = current_database() AND NOT temporary"


class Postgres(Database):
    source_keys: ClassVar[dict[str, object]] = {"type": "sql"}
    log_keys: ClassVar[dict[str, object]] = {"wal": True}
    own_faults = (Kind.DROP_SLOT, Kind.END_WALSENDER)
    _SCHEMA = "current_schema()"

    def seed(self, products: int) -> None:
        execute(self._server, f"CREATE DATABASE {self.name}")
        self.sql(f"CREATE USER {self.name} PASSWORD %s", self.connection["password"])
        self.sql(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {self.name}")
        write_catalogue(self.connection, _catalogue(products))

    def allow_following(self) -> None:
        self.sql(f"ALTER ROLE {self.name} REPLICATION")
        for table in _LOGGED_WHOLE:
            self.sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        tables = self.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = {self._SCHEMA}")
        self.sql(f"CREATE PUBLICATION rowferry FOR TABLE {', '.join(name for (name,) in tables)}")

    def note_showings(self) -> None:
        self.sql(
            """ALTER TABLE product ADD shown_at TIMESTAMP;
            CREATE FUNCTION shown() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN NEW.shown_at = clock_timestamp(); RETURN NEW; END';
            CREATE TRIGGER shown BEFORE UPDATE ON product FOR EACH ROW
                WHEN (OLD.status = 'hidden' AND NEW.status = 'active') EXECUTE FUNCTION shown()"""
        )

    def strike(self, kind: Kind) -> bool:
        if kind is Kind.DROP_SLOT:
            return bool(self.sql(f"SELECT pg_drop_replication_slot(slot_name) FROM {_SLOT}"))
        return self._terminate("pg_stat_replication", "state IN ('catchup', 'streaming')")

    def keeps_log(self) -> bool:
        return bool(self.sql(f"SELECT slot_name FROM {_SLOT} AND confirmed_flush_lsn IS NOT NULL"))

    def kill_connections(self) -> bool:
        return self._terminate("pg_stat_activity")

    def rotate_log(self) -> None:
        """The checkpoint removes the segments that no slot holds."""
        self.sql("SELECT pg_switch_wal()")
        self.sql("CHECKPOINT")

    def toggle_index(self, table: str, columns: str) -> None:
        index = f"chaos_{table}"
        [(is_there,)] = self.sql("SELECT to_regclass(%s)", index)
        self.sql(f"DROP INDEX {index}" if is_there else f"CREATE INDEX {index} ON {table} ({columns})")

    def add_column(self, table: str, column: str) -> None:
        self.sql(f"ALTER TABLE {table} ADD COLUMN {column} INT")

    def retype(self, table: str, column: str, type: str) -> None:
        self.sql(f"ALTER TABLE {table} ALTER {column} TYPE {type}")

    def rewrite(self, table: str) -> None:
        self.sql(f"VACUUM FULL {table}")

    def swap_for_copy(self, table: str) -> None:
        """All in one transaction, so that the job's table is never missing from the publication."""
        self.sql(
            f"""DROP TABLE IF EXISTS chaos_old;
            CREATE TABLE chaos_new (LIKE {table} INCLUDING ALL);
            INSERT INTO chaos_new SELECT * FROM {table};
            ALTER PUBLICATION rowferry ADD TABLE chaos_new;
            ALTER TABLE {table} RENAME TO chaos_old;
            ALTER TABLE chaos_new RENAME TO {table}"""
        )

    def _terminate(self, view: str, condition: str = "true") -> bool:
        query = f"SELECT pg_terminate_backend(pid) FROM {view} WHERE usename = %s AND {condition}"
        return any(has_ended for (has_ended,) in self.sql(query, self.name))


@cache
def _catalogue(products: int) -> Rows:
    """Generate the rows in a MySQL of their own, since the scripts that do so are in its SQL."""
    with running("mysql", "seed") as mysql:
        seed_catalogue(mysql.connection, products)
        return read_catalogue(mysql.connection)
