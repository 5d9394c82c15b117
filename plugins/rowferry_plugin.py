"""Registers Rowferry's page where the folders were dropped in. An installed package registers it itself."""

from importlib.metadata import entry_points

if not entry_points(group="airflow.plugins", name="rowferry"):
    from rowferry.airflow.plugin import RowferryPlugin  # noqa: F401
