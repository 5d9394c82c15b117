"""An empty MySQL database for one test."""

import secrets

from MySQLdb.constants import CLIENT

from tests.support.connections import connect_to_mysql, started


class Database:
    def __init__(self, service="mysql"):
        self.name = f"test_{secrets.token_hex(5)}"
        self.connection = started(service) | {"schema": self.name}
        self._session = self.connect(database="")
        self.run(f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4; USE {self.name}")

    def connect(self, database=None):
        to = self.connection
        return connect_to_mysql(
            host=to["host"],
            port=to["port"],
            user=to["login"],
            password=to["password"],
            db=self.name if database is None else database,
            charset="utf8mb4",
            autocommit=True,
            **to["extra"],
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET sql_mode = '', time_zone = '+00:00'"
            " /*!80000 , cte_max_recursion_depth = 10000000 */ /*M! , max_recursive_iterations = 10000000 */",
        )

    def run(self, script, values=None):
        """Run one or more statements, and return the rows of the first."""
        cursor = self._session.cursor()
        cursor.execute(script.strip(), values)
        rows = cursor.fetchall()
        while cursor.nextset():
            pass
        return list(rows)

    def fill(self, table, count, expressions="n"):
        """Insert `count` rows, from SQL expressions over n = 1, 2, ..."""
        numbers = f"""WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {count})
            SELECT n FROM up"""
        if self._session.get_server_info().startswith("5.7."):
            numbers = _counting_by_digits(count)
        self.run(f"INSERT INTO {table} SELECT {expressions} FROM ({numbers}) numbers")

    def drop(self):
        self._session.close()
        self._session = self.connect(database="")
        self.run(f"DROP DATABASE {self.name}")
        self._session.close()


def _counting_by_digits(count):
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    places = range(len(str(count - 1)))
    number = " + ".join(f"{10**at} * d{at}.d" for at in places)
    tables = ", ".join(f"({digits}) d{at}" for at in places)
    return f"SELECT 1 + {number} AS n FROM {tables} ORDER BY n LIMIT {count}"
