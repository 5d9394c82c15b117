"""Which columns can be joined across connections, and that a change finds the rows that a page does."""

import pytest

from rowferry.errors import PermanentError
from tests.support.feeds import SERVERS
from tests.support.following import synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.slow]

UUID = "0a1b2c3d-0000-4000-8000-00000000ffee"
HEX = UUID.replace("-", "")
BYTES, BYTEA = f"x'{HEX}'", rf"'\x{HEX}'"


def side(text):
    """Parse `server: type = value, value`."""
    server, _, rest = text.partition(": ")
    type, _, values = rest.partition(" = ")
    return server, type, values.split(", ")


@pytest.fixture
def join(ferry):
    """Make a parent and a child table with these values. Each row's id is its value's place."""

    def join(parents, children, feed="log", **child):
        kits = {server: SERVERS[server]() for server in {side(parents)[0], side(children)[0]}}
        for conn_id, table, given in (("source", "p", parents), ("second", "c", children)):
            server, type, values = side(given)
            db = kits[server].db
            db.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, k {type}, v INT, at TIMESTAMP NULL)")
            rows = ", ".join(f"({at}, {value}, {at})" for at, value in enumerate([*values, "NULL"], 1))
            db.run(f"INSERT INTO {table} (id, k, v) VALUES {rows}")
            ferry.connections.fields[conn_id] = db.connection
        kits[server].publish()
        keys = (
            {key: True for key in kits[server].keys if key != "type"}
            if feed == "log"
            else {"updated_at": "at"}
        )
        child |= {"conn_id": "second", "table": "c", "join": {"k": "k"}, "value": "v", **keys}
        ferry.define({"type": "sql", "table": "p", "columns": ["id"], "children": {"c": child}}).run()
        return db

    return join


@pytest.mark.parametrize("feed", ["log", "clock"])
@pytest.mark.parametrize(
    ("parents", "children", "exact", "expected"),
    [
        ("mysql: BIGINT UNSIGNED = 7, 18446744073709551615", "postgres: SMALLINT = 7, -1", False, {1: [1]}),
        ("postgres: INT = 7, -1", "mysql: BIGINT UNSIGNED = 18446744073709551615, 7", False, {1: [2]}),
        (
            "mysql: VARBINARY(9) = x'00ff', x'00'",
            r"postgres: BYTEA = '\x00', '\x00ff'",
            False,
            {1: [2], 2: [1]},
        ),
        (f"postgres: UUID = '{UUID}'", f"mysql: BINARY(16) = {BYTES}, x'01'", False, {1: [1]}),
        (f"mysql: VARBINARY(16) = {BYTES}, x'01'", f"postgres: UUID = '{UUID}'", False, {1: [1]}),
        (f"mariadb: UUID = '{UUID}'", f"postgres: UUID = '{UUID}'", False, {1: [1]}),
        (f"postgres: UUID = '{UUID}'", f"mariadb: UUID = '{UUID}'", False, {1: [1]}),
        (
            f"postgres: TEXT = '{HEX}', '{UUID.upper()}', 'no'",
            f"mariadb: UUID = '{UUID}'",
            False,
            {1: [1], 2: [1]},
        ),
        (f"postgres: UUID = '{UUID}'", f"mysql: CHAR(36) = '{UUID}', '{UUID.upper()}'", True, {1: [1]}),
        ("mysql: VARCHAR(9) = 'a', 'A', 'é😀'", "postgres: TEXT = 'A', 'é😀', 'a '", False, {2: [1], 3: [2]}),
        ("mysql: VARCHAR(9) = 'a'", "postgres: CHAR(4) = 'a', 'b'", False, {1: [1]}),
        ("postgres: CHAR(4) = 'a'", "mysql: VARCHAR(9) COLLATE utf8mb4_bin = 'a', 'A'", False, {1: [1]}),
        (
            "postgres: TEXT = 'a', 'A', 'a '",
            "mysql: VARCHAR(9) = 'A', 'a', 'a '",
            True,
            {1: [2], 2: [1], 3: [3]},
        ),
        ("postgres: TEXT = 'é', 'ω'", "mysql: VARCHAR(9) CHARSET latin1 = 'é', '?'", True, {1: [1]}),
        ("mysql: VARCHAR(9) CHARSET latin1 = 'é', '?'", "postgres: TEXT = 'é', 'ω'", False, {1: [1]}),
    ],
)
def test_values_match_alike_in_both_directions(
    join, ferry, engine, name, parents, children, exact, expected, feed
):
    def shown():
        return {int(id): fields["c"] for id, fields in engine.documents(name).items() if fields.get("c")}

    second = join(parents, children, feed, exact=exact)
    assert shown() == expected
    second.run("UPDATE c SET v = -v, at = CURRENT_TIMESTAMP")
    assert synced(ferry).written == len(expected)
    assert shown() == {id: [-v for v in values] for id, values in expected.items()}


@pytest.mark.parametrize(
    ("parents", "children", "said"),
    [
        ("postgres: TEXT = 'a'", "mysql: VARCHAR(9) = 'a'", "compares by utf8mb4_.*`exact: true`"),
        ("postgres: TEXT = '1'", "mysql: INT = 1", r"'k' \(an integer\) and 'k' \(text\) can't be joined"),
        ("mysql: DATE = '2020-01-01'", "postgres: DATE = '2020-01-01'", "can't be joined across connections"),
    ],
)
def test_a_join_whose_meaning_depends_on_a_server_is_refused(join, parents, children, said):
    with pytest.raises(PermanentError, match=said):
        join(parents, children)
