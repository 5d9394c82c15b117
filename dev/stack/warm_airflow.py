"""The `airflow` command, for a short run in which starts are most of the cost.

The local executor forks its tasks from the scheduler, which has imported what they need. The garbage
collector, which would take a fifth of a start, runs less often.
"""

import gc
import pkgutil
import sys
from importlib import import_module

MODULES = (
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "rowferry.airflow.dag",
    "rowferry.airflow.connections",
    "rowferry.airflow.hooks.mysql",
)
PACKAGES = ("rowferry.run", "rowferry.sources.sql", "rowferry.targets.search.elasticsearch")


def import_what_tasks_need() -> None:
    for name in MODULES:
        import_module(name)
    for name in PACKAGES:
        for found in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            import_module(found.name)


if __name__ == "__main__":
    gc.set_threshold(50_000)
    command = import_module("airflow.__main__")
    if sys.argv[1] == "scheduler":
        import_what_tasks_need()
    command.main()
