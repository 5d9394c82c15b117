"""The documents that include/jobs/catalogue.yaml must give, built from plain SQL without Rowferry."""

import json
import re
from collections import defaultdict
from contextlib import closing
from datetime import date, datetime

from dev.seed.database import connect

ISO_TIME = "%Y-%m-%dT%H:%M:%SZ"


def expected_documents(connection):
    """Map each document id (the key as text) to its document, as Elasticsearch holds it."""
    with closing(connect(connection)) as database:
        cursor = database.cursor()
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        products = _products(cursor)
        text = _grouped(cursor, "SELECT product_id AS owner, locale, name, tagline FROM product_translation")
        lists = {
            "categories": _categories(cursor),
            "tags": _values(
                cursor,
                """SELECT product_id AS owner, name AS value
                FROM product_tag JOIN tag ON tag.id = tag_id ORDER BY tag_id""",
            ),
            "attributes": _grouped(
                cursor,
                """SELECT product_id AS owner, amount, name AS "definition.name", unit AS "definition.unit"
                FROM product_attribute LEFT JOIN attribute ON attribute.id = attribute_id
                ORDER BY attribute_id""",
            ),
            "suppliers": _grouped(
                cursor,
                """SELECT product_id AS owner, lead_days, name
                FROM product_supplier LEFT JOIN supplier ON supplier.id = supplier_id ORDER BY supplier_id""",
            ),
            "images": _values(
                cursor, "SELECT product_id AS owner, url AS value FROM image ORDER BY position, id"
            ),
            "variants": _variants(cursor),
            "reviews": _reviews(cursor),
        }
    for product in products:
        _attach_by(product, "text", text[product["id"]], "locale")
        product.update({field: children[product["id"]] for field, children in lists.items()})
    return {str(product["id"]): product for product in products}


def _products(cursor):
    products = _rows(
        cursor,
        """SELECT p.id, sku, p.name, description, energy_class, channels, list_price, dimensions,
            released_on, p.updated_at,
            weight_g / 1000 AS weight_kg, brand.name AS brand, country.name AS brand_country,
            tax_class.name AS "tax.name", tax_class.percent AS "tax.percent",
            COALESCE(percent_off, 0) AS percent_off,
            (SELECT NULLIF(COUNT(*), 0) FROM review WHERE review.product_id = p.id) AS "rating.votes",
            (SELECT ROUND(AVG(stars), 2) FROM review WHERE review.product_id = p.id) AS "rating.average"
        FROM product AS p
        LEFT JOIN brand ON brand.id = brand_id
        LEFT JOIN country ON country.code = country_code
        LEFT JOIN tax_class ON tax_class.id = tax_class_id
        LEFT JOIN promotion ON promotion.product_id = p.id
        WHERE status = 'active'""",
    )
    for product in products:
        # PostgreSQL's driver gives these two parsed.
        if isinstance(product["channels"], str):
            product["channels"] = product["channels"].split(",") if product["channels"] else []
        if isinstance(product.get("dimensions"), str):
            product["dimensions"] = json.loads(product["dimensions"])
        if "description" in product:
            # Enough for the generated HTML: one paragraph, inline tags between spaces, no entities.
            product["description"] = re.sub(r"<[^>]+>", "", product["description"])
    return products


def _categories(cursor):
    names = _grouped(cursor, "SELECT category_id AS owner, locale, name FROM category_translation")
    categories = _grouped(
        cursor,
        """SELECT product_id AS owner, c.id, c.slug, parent.slug AS parent
        FROM product_category
        JOIN category AS c ON c.id = category_id
        LEFT JOIN category AS parent ON parent.id = c.parent_id
        ORDER BY category_id""",
    )
    for category in _members(categories):
        if translations := names[category.pop("id")]:
            category["name"] = {row["locale"]: row["name"] for row in translations}
    return categories


def _variants(cursor):
    options = _grouped(
        cursor,
        """SELECT variant_id AS owner, name, label
        FROM variant_option JOIN option_value ON option_value.id = option_value_id
        ORDER BY option_value_id""",
    )
    prices = _grouped(
        cursor,
        """SELECT variant_id AS owner, currency_code, amount, symbol
        FROM price LEFT JOIN currency ON currency.code = currency_code""",
    )
    stock = _grouped(
        cursor,
        """SELECT variant_id AS owner, quantity - reserved AS available, city
        FROM stock LEFT JOIN warehouse ON warehouse.id = warehouse_id ORDER BY warehouse_id""",
    )
    variants = _grouped(cursor, "SELECT product_id AS owner, id, sku, barcode FROM variant ORDER BY id")
    for variant in _members(variants):
        key = variant.pop("id")
        variant.update(options=options[key], stock=stock[key])
        _attach_by(variant, "price", prices[key], "currency_code")
    return variants


def _reviews(cursor):
    reviews = _grouped(
        cursor,
        """SELECT product_id AS owner, stars, body, CASE WHEN verified THEN 1 ELSE 0 END AS verified,
            posted_at, nickname AS author
        FROM review LEFT JOIN customer ON customer.id = customer_id
        ORDER BY review.posted_at DESC, review.id""",
    )
    for review in _members(reviews):
        review["verified"] = bool(review["verified"])
    return reviews


def _rows(cursor, sql):
    """The query's rows without their NULLs; a column named `a.b` becomes the field b of the object a."""
    cursor.execute(sql)
    columns, rows = [column[0] for column in cursor.description], []
    for record in cursor:
        row = {}
        for column, value in zip(columns, record, strict=True):
            if value is not None:
                outer, _, field = column.rpartition(".")
                (row.setdefault(outer, {}) if outer else row)[field] = _as_in_json(value)
        rows.append(row)
    return rows


def _as_in_json(value):
    if isinstance(value, datetime):
        return value.strftime(ISO_TIME)
    return value.isoformat() if isinstance(value, date) else value


def _grouped(cursor, sql):
    groups = defaultdict(list)
    for row in _rows(cursor, sql):
        groups[row.pop("owner")].append(row)
    return groups


def _values(cursor, sql):
    groups = _grouped(cursor, sql)
    return defaultdict(list, {owner: [row["value"] for row in rows] for owner, rows in groups.items()})


def _members(groups):
    return (row for rows in groups.values() for row in rows)


def _attach_by(parent, field, rows, column):
    if rows:
        parent[field] = {row.pop(column): row for row in rows}
