"""The HBase example's table: `python -m dev.seed.figures`."""

from typing import Any

from dev import stack
from dev.seed.tables import _run, _session


def seed_figures(connection: dict[str, Any]) -> None:
    """Replace the table `daily_figure`."""
    with _session(connection) as cursor:
        _run(cursor, "figures.sql")


if __name__ == "__main__":
    seed_figures(stack.connection("mysql"))
