"""The `airflow` command, with the modules that each task needs already imported.

The local executor forks its tasks from the scheduler, so none of them then spends a second on imports.
"""

import pkgutil
from importlib import import_module

from airflow.__main__ import main

MODULES = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "rowferry.airflow.dag",
    "rowferry.airflow.connections",
    "rowferry.airflow.hooks.mysql",
)
PACKAGES = ("rowferry.run", "rowferry.sources.sql", "rowferry.targets.search.elasticsearch")

if __name__ == "__main__":
    for name in MODULES:
        import_module(name)
    for name in PACKAGES:
        for found in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            import_module(found.name)
    main()
