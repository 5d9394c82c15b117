"""Plays the shop's application: random changes to a seeded catalogue, in SQL that every server takes."""

import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import MySQLdb
import psycopg

from dev.seed.database import connect

_TRANSIENT_ERRORS = {
    1053,  # the server is shutting down
    1205,  # lock wait timeout
    1213,  # deadlock
    1317,  # the statement was killed
    1412,  # a table was rewritten during the transaction
    1927,  # the connection was killed (MariaDB)
    2002,  # cannot connect
    2003,
    2006,  # connection lost
    2013,
}
_ADJECTIVES = ("Foldable", "Solar", "Magnetic", "Waterproof", "Modular")
_NOUNS = ("Kettle", "Lantern", "Doorbell", "Thermostat", "Turntable")
_CHILD_TABLES = ("variant", "review", "image")


class CatalogueWriter:
    """The same seed on the same data makes the same changes.

    With `hard=False` it makes only changes that a sync can see: it deletes and moves nothing.
    """

    def __init__(self, connection: dict[str, Any], seed: int, *, hard: bool = True) -> None:
        self.committed = 0
        self._connection = connection
        self._random = random.Random(seed)
        self._changes: list[Callable[[Any], int]] = [
            self._update_product,
            self._toggle_hidden,
            self._rename_brand,
            self._change_price,
            self._change_stock,
            self._change_translation,
            self._add_product,
            self._add_review,
        ]
        if hard:
            self._changes += [self._delete_product, self._delete_child, self._move_child]

    def step(self) -> str:
        """Commit one change, on a connection of its own, and return the name of its kind."""
        with closing(connect(self._connection)) as database:
            while True:
                change = self._random.choice(self._changes)
                if change(database.cursor()):  # each returns the number of rows that it changed
                    database.commit()
                    self.committed += 1
                    return change.__name__.lstrip("_")

    @contextmanager
    def running(self, pause: float = 0.05) -> Iterator["CatalogueWriter"]:
        """Step in a thread until the block ends. Outlasts outages; raises any other error on exit."""
        stop = threading.Event()
        with ThreadPoolExecutor(max_workers=1) as pool:
            writing = pool.submit(self._step_until, stop, pause)
            try:
                yield self
            finally:
                stop.set()
            writing.result()

    def _step_until(self, stop: threading.Event, pause: float) -> None:
        while not stop.is_set():
            try:
                self.step()
            except MySQLdb.Error as error:
                if error.args[0] not in _TRANSIENT_ERRORS:
                    raise
            except psycopg.OperationalError:
                pass  # a deadlock, or a server that restarts
            stop.wait(pause)

    def _pick(self, cursor: Any, table: str, column: str = "id") -> int | None:
        """A value that the column holds, or None if the table is empty."""
        cursor.execute(f"SELECT MAX({column}) FROM {table}")
        start = self._random.randint(0, cursor.fetchone()[0] or 0)
        cursor.execute(f"SELECT MIN({column}) FROM {table} WHERE {column} >= %s", (start,))
        picked: int | None = cursor.fetchone()[0]
        return picked

    def _update(self, cursor: Any, table: str, column: str, assignments: str, *values: object) -> int:
        picked = self._pick(cursor, table, column)
        return _changed(cursor, f"UPDATE {table} SET {assignments} WHERE {column} = %s", *values, picked)

    def _name(self) -> str:
        adjective, noun = self._random.choice(_ADJECTIVES), self._random.choice(_NOUNS)
        return f"{adjective} {noun} {self._random.randrange(100, 1000)}"

    def _price(self) -> str:
        return f"{self._random.randrange(5, 500)}.49"

    def _update_product(self, cursor: Any) -> int:
        return self._update(
            cursor, "product", "id", "name = %s, list_price = %s", self._name(), self._price()
        )

    def _toggle_hidden(self, cursor: Any) -> int:
        # As often one way as the other, so that a long run does not hide half of the shop.
        status = self._random.choice(("active", "hidden"))
        start = self._pick(cursor, "product")
        cursor.execute("SELECT MIN(id) FROM product WHERE id >= %s AND status <> %s", (start, status))
        return _changed(cursor, "UPDATE product SET status = %s WHERE id = %s", status, *cursor.fetchone())

    def _rename_brand(self, cursor: Any) -> int:
        suffix, brand = f"Mark {self._random.randrange(2, 1000)}", self._pick(cursor, "brand")
        cursor.execute("SELECT name FROM brand WHERE id = %s", (brand,))
        maker = cursor.fetchone()[0].split()[0]
        return _changed(cursor, "UPDATE brand SET name = %s WHERE id = %s", f"{maker} {suffix}", brand)

    def _change_price(self, cursor: Any) -> int:
        return self._update(cursor, "price", "variant_id", "amount = amount + %s", self._random.randint(1, 9))

    def _change_stock(self, cursor: Any) -> int:
        return self._update(cursor, "stock", "variant_id", "quantity = %s", self._random.randint(3, 500))

    def _change_translation(self, cursor: Any) -> int:
        tagline = self._random.choice((None, "Now even better", "Jetzt noch größer", "全新升级"))
        return self._update(cursor, "product_translation", "product_id", "tagline = %s", tagline)

    def _add_product(self, cursor: Any) -> int:
        name, price, sku = self._name(), self._price(), f"N{self._random.randrange(10**8):08}"
        cursor.execute(
            "INSERT INTO product (sku, name, description, list_price, brand_id) VALUES (%s, %s, %s, %s, %s)",
            (sku, name, f"<p>Meet the <b>{name}</b> today.</p>", price, self._pick(cursor, "brand")),
        )
        product = _new_id(cursor)
        cursor.execute(
            "INSERT INTO product_translation (product_id, locale, name) VALUES (%s, 'en', %s)",
            (product, name),
        )
        cursor.execute(
            "INSERT INTO product_category (product_id, category_id) VALUES (%s, %s)",
            (product, self._pick(cursor, "category")),
        )
        cursor.execute("INSERT INTO variant (product_id, sku) VALUES (%s, %s)", (product, f"{sku}-1"))
        variant = _new_id(cursor)
        cursor.execute(
            "INSERT INTO price (variant_id, currency_code, amount) VALUES (%s, 'EUR', %s)", (variant, price)
        )
        return _changed(
            cursor,
            "INSERT INTO stock (variant_id, warehouse_id, quantity) VALUES (%s, %s, 10)",
            variant,
            self._pick(cursor, "warehouse"),
        )

    def _add_review(self, cursor: Any) -> int:
        return _changed(
            cursor,
            "INSERT INTO review (product_id, customer_id, stars, body)"
            " SELECT id, %s, %s, 'Just unpacked it.' FROM product WHERE id = %s",
            self._pick(cursor, "customer"),
            self._random.randint(1, 5),
            self._pick(cursor, "product"),
        )

    def _delete_product(self, cursor: Any) -> int:
        return self._delete(cursor, "product")  # its children follow by ON DELETE CASCADE

    def _delete_child(self, cursor: Any) -> int:
        return self._delete(cursor, self._random.choice(_CHILD_TABLES))

    def _delete(self, cursor: Any, table: str) -> int:
        return _changed(cursor, f"DELETE FROM {table} WHERE id = %s", self._pick(cursor, table))

    def _move_child(self, cursor: Any) -> int:
        table = self._random.choice(_CHILD_TABLES)
        return self._update(cursor, table, "id", "product_id = %s", self._pick(cursor, "product"))


def _changed(cursor: Any, statement: str, *values: object) -> int:
    """Run the statement, and return how many rows it changed."""
    cursor.execute(statement, values)
    return int(cursor.rowcount)


def _new_id(cursor: Any) -> int:
    """Return the id that the server gave to the row that was just inserted."""
    is_postgres = isinstance(cursor, psycopg.Cursor)
    return int(cursor.execute("SELECT lastval()").fetchone()[0] if is_postgres else cursor.lastrowid)
