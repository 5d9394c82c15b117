"""A shop's everyday changes. Each alters one product's document in a way that a search can tell."""

import itertools
import random
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

# Above every number in the seeded data. Digits are one term in a field of any type.
FIRST_TERM = 900_000_000
NAME, REVIEW, SKU, STOCK, ID = "name", "reviews.body", "variants.sku", "variants.stock.available", "id"


class Sign(NamedTuple):
    """Once the change is searchable, a search for this term finds the product, or no longer does."""

    product: int
    field: str
    term: str
    is_found: bool = True


class Writer:
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._random = random.Random(1)
        self._terms = map(str, itertools.count(FIRST_TERM))
        cursor.connection.autocommit(False)
        cursor.execute("SELECT id FROM product WHERE status = 'active' ORDER BY CRC32(id)")
        # A product is out of the queue while its sign is looked for, so that no other change hides it.
        self._free = deque(id for (id,) in cursor)
        cursor.connection.commit()
        percents: dict[Callable[[int, str], Sign | None], int] = {
            self._rename_product: 25,
            self._change_stock: 20,
            self._add_review: 15,
            self._edit_review: 10,
            self._add_variant: 10,
            self._delete_variant: 10,
            self._add_product: 5,
            self._delete_product: 5,
        }
        self._changes = [change for change, percent in percents.items() for _ in range(percent)]

    def change(self) -> Sign | None:
        """Still to be committed. None if every product that could take it waits for an earlier change."""
        change = self._random.choice(self._changes)
        for _ in range(len(self._free)):
            product = self._free.popleft()
            sign = change(product, next(self._terms))
            if not sign or sign.product != product:
                self._free.append(product)
            if sign:
                return sign
        return None

    def commit(self) -> None:
        self._cursor.connection.commit()

    def release(self, sign: Sign) -> None:
        if sign.field != ID:
            self._free.append(sign.product)

    def nudge(self) -> None:
        """A commit that changes no document. PGSync holds rows back until one of another kind comes."""
        self._cursor.execute("INSERT INTO tag (name) VALUES (%s)", (next(self._terms),))
        self.commit()

    def _rename_product(self, product: int, term: str) -> Sign:
        self._cursor.execute("UPDATE product SET name = %s WHERE id = %s", (f"Kettle {term}", product))
        return Sign(product, NAME, term)

    def _change_stock(self, product: int, term: str) -> Sign | None:
        found = self._cursor.execute(
            "SELECT variant_id, warehouse_id FROM variant JOIN stock ON variant_id = id"
            " WHERE product_id = %s LIMIT 1",
            (product,),
        )
        if not found:
            return None
        self._cursor.execute(
            "UPDATE stock SET quantity = %s, reserved = 0 WHERE variant_id = %s AND warehouse_id = %s",
            (term, *self._cursor.fetchone()),
        )
        return Sign(product, STOCK, term)

    def _add_review(self, product: int, term: str) -> Sign:
        self._cursor.execute(
            "INSERT INTO review (product_id, customer_id, stars, body) VALUES (%s, 1, 4, %s)",
            (product, f"Just unpacked number {term}"),
        )
        return Sign(product, REVIEW, term)

    def _edit_review(self, product: int, term: str) -> Sign | None:
        changed = self._cursor.execute(
            "UPDATE review SET body = %s WHERE product_id = %s LIMIT 1", (f"Still using {term}", product)
        )
        return Sign(product, REVIEW, term) if changed else None

    def _add_variant(self, product: int, term: str) -> Sign:
        self._cursor.execute("INSERT INTO variant (product_id, sku) VALUES (%s, %s)", (product, term))
        self._cursor.execute(
            "INSERT INTO stock (variant_id, warehouse_id, quantity) VALUES (LAST_INSERT_ID(), 1, 10)"
        )
        return Sign(product, SKU, term)

    def _delete_variant(self, product: int, term: str) -> Sign | None:
        if not self._cursor.execute("SELECT id, sku FROM variant WHERE product_id = %s LIMIT 1", (product,)):
            return None
        id, sku = self._cursor.fetchone()
        self._cursor.execute("DELETE FROM variant WHERE id = %s", (id,))
        return Sign(product, SKU, sku, is_found=False)

    def _add_product(self, like: int, term: str) -> Sign:
        self._cursor.execute(
            "INSERT INTO product (sku, name, description, list_price, brand_id)"
            " SELECT %s, %s, description, list_price, brand_id FROM product WHERE id = %s",
            (term, f"Lantern {term}", like),
        )
        return self._add_variant(self._cursor.lastrowid, term)

    def _delete_product(self, product: int, term: str) -> Sign:
        self._cursor.execute("DELETE FROM product WHERE id = %s", (product,))
        return Sign(product, ID, str(product), is_found=False)
