"""Sends the counts and timings of a run or a follower to Airflow's metrics."""

from rowferry.airflow import compat
from rowferry.inspect.health import lag_seconds
from rowferry.model.stats import AuditStats, Stats
from rowferry.state.records import Position

COUNTED = ("read", "written", "unchanged", "rejected", "deleted", "missing", "stale")
_TIMED = ("seconds", "read_seconds", "transform_seconds", "target_seconds")


def emit_counts(job: str, mode: str, total: Stats) -> None:
    stats, tags = compat.stats(), {"job": job, "mode": mode}
    counts = AuditStats().in_full() | total.in_full()
    for name in COUNTED:
        stats.incr(f"rowferry.{job}.{name}", counts[name], tags=tags)
    for name in _TIMED:
        stats.timing(f"rowferry.{job}.{name}", getattr(total, name) * 1000, tags=tags)


def emit_report(job: str, delivered: Stats, position: Position) -> None:
    """Emit what a follower has delivered since its last report, and its lag if that is known."""
    emit_counts(job, "follow", delivered)
    if (lag := lag_seconds(position)) is not None:
        compat.stats().gauge(f"rowferry.{job}.lag_seconds", lag, tags={"job": job})
