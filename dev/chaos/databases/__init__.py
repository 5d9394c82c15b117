"""What differs between the servers that a shop may be on."""

from dev.chaos.databases.base import Database
from dev.chaos.databases.mysql import MariaDb, MySql
from dev.chaos.databases.postgres import Postgres

DATABASES: dict[str, type[Database]] = {"mysql": MySql, "mariadb": MariaDb, "postgres": Postgres}
