"""The joins that `init` guesses from names."""

from rowferry.scaffold.init.joins_by_name import Guesser
from rowferry.scaffold.init.schema import Column, Type


def test_which_joins_names_suggest():
    # The first column is the key, and counts up.
    tables = {
        "wp_users": "ID",
        "wp_posts": "ID post_author comment_count",
        "wp_2_posts": "ID post_author",
        "wp_2_postmeta": "meta_id post_id",
        "wp_comments": "comment_ID comment_post_ID",
        "wp_shipping_zones": "zone_id",
        "wp_places": "place_id zone_id id_attribute",
        "ps_product": "id_product id_attribute_default",
        "ps_attribute": "id_attribute",
        "ps_product_attribute": "id_product_attribute",
        "ps_product_attribute_pair": "id_pair id_attribute id_product_attribute post_id",
        "orders": "id",
        "parcels": "id order_number",
    }
    guesser = Guesser(
        {
            table: [
                Column(table, name, Type.INTEGER, is_primary=at == 0, is_indexed=True, is_counter=at == 0)
                for at, name in enumerate(columns.split())
            ]
            for table, columns in tables.items()
        }
    )

    assert {f"{column.table}.{column.name}": parent.table for column, parent in guesser.joins()} == {
        "wp_posts.post_author": "wp_users",
        "wp_2_posts.post_author": "wp_users",
        "wp_2_postmeta.post_id": "wp_2_posts",
        "wp_comments.comment_post_ID": "wp_posts",
        "wp_places.zone_id": "wp_shipping_zones",
        "ps_product.id_attribute_default": "ps_attribute",
        "ps_product_attribute_pair.id_attribute": "ps_attribute",
        "ps_product_attribute_pair.id_product_attribute": "ps_product_attribute",
    }
