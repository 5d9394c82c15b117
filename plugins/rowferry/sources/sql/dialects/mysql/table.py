"""A MySQL table, by its database and name as the server spells them."""

from rowferry.sources.sql.dialects.table import Table

__all__ = ["Table"]
