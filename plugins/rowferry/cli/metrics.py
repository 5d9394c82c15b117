"""Sends the command's metrics where Airflow's tasks send theirs. Airflow is loaded only if it sends any."""

import functools
import threading
from types import ModuleType

from rowferry.airflow import standalone
from rowferry.model.stats import Stats
from rowferry.state.records import Position

_starting = threading.Lock()


def emit_counts(job: str, mode: str, total: Stats) -> None:
    if metrics := _metrics():
        metrics.emit_counts(job, mode, total)


def emit_report(job: str, delivered: Stats, position: Position) -> None:
    if metrics := _metrics():
        metrics.emit_report(job, delivered, position)


def _metrics() -> ModuleType | None:
    # Each followed job reports from a thread of its own.
    with _starting:
        return _started()


@functools.cache
def _started() -> ModuleType | None:
    if not standalone.start_metrics():
        return None
    from rowferry.airflow import metrics

    return metrics
