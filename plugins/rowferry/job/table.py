"""A SQL table as a target."""

from typing import Literal, Self

from pydantic import model_validator

from rowferry.job.base import Names, Text
from rowferry.job.sources import ZoneName
from rowferry.job.targets import KeyedTargetSpec


class TableTargetSpec(KeyedTargetSpec):
    type: Literal["table"]
    """An existing MySQL or PostgreSQL table, by the connection's type."""
    conn_id: Text
    """The Airflow connection; its schema is the database."""
    name: Text
    """The table, or `schema.table`. It needs a primary key or a unique index."""
    write: Literal["upsert", "insert"] = "upsert"
    """For a key that the table already holds with other values: `upsert` updates, `insert` rejects."""
    key: Names | None = None
    """The columns that hold the source's key, in its order; by default those of the same names."""
    timezone: ZoneName = "UTC"
    """The zone that DATETIME columns are written in, and that times without a zone are read in."""

    @model_validator(mode="after")
    def _has_no_template(self) -> Self:
        if self.id:
            raise ValueError("a table's rows are found by their key, so it takes no 'id'. Remove it.")
        return self
