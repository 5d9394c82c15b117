"""A shop's everyday changes. Each alters one product's document."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from benchmarks.following.sessions import Session
from benchmarks.following.writer import FIRST_TERM, Change, Kind, Row, Sign, Writer, deletion

NAME, REVIEW, SKU, STOCK = "name", "reviews.body", "variants.sku", "variants.stock.available"
MAX_PRODUCTS = 20_000
# Far more terms than are used after the last one that went into a stock row.
TERM_MARGIN = 10_000


class Variant(NamedTuple):
    id: int
    sku: str
    warehouse: int | None


class ShopWriter(Writer):
    def __init__(self, sessions: Sequence[Session], above: int = 0) -> None:
        """Only products with an id over `above` are changed."""
        cursor = sessions[0].cursor
        cursor.execute("SELECT id FROM product WHERE status = 'active' AND id > %s", (above,))
        products = sorted((id for (id,) in cursor), key=lambda id: crc32(b"%d" % id))[:MAX_PRODUCTS]
        of_products = f"product_id IN ({', '.join(map(str, products))})"
        cursor.execute(f"SELECT product_id, MIN(id) FROM review WHERE {of_products} GROUP BY product_id")
        self._reviews: dict[int, int] = dict(cursor.fetchall())
        cursor.execute(
            "SELECT product_id, id, sku, MIN(warehouse_id) FROM variant LEFT JOIN stock ON variant_id = id"
            f" WHERE {of_products} GROUP BY id ORDER BY id"
        )
        self._variants: dict[int, list[Variant]] = defaultdict(list)
        for product, *variant in cursor:
            self._variants[product].append(Variant(*variant))
        last_ids = ", ".join(f"(SELECT MAX(id) FROM {table})" for table in ("product", "variant", "review"))
        cursor.execute(f"SELECT MAX(quantity), {last_ids} FROM stock")
        last_term, *ids = cursor.fetchone()
        self._product_ids, self._variant_ids, self._review_ids = (itertools.count(id + 1) for id in ids)
        # An earlier writer's term would be found at once.
        super().__init__(sessions, map(Row, products), max(FIRST_TERM, last_term + TERM_MARGIN))

    def _percents(self) -> Mapping[Kind, int]:
        return {
            self._rename_product: 25,
            self._change_stock: 20,
            self._add_review: 15,
            self._edit_review: 10,
            self._add_variant: 10,
            self._delete_variant: 10,
            self._add_product: 5,
            self._delete_product: 5,
        }

    def _rename_product(self, product: Row, term: str) -> Change:
        sql = f"UPDATE product SET name = 'Kettle {term}' WHERE id = {product.id}"
        return Change(sql, Sign(product, NAME, term))

    def _change_stock(self, product: Row, term: str) -> Change | None:
        if not (variant := next((each for each in self._variants[product.id] if each.warehouse), None)):
            return None
        sql = (
            f"UPDATE stock SET quantity = {term}, reserved = 0"
            f" WHERE variant_id = {variant.id} AND warehouse_id = {variant.warehouse}"
        )
        return Change(sql, Sign(product, STOCK, term))

    def _add_review(self, product: Row, term: str) -> Change:
        id = next(self._review_ids)
        self._reviews.setdefault(product.id, id)
        sql = (
            "INSERT INTO review (id, product_id, customer_id, stars, body)"
            f" VALUES ({id}, {product.id}, 1, 4, 'Just unpacked number {term}')"
        )
        return Change(sql, Sign(product, REVIEW, term))

    def _edit_review(self, product: Row, term: str) -> Change | None:
        if not (id := self._reviews.get(product.id)):
            return None
        sql = f"UPDATE review SET body = 'Still using {term}' WHERE id = {id}"
        return Change(sql, Sign(product, REVIEW, term))

    def _add_variant(self, product: Row, term: str, first: str = "") -> Change:
        id = next(self._variant_ids)
        self._variants[product.id].append(Variant(id, term, 1))
        sql = (
            f"BEGIN; {first} INSERT INTO variant (id, product_id, sku) VALUES ({id}, {product.id}, '{term}');"
            f" INSERT INTO stock (variant_id, warehouse_id, quantity) VALUES ({id}, 1, 10); COMMIT"
        )
        return Change(sql, Sign(product, SKU, term))

    def _delete_variant(self, product: Row, term: str) -> Change | None:
        if not (variants := self._variants[product.id]):
            return None
        id, sku, _ = variants.pop(0)
        return Change(f"DELETE FROM variant WHERE id = {id}", Sign(product, SKU, sku, is_found=False))

    def _add_product(self, like: Row, term: str) -> Change:
        id = next(self._product_ids)
        sql = (
            "INSERT INTO product (id, sku, name, description, list_price, brand_id)"
            f" SELECT {id}, '{term}', 'Lantern {term}', description, list_price, brand_id"
            f" FROM product WHERE id = {like.id};"
        )
        return self._add_variant(Row(id), term, sql)

    def _delete_product(self, product: Row, term: str) -> Change:
        return deletion("product", product)
