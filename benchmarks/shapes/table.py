"""The saved measurements of the shapes, as a Markdown table."""

from benchmarks.results import Measurement
from benchmarks.shapes.tables import SHAPES
from benchmarks.table import Saved, markdown

WORKS = {
    **{name: f"`{name}`" for name in ("init", "check", "preview")},
    "rebuild": "A rebuild",
    "reconcile": "A reconcile",
    "audit": "An audit",
    "sync": "A sync of up to 10 rows",
    "keys": "A run of one key",
    **{name: f"`{name}`" for name in ("status", "explain", "diff", "search", "rejects", "rollback")},
}


def times(saved: Saved) -> str:
    """Give each shape a column, once all of its commands are measured."""
    columns = {
        shape.label: [saved[name] for name in names]
        for key, shape in SHAPES.items()
        if saved.keys() >= {*(names := [f"shapes.{key}.{work}" for work in WORKS])}
    }
    rows = [
        ("Documents", *(f"{runs[0].rows:,}" for runs in columns.values())),
        *((work, *(_cell(runs[at]) for runs in columns.values())) for at, work in enumerate(WORKS.values())),
        ("Most memory", *(f"{max(run.peak_mb for run in runs):.0f} MB" for runs in columns.values())),
    ]
    return markdown((("Work, 1 run each", *columns), rows if columns else []))


def _cell(run: Measurement) -> str:
    trips = run.details.get("round_trips")
    return f"{run.median:.1f} s" + (f", {trips:,.0f} round trips" if trips else "")
