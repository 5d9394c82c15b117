"""Renders the page's templates."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import humanize
import jinja2
from markupsafe import Markup

from rowferry.core.wording import about_unseen, counts, keys_of

log = logging.getLogger(__name__)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "number": lambda number: "\N{EN DASH}" if number is None else f"{number:,.0f}",
    "ago": lambda time: humanize.naturaltime(max(datetime.now(UTC) - time, timedelta(0))),
    "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    "lasting": lambda seconds: f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds))),
    "counts": counts,
    "about_unseen": about_unseen,
    "keys": keys_of,
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def render_list(jobs: Iterable[tuple[str, Any]], **values: Any) -> str:
    """Render the list of jobs. A job that has no view, or fails to render, gets a row that says so."""
    rows, troubled, is_busy = [], 0, False
    for name, job in jobs:
        row, is_troubled = None, True
        try:
            if job:
                row, is_troubled = render("row.html", job=job, **values), job.needs_attention
                is_busy |= job.is_busy
        except Exception:
            log.exception("Can't show job '%s'.", name)
        rows.append(Markup(row or render("lost_row.html", name=name, **values)))
        troubled += is_troubled
    return render("jobs.html", rows=rows, troubled=troubled, is_busy=is_busy, **values)
