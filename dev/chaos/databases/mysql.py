"""A shop on MySQL or MariaDB."""

from contextlib import suppress
from typing import ClassVar

import MySQLdb

from dev.chaos.databases.base import Database
from dev.seed import seed_catalogue


class MySql(Database):
    source_keys: ClassVar[dict[str, object]] = {"binlog": False}
    log_keys: ClassVar[dict[str, object]] = {"binlog": True}
    _SCHEMA = "DATABASE()"

    def seed(self, products: int) -> None:
        seed_catalogue(self.connection, products)
        self.sql(f"CREATE USER {self.name} IDENTIFIED BY %s", self.connection["password"])
        self.sql(f"GRANT SELECT ON {self.name}.* TO {self.name}")

    def allow_following(self) -> None:
        self.sql(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {self.name}")

    def note_showings(self) -> None:
        self.sql("ALTER TABLE product ADD shown_at DATETIME(6)")
        self.sql(
            "CREATE TRIGGER shown BEFORE UPDATE ON product FOR EACH ROW SET NEW.shown_at ="
            " IF(OLD.status = 'hidden' AND NEW.status = 'active', UTC_TIMESTAMP(6), OLD.shown_at)"
        )

    def compression(self, is_on: bool) -> list[str]:
        return [f"SET SESSION binlog_transaction_compression = {is_on:d}"]

    def kill_connections(self) -> bool:
        has_killed = False
        for (session,) in self.sql(
            "SELECT id FROM information_schema.processlist WHERE user = %s", self.name
        ):
            with suppress(MySQLdb.OperationalError):  # it has ended by itself
                self.sql("KILL %s", session)
                has_killed = True
        return has_killed

    def rotate_log(self) -> None:
        self.sql("FLUSH BINARY LOGS")

    def toggle_index(self, table: str, columns: str) -> None:
        is_there = self.sql(f"SHOW INDEX FROM {table} WHERE Key_name = 'chaos'")
        self.sql(f"ALTER TABLE {table} " + ("DROP KEY chaos" if is_there else f"ADD KEY chaos ({columns})"))

    def add_column(self, table: str, column: str) -> None:
        self.sql(f"ALTER TABLE {table} ADD COLUMN {column} INT FIRST")

    def retype(self, table: str, column: str, type: str) -> None:
        ((_, _, may_be_null, *_, extra),) = self.sql(f"SHOW COLUMNS FROM {table} WHERE Field = %s", column)
        null = "NULL" if may_be_null == "YES" else "NOT NULL"
        self.sql(f"ALTER TABLE {table} MODIFY {column} {type} {null} {extra}")

    def rewrite(self, table: str) -> None:
        self.sql(f"ALTER TABLE {table} FORCE, ALGORITHM = COPY")

    def swap_for_copy(self, table: str) -> None:
        self.sql("DROP TABLE IF EXISTS chaos_new, chaos_old")
        self.sql(f"CREATE TABLE chaos_new LIKE {table}")
        self.sql(f"INSERT INTO chaos_new SELECT * FROM {table}")
        self.sql(f"RENAME TABLE {table} TO chaos_old, chaos_new TO {table}")


class MariaDb(MySql):
    has_json = False

    def compression(self, is_on: bool) -> list[str]:
        """The setting is the whole server's, and compresses event by event."""
        return [f"SET GLOBAL log_bin_compress = {is_on:d}"]
